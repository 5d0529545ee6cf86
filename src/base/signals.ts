import { sleep } from './waiting.ts';

/** Aborts when the process is told to stop. */
export function stopSignal(): AbortSignal {
  const stopping = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => stopping.abort());
  return stopping.signal;
}

/** Keeps the process alive, which a signal handler alone does not. */
export async function untilStopped(stopping: AbortSignal): Promise<void> {
  while (!stopping.aborted) await sleep(3_600_000, stopping);
}
