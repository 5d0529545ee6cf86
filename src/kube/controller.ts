import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { FailureLog } from '../base/failure-log.ts';
import { backoff, untilAborted } from '../base/waiting.ts';
import { hasStatus } from './api/errors.ts';

/** Without `requeueAfter`, a key is reconciled again only when something enqueues it. */
export type Result = { requeueAfter: number } | undefined | void;

export type Enqueue = (key?: string, afterMs?: number) => void;

/** One kind of background work. Work that is about a single thing uses the empty key. */
export interface Reconciler {
  /** The label of its metrics and log lines. */
  name: string;
  /** How many keys are reconciled at once: one, unless given. A key never runs beside itself. */
  workers?: number;
  /** The longest pause after repeated failures: 10 s, unless given. */
  longestBackoffMs?: number;
  /** Enqueues keys until `signal` aborts. Without it, the empty key is enqueued once. */
  watch?(enqueue: Enqueue, signal: AbortSignal): void;
  /**
   * Reads the present state and takes one step. One that throws is tried again, with backoff. A step that may take
   * minutes calls `progress` as it goes, or the replica is taken for stuck.
   */
  reconcile(key: string, signal: AbortSignal, progress: () => void): Promise<Result>;
}

export interface Observers {
  log: Logger;
  onReconciled?(controller: string, seconds: number, failed: boolean): void;
}

/** Far longer than any request may take, so an API server that is away makes a step fail, and never stall. */
const STALLED_AFTER_MS = 5 * 60_000;

/** A work queue in front of a Reconciler, as in controller-runtime: de-duplication, workers, backoff and shutdown. */
export class Controller {
  readonly #due = new Set<string>();
  readonly #later = new Map<string, { at: number; timer: NodeJS.Timeout }>();
  readonly #active = new Map<string, { progressAt: number; done: Promise<void> }>();
  readonly #failing = new Map<string, { count: number; retryAt: number; log: FailureLog }>();
  #running: (Observers & { signal: AbortSignal }) | undefined;

  constructor(private readonly reconciler: Reconciler) {}

  get name(): string {
    return this.reconciler.name;
  }

  /** The keys that are due, and wait for a worker. */
  get depth(): number {
    return this.#due.size;
  }

  get stalled(): boolean {
    return [...this.#active.values()].some(({ progressAt }) => performance.now() - progressAt > STALLED_AFTER_MS);
  }

  /** Of several requests for one key, the earliest counts. A failing key waits out its backoff first. */
  readonly enqueue: Enqueue = (key = '', afterMs = 0) => {
    if (!this.#running || this.#running.signal.aborted || this.#due.has(key)) return;
    const now = performance.now();
    const at = Math.max(now + afterMs, this.#failing.get(key)?.retryAt ?? 0);
    if (at <= now) return this.#makeDue(key);
    if (at >= (this.#later.get(key)?.at ?? Infinity)) return;
    clearTimeout(this.#later.get(key)?.timer);
    // A longer timer would overflow, and fire at once.
    this.#later.set(key, { at, timer: setTimeout(() => this.#makeDue(key), Math.min(at - now, 2 ** 31 - 1)) });
  };

  /** Resolves once `signal` has aborted and the last step has ended. It can then be run again. */
  async run(signal: AbortSignal, observers: Observers): Promise<void> {
    if (signal.aborted) return;
    setMaxListeners(0, signal);
    this.#running = { ...observers, signal };
    if (this.reconciler.watch) this.reconciler.watch(this.enqueue, signal);
    else this.enqueue();
    await untilAborted(signal);
    for (const { timer } of this.#later.values()) clearTimeout(timer);
    await Promise.all([...this.#active.values()].map(({ done }) => done));
    for (const state of [this.#due, this.#later, this.#failing]) state.clear();
  }

  #makeDue(key: string): void {
    this.#unschedule(key);
    this.#due.add(key);
    this.#dispatch();
  }

  #unschedule(key: string): void {
    clearTimeout(this.#later.get(key)?.timer);
    this.#later.delete(key);
    this.#due.delete(key);
  }

  #dispatch(): void {
    const running = this.#running;
    for (const key of this.#due) {
      if (!running || running.signal.aborted || this.#active.size >= (this.reconciler.workers ?? 1)) return;
      if (this.#active.has(key)) continue;
      this.#due.delete(key);
      const step = { progressAt: performance.now(), done: Promise.resolve() };
      this.#active.set(key, step);
      // In a later turn, so that a key that requeues itself at once cannot starve the event loop.
      step.done = new Promise((resolve) => setImmediate(resolve))
        .then(() => this.#reconcile(key, running, () => (step.progressAt = performance.now())))
        .finally(() => {
          this.#active.delete(key);
          this.#dispatch();
        });
    }
  }

  async #reconcile(key: string, running: Observers & { signal: AbortSignal }, progress: () => void): Promise<void> {
    const { signal, log } = running;
    const startedAt = performance.now();
    try {
      const result = await this.reconciler.reconcile(key, signal, progress);
      this.#failing.delete(key);
      if (result) this.enqueue(key, result.requeueAfter);
    } catch (error) {
      if (!signal.aborted) this.#retry(key, error, log);
    }
    running.onReconciled?.(this.name, (performance.now() - startedAt) / 1000, this.#failing.has(key));
  }

  #retry(key: string, error: unknown, log: Logger): void {
    const { name, longestBackoffMs } = this.reconciler;
    const failing = this.#failing.get(key) ?? {
      count: 0,
      retryAt: 0,
      log: new FailureLog(log.child({ controller: name, key: key || undefined }), 'reconcile failed; retrying'),
    };
    this.#failing.set(key, failing);
    // A conflict only means that someone else wrote first.
    if (!hasStatus(error, 409)) failing.log.report(error);
    failing.retryAt = performance.now() + backoff(failing.count++, longestBackoffMs);
    this.#unschedule(key);
    this.enqueue(key);
  }
}
