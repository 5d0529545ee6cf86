// What `roll` and `prepare` share: their progress, their interruption and their last words.
import { printable } from '../../base/text.ts';
import { JobFailure, type RollOptions, type RollOutcome } from '../../features/maintenance/index.ts';
import { durationFlag } from '../flags.ts';
import { note, print } from '../output.ts';
import { ProgressLine } from '../progress.ts';

export function rollOptions({ timeout, selector = '' }: { timeout: string; selector?: string }): RollOptions {
  const stopping = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT']) {
    process.once(name, () => stopping.abort(new JobFailure(`interrupted by ${name}`)));
  }
  const waits = new Map<string | undefined, ProgressLine>();
  const about = (line: string, node?: string): string => (node === undefined ? line : `${node}: ${line}`);
  return {
    selector,
    limitMs: durationFlag('--timeout', timeout),
    signal: stopping.signal,
    onStep(line, node) {
      clearLine();
      waits.delete(node);
      note(about(line, node));
    },
    onWaiting(status, node) {
      const line = waits.get(node) ?? new ProgressLine(process.stderr);
      waits.set(node, line);
      line.show(about(status, node));
    },
  };
}

/** For `.catch()`: a roll that could not begin is an outcome too. */
export function refused(error: unknown): RollOutcome {
  if (!(error instanceof JobFailure)) throw error;
  return { done: false, message: `Refused: ${error.message}`, nodes: [] };
}

export function printOutcome({ done, message }: RollOutcome): void {
  clearLine();
  const lines = message.split('\n');
  if (done) print(lines.map(printable));
  else lines.forEach(note);
}

function clearLine(): void {
  if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
}
