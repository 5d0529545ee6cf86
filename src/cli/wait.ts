import { causeOf, InputError } from '../base/errors.ts';
import { type Clock, sleep } from '../base/waiting.ts';
import type { RemovalAnswer } from '../features/maintenance/index.ts';
import { ProgressLine, type ProgressStream } from './progress.ts';

export interface Waiting {
  /** Infinite for a bare `--wait`. */
  limitMs: number;
  progress: ProgressStream;
  now?: Clock;
  pause?: (ms: number) => Promise<void>;
}

const INTERVAL_MS = 1000;

/**
 * Asks until the answer is `allow` or the time is up, and resolves with the last answer. It waits through a `deny`,
 * which someone may be repairing, and through the loss of an API server that answered at first.
 */
export async function waitUntilAllowed(
  ask: () => Promise<RemovalAnswer>,
  { limitMs, progress, now = () => performance.now(), pause = sleep }: Waiting,
): Promise<RemovalAnswer> {
  const start = now();
  const line = new ProgressLine(progress, now);
  try {
    for (let first = true; ; first = false) {
      const askedAt = now();
      try {
        const answer = await ask();
        const [worst] = answer.findings;
        if (answer.verdict === 'allow' || now() - start >= limitMs) return answer;
        line.show(`${worst?.rule}: ${worst?.message}`);
      } catch (error) {
        if (first || error instanceof InputError || now() - start >= limitMs) throw error;
        line.show(causeOf(error));
      }
      // Each round lists the cluster again, so a cluster that is slow to list is asked less often.
      await pause(Math.min(Math.max(INTERVAL_MS, 2 * (now() - askedAt)), 10 * INTERVAL_MS, start + limitMs - now()));
    }
  } finally {
    line.clear();
  }
}
