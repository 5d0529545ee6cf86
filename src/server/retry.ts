import type { Logger } from 'pino';
import { FailureLog } from '../base/failure-log.ts';
import { backoff, sleep } from '../base/waiting.ts';

/** For a step of the start, which nothing can go on without. Resolves with nothing if `signal` aborts first. */
export async function retry<T>(
  name: string,
  log: Logger,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T | undefined> {
  const failure = new FailureLog(log, `${name} failed; retrying`);
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      return await work();
    } catch (error) {
      if (!signal.aborted) failure.report(error);
    }
    await sleep(backoff(failures, 2000), signal);
  }
  return undefined;
}
