import { setMaxListeners } from 'node:events';

/** The API server gives up after 5 s, and then lets the request through unguarded. */
const ANSWER_WITHIN_MS = 4000;
export const GATHER_WITHIN_MS = 2500;
const SHARED_FOR_MS = 20;

export interface Deadline {
  /** Aborts when the first look at the cluster has to end. */
  gather: AbortSignal;
  /** Aborts when the answer is due. */
  answer: AbortSignal;
}

/** Making a signal and its timer costs as much as judging a review, so reviews that arrive together share theirs. */
export class Deadlines {
  #current: (Deadline & { until: number }) | undefined;

  next(): Deadline {
    const now = performance.now();
    if (!this.#current || now > this.#current.until) {
      this.#current = {
        until: now + SHARED_FOR_MS,
        gather: abortAfter(GATHER_WITHIN_MS),
        answer: abortAfter(ANSWER_WITHIN_MS),
      };
    }
    return this.#current;
  }
}

function abortAfter(ms: number): AbortSignal {
  const controller = new AbortController();
  setTimeout(() => controller.abort(new Error(`no answer within ${ms} ms`)), ms).unref();
  setMaxListeners(0, controller.signal);
  return controller.signal;
}
