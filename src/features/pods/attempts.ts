import type { Clock } from '../../base/waiting.ts';

/** What one replica remembers of the attempts to remove a pod. Losing it costs some waiting, and nothing else. */
export interface Attempt {
  /** From when to when the guard has been answering "not yet" with no hold to count `maxWait` from. */
  blocked?: { since: number; last: number };
  /** The hold that this replica began, by its `since`, and whether it is still writing it. */
  began?: { since: number; writing: boolean };
  /** Since when another replica's hold has been waiting for its next write. */
  dueSince?: number;
  /** A hold that the guard finishes by itself needs its `unroutedAt` nowhere else. */
  unrouted?: { since: number; at: number | undefined };
  admittedAt?: number;
  /** After a removal was admitted and then refused by something else, the pod is left in rotation for a while. */
  backoff?: { ms: number; until: number };
  /** The last request of a hold that lapsed, which tells how slowly its caller comes back. */
  lapsedRequestAt?: number;
}

const FORGOTTEN_AFTER_MS = 10 * 60_000;

export class Attempts {
  /** The least recently used first. */
  readonly #byPod = new Map<string, { attempt: Attempt; usedAt: number }>();

  constructor(private readonly now: Clock) {}

  of(uid: string): Attempt {
    const attempt = this.#byPod.get(uid)?.attempt ?? {};
    this.#byPod.delete(uid);
    this.#byPod.set(uid, { attempt, usedAt: this.now() });
    for (const [other, { usedAt }] of this.#byPod) {
      if (this.now() - usedAt < FORGOTTEN_AFTER_MS) break;
      this.#byPod.delete(other);
    }
    return attempt;
  }
}
