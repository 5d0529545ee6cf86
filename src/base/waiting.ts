import { once, setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';

/** Milliseconds since the epoch. */
export type Clock = () => number;

/** Waits, or returns early once `signal` aborts. Never rejects. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await delay(ms, undefined, { signal }).catch(() => undefined);
}

/** Pauses and then runs `work`, again and again. Resolves once `signal` has aborted and the run under way has ended. */
export async function repeatEvery(ms: number, signal: AbortSignal, work: () => Promise<unknown>): Promise<void> {
  while (true) {
    await sleep(ms, signal);
    if (signal.aborted) return;
    await work();
  }
}

export async function untilAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

/** Exponential backoff with jitter, so that replicas do not return to a recovering server together. */
export function backoff(failures: number, mostMs = 10_000): number {
  return Math.min(mostMs, 100 * 2 ** failures) * (0.75 + Math.random() / 2);
}

/**
 * Runs `work` with a signal that aborts after `ms`, or with `outer`. On Node 20 `AbortSignal.any` leaks through a
 * long-lived source, and lets the garbage collector take an `AbortSignal.timeout` before it fires.
 */
export async function within<T>(
  ms: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  // One question fans out to many requests.
  setMaxListeners(0, controller.signal);
  const follow = (): void => controller.abort(outer?.reason);
  const timer = setTimeout(() => controller.abort(new Error(`no answer within ${Math.round(ms)} ms`)), ms);
  if (outer?.aborted) follow();
  outer?.addEventListener('abort', follow);
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    outer?.removeEventListener('abort', follow);
  }
}

/** Wakes a loop when something happens. A wake while the loop is busy is kept for its next wait. */
export class Wakeup {
  #pending = false;
  #resume: (() => void) | undefined;

  readonly wake = (): void => {
    this.#pending = true;
    this.#resume?.();
  };

  /** Returns at the next wake, after `ms`, or when `signal` aborts. One waiter at a time. */
  async wait(ms: number, signal?: AbortSignal): Promise<void> {
    if (!this.#pending && !signal?.aborted) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          signal?.removeEventListener('abort', wake);
          this.#resume = undefined;
          resolve();
        };
        const timer = setTimeout(wake, ms);
        signal?.addEventListener('abort', wake);
        this.#resume = wake;
      });
    }
    this.#pending = false;
  }
}
