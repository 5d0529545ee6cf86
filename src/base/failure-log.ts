import type { Logger } from 'pino';
import { causeOf } from './errors.ts';

const REMIND_AFTER_MS = 60_000;

/** A failure that a loop keeps meeting: logged when it begins or changes, and then once a minute. */
export class FailureLog {
  #last: { cause: string; at: number } | undefined;

  constructor(
    private readonly log: Logger,
    private readonly message: string,
  ) {}

  report(error: unknown): void {
    const cause = causeOf(error);
    if (cause === this.#last?.cause && performance.now() - this.#last.at < REMIND_AFTER_MS) return;
    this.#last = { cause, at: performance.now() };
    this.log.error({ cause }, this.message);
  }

  over(): void {
    this.#last = undefined;
  }
}
