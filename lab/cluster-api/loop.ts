import { sleep } from '../wait.ts';

/** Cluster API's own waits, in milliseconds. */
export const WAITS = {
  /** Between the starts of two reconciles of one object. */
  rateLimit: 1000,
  resync: 600_000,
  longestBackoff: 1_000_000,
  drainPass: 20_000,
  nodeDeletion: 2000,
  deletion: 30_000,
  preflight: 15_000,
  /** After a failed preflight, however soon something changes. */
  afterPreflight: 5000,
  unhealthyComponents: 20_000,
};

/** A time scale for tests, at which the 20 s between two passes of a drain take 0.4 s. */
export const QUICK = 0.02;

/** When to reconcile again if nothing changes, and for how long to ignore changes. */
export type Result = { requeueAfter: number; deferFor?: number } | undefined;

/** Reconciles one object at controller-runtime's pace: on a change, when asked to, and with backoff after an error. */
export class Loop {
  private changed = new AbortController();
  private failures = 0;
  private stopped = false;

  constructor(
    private readonly reconcile: () => Promise<Result>,
    private readonly timeScale: number,
    private readonly onError: (error: unknown) => void,
  ) {
    void this.run();
  }

  notify(): void {
    this.changed.abort();
  }

  stop(): void {
    this.stopped = true;
    this.notify();
  }

  private async run(): Promise<void> {
    const after = (ms: number): number => Date.now() + ms * this.timeScale;
    const sleepUntil = (time: number, signal?: AbortSignal): Promise<void> =>
      sleep(Math.max(0, time - Date.now()), undefined, { signal, ref: false }).catch(() => undefined);
    while (!this.stopped) {
      this.changed = new AbortController();
      const rateLimited = after(WAITS.rateLimit);
      const { requeueAfter = WAITS.resync, deferFor = 0 } = (await this.attempt()) ?? {};
      const due = after(requeueAfter);
      await sleepUntil(Math.max(rateLimited, after(deferFor)));
      await sleepUntil(due, this.changed.signal);
    }
  }

  private async attempt(): Promise<Result> {
    try {
      const result = await this.reconcile();
      this.failures = 0;
      return result;
    } catch (error) {
      this.onError(error);
      return { requeueAfter: Math.min(WAITS.longestBackoff, WAITS.rateLimit + 5 * 2 ** this.failures++) };
    }
  }
}
