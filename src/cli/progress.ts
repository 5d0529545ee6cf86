import { formatDuration } from '../base/duration.ts';
import { printable, truncate } from '../base/text.ts';
import type { Clock } from '../base/waiting.ts';

export interface ProgressStream {
  isTTY?: boolean;
  columns?: number;
  write(text: string): unknown;
}

const REMINDER_MS = 30_000;

/** What a command is waiting for: one line that changes on a terminal, and a line for each change in a log. */
export class ProgressLine {
  readonly #start: number;
  #said = { wording: '', at: 0 };

  constructor(
    private readonly stream: ProgressStream,
    private readonly now: Clock = () => performance.now(),
  ) {
    this.#start = now();
  }

  show(status: string): void {
    const { stream, now } = this;
    const line = printable(`waiting ${formatDuration(now() - this.#start)}: ${status}`);
    const wording = status.replace(/\b\d[\d.]*(ms|s|m|h)\b/g, '');
    if (stream.isTTY) stream.write(`\r\x1b[K${truncate(line, (stream.columns || 80) - 1)}`);
    else if (wording === this.#said.wording && now() - this.#said.at < REMINDER_MS) return;
    else stream.write(`${line}\n`);
    this.#said = { wording, at: now() };
  }

  clear(): void {
    if (this.stream.isTTY && this.#said.wording) this.stream.write('\r\x1b[K');
  }
}
