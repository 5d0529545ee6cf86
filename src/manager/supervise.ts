import type { Logger } from 'pino';
import { backoff, sleep } from '../base/waiting.ts';
import { FailureLog } from '../base/failure-log.ts';

const HEALTHY_AFTER_MS = 30_000;

/** Runs `work` again each time it throws, until it returns or `signal` aborts. Never rejects. */
export async function supervise<T>(
  name: string,
  log: Logger,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T> | undefined,
): Promise<T | undefined> {
  const trouble = new FailureLog(log, `${name} failed; retrying`);
  for (let failures = 0; !signal.aborted; failures++) {
    const startedAt = performance.now();
    // Ends whatever a failed attempt left running.
    const attempt = new AbortController();
    const stop = (): void => attempt.abort(signal.reason);
    signal.addEventListener('abort', stop);
    try {
      return await work(attempt.signal);
    } catch (error) {
      signal.removeEventListener('abort', stop);
      stop();
      if (!signal.aborted) trouble.report(error);
    }
    if (performance.now() - startedAt > HEALTHY_AFTER_MS) failures = 0;
    await sleep(backoff(failures, 2000), signal);
  }
  return undefined;
}

/** Work in the background that can be stopped and waited for. */
export class Task {
  readonly #controller = new AbortController();
  readonly #done: Promise<unknown>;

  constructor(work: (signal: AbortSignal) => Promise<unknown>) {
    this.#done = work(this.#controller.signal);
  }

  async stop(): Promise<void> {
    this.#controller.abort(new Error('stopped'));
    await this.#done;
  }
}
