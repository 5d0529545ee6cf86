import { formatDuration } from '../../../base/duration.ts';
import { causeOf, InputError } from '../../../base/errors.ts';
import { sleep } from '../../../base/waiting.ts';
import { hasStatus } from '../../../kube/api/errors.ts';

/** The job cannot be done. */
export class JobFailure extends Error {}

export type Progress = { done: true } | { waitingFor: string };
export const DONE: Progress = { done: true };

export interface Patience {
  /** How long each wait may take. */
  limitMs: number;
  onWaiting(status: string): void;
  /** Ends every wait with a JobFailure. */
  signal?: AbortSignal;
}

const INTERVAL_MS = 1000;
/** An API server that has just started answers 403 until it has read the roles. */
const FORBIDDEN_MS = 5000;

/** Waits through the loss of an API server too, since that is what maintenance brings. */
export async function waitFor(patience: Patience, step: () => Promise<Progress>): Promise<void> {
  const { limitMs, signal } = patience;
  const deadline = performance.now() + limitMs;
  let allowedAt = performance.now();
  for (; !signal?.aborted; await sleep(INTERVAL_MS, signal)) {
    let progress: Progress;
    try {
      progress = await step();
      allowedAt = performance.now();
    } catch (error) {
      if (error instanceof JobFailure) throw error;
      if (!isForbidden(error)) allowedAt = performance.now();
      else if (performance.now() - allowedAt > FORBIDDEN_MS) throw error;
      progress = { waitingFor: causeOf(error) };
    }
    if ('done' in progress) return;
    const { waitingFor } = progress;
    if (performance.now() >= deadline) throw new JobFailure(`gave up after ${formatDuration(limitMs)}: ${waitingFor}`);
    patience.onWaiting(waitingFor.split('\n')[0] ?? waitingFor);
  }
  throw new JobFailure(causeOf(signal?.reason));
}

/** Repeats a call, which must be safe to repeat, until it succeeds. */
export async function insist<T>(patience: Patience, call: () => Promise<T>): Promise<T> {
  let result: T | undefined;
  await waitFor(patience, async () => {
    result = await call();
    return DONE;
  });
  return result as T;
}

/** A command that may read nothing at all gets an InputError. */
function isForbidden(error: unknown): boolean {
  return error instanceof InputError || (hasStatus(error, 403) && !causeOf(error).includes('admission webhook'));
}
