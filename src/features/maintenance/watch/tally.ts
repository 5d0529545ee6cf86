import { truncate } from '../../../base/text.ts';
import { type Connection, type Counts, type Happening, type TargetReceipt, timeOf } from './receipt.ts';

/** One request, or one look at a Service's endpoints. */
export interface Sample {
  /** When it was sent. A failure can take seconds, so samples arrive out of order. */
  at: number;
  connection?: Connection;
  failure?: string;
}

interface Span {
  from: number;
  lastFailedAt: number;
  /** Unset while nothing has worked since. */
  to?: number;
  failed: number;
  cause: string;
  before?: Happening[];
}

/** Failures closer together than this are one outage, as when one backend of three is gone. */
const SAME_OUTAGE_MS = 3000;
export const MOST_OUTAGES = 100;
/** The successes that a late failure may have been sent before. */
const RECENT_SUCCESSES = 64;
/** The guard's decisions are written in batches, and arrive after what they led to. */
const EXPLAIN_AFTER_MS = 15_000;

/** One target's samples, in memory that does not grow with time. */
export class Tally {
  readonly #counts: Record<Connection | 'look', Counts> = {
    new: { sent: 0, failed: 0 },
    reused: { sent: 0, failed: 0 },
    look: { sent: 0, failed: 0 },
  };
  readonly #spans: Span[] = [];
  #leftOut = 0;
  #successes: number[] = [];
  #firstWorkedAt = Infinity;
  #causeAtStart: string | undefined;

  constructor(readonly target: string) {}

  /** Whether an outage is under way. */
  get failing(): boolean {
    const last = this.#spans.at(-1);
    return last !== undefined && last.to === undefined;
  }

  get failed(): number {
    return this.#counts.new.failed + this.#counts.reused.failed + this.#counts.look.failed;
  }

  add({ at, connection, failure }: Sample): void {
    if (failure !== undefined && at < this.#firstWorkedAt) {
      this.#causeAtStart ??= truncate(failure, 300);
      return;
    }
    const counts = this.#counts[connection ?? 'look'];
    counts.sent++;
    if (failure === undefined) {
      this.#firstWorkedAt = Math.min(this.#firstWorkedAt, at);
      this.#successes = [...this.#successes.slice(1 - RECENT_SUCCESSES), at];
    } else {
      counts.failed++;
      this.#extend(at, failure);
    }
    const last = this.#spans.at(-1);
    if (last) last.to ??= this.#successes.filter((one) => one > last.lastFailedAt).sort((a, b) => a - b)[0];
  }

  /** Fixes what came before each outage that is old enough, while that is still remembered. */
  explain(before: (at: number) => Happening[], now: number): void {
    for (const span of this.#spans) if (now - span.from >= EXPLAIN_AFTER_MS) span.before ??= before(span.from);
  }

  receipt(end: number): TargetReceipt {
    const { look, ...connections } = this.#counts;
    const until = this.#firstWorkedAt === Infinity ? undefined : timeOf(this.#firstWorkedAt);
    return {
      target: this.target,
      sent: connections.new.sent + connections.reused.sent + look.sent,
      failed: this.failed,
      connections: this.target.startsWith('service/') ? undefined : connections,
      outages: this.#spans.map(({ from, to, failed, cause, before = [] }) => ({
        from: timeOf(from),
        to: timeOf(to ?? end),
        failed,
        cause,
        before,
      })),
      outagesLeftOut: this.#leftOut,
      failingAtStart: this.#causeAtStart === undefined ? undefined : { cause: this.#causeAtStart, until },
    };
  }

  /** The target is no longer asked, so an outage that was under way ends here. */
  pause(at: number): void {
    const last = this.#spans.at(-1);
    if (last) last.to ??= at;
  }

  #extend(at: number, cause: string): void {
    const last = this.#spans.at(-1);
    if (last && (last.to === undefined || at - last.lastFailedAt <= SAME_OUTAGE_MS)) {
      last.failed++;
      last.from = Math.min(last.from, at);
      last.lastFailedAt = Math.max(last.lastFailedAt, at);
      if (at >= (last.to ?? 0)) last.to = undefined;
      return;
    }
    // The first outages are kept, and the latest.
    if (this.#spans.length === MOST_OUTAGES && this.#spans.pop()) this.#leftOut++;
    this.#spans.push({ from: at, lastFailedAt: at, failed: 1, cause: truncate(cause, 300) });
  }
}
