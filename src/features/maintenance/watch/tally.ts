import { truncate } from '../../../base/text.ts';
import { Coverage } from './coverage.ts';
import {
  type Connection,
  type Counts,
  type Happening,
  ROUND_MS,
  type TargetReceipt,
  timeOf,
  totalOf,
} from './receipt.ts';

/** One request or, without a connection, one look at a Service's endpoints. */
export interface Sample {
  /** When it was sent. A failure can take seconds, and a pod's results minutes, so samples arrive out of order. */
  at: number;
  /** The time between two of its kind. */
  everyMs?: number;
  connection?: Connection;
  failure?: string;
  /** The server had closed its kept connection, and a second try worked. */
  retried?: boolean;
}

interface Span {
  from: number;
  lastFailedAt: number;
  /** Infinite while nothing has worked since. */
  to: number;
  failed: number;
  /** The first failure's comes first. */
  errors: Map<string, number>;
  before?: Happening[];
}

/** Failures closer together than this are one outage, as when one backend of three is gone. */
const SAME_OUTAGE_MS = 3000;
export const MOST_OUTAGES = 100;
const MOST_ERRORS = 6;
/** The successes that a late failure may have been sent before. */
const RECENT_SUCCESSES = 64;
/** The guard's decisions are written in batches, and arrive after what they led to. */
const EXPLAIN_AFTER_MS = 15_000;

/** One target's samples, in memory that does not grow with time. */
export class Tally {
  /** The control-plane host whose API server it is. */
  host: string | undefined;
  readonly #counts: Record<Connection | 'look', Counts> = {
    new: { sent: 0, failed: 0 },
    reused: { sent: 0, failed: 0 },
    look: { sent: 0, failed: 0 },
  };
  readonly #coverage = new Coverage();
  #spans: Span[] = [];
  #leftOut = 0;
  #retried = 0;
  #successes: number[] = [];
  #firstWorkedAt = Infinity;
  #causeAtStart: string | undefined;

  constructor(readonly target: string) {}

  /** Whether an outage is under way. */
  get failing(): boolean {
    return this.#spans.at(-1)?.to === Infinity;
  }

  get failed(): number {
    return totalOf(Object.values(this.#counts)).failed;
  }

  add({ at, everyMs = ROUND_MS, connection, failure, retried }: Sample): void {
    if (failure !== undefined && at < this.#firstWorkedAt) {
      this.#causeAtStart ??= truncate(failure, 300);
      return;
    }
    this.#coverage.add(connection ? 'probed' : 'endpoints-only', at, everyMs);
    const counts = this.#counts[connection ?? 'look'];
    counts.sent++;
    if (retried) this.#retried++;
    if (failure === undefined) {
      this.#firstWorkedAt = Math.min(this.#firstWorkedAt, at);
      this.#successes = [...this.#successes.slice(1 - RECENT_SUCCESSES), at];
      this.pause(at);
    } else {
      counts.failed++;
      this.#addFailure(at, truncate(failure, 300));
    }
  }

  /** No client is sent to it, so it is not asked. */
  outOfRotation(at: number, everyMs: number): void {
    this.#coverage.add('out-of-rotation', at, everyMs);
  }

  /** Ends an outage that was under way at that time. */
  pause(at: number): void {
    for (const span of this.#spans) if (at > span.lastFailedAt) span.to = Math.min(span.to, at);
  }

  /** Fixes what came before each outage that is old enough, while that is still remembered. */
  explain(before: (at: number) => Happening[], now: number): void {
    for (const span of this.#spans) if (now - span.from >= EXPLAIN_AFTER_MS) span.before ??= before(span.from);
  }

  receipt(end: number, start = 0): TargetReceipt {
    const { look, ...connections } = this.#counts;
    const requests = totalOf(Object.values(connections));
    const isService = this.target.startsWith('service/');
    const endpointsOnly = isService && requests.sent === 0;
    const until = this.#firstWorkedAt === Infinity ? undefined : timeOf(this.#firstWorkedAt);
    return {
      target: this.target,
      host: this.host,
      ...(endpointsOnly ? look : { ...requests, connections }),
      endpoints: isService ? look : undefined,
      retried: this.#retried,
      periods: this.#coverage.periods(start, end),
      outages: this.#spans.map(({ from, to, failed, errors, before = [] }) => ({
        from: timeOf(from),
        to: timeOf(to === Infinity ? end : to),
        failed,
        cause: [...errors.keys()][0] ?? '',
        errors: [...errors].map(([text, count]) => ({ text, count })),
        before,
      })),
      outagesLeftOut: this.#leftOut,
      failingAtStart: this.#causeAtStart === undefined ? undefined : { cause: this.#causeAtStart, until },
    };
  }

  #addFailure(at: number, cause: string): void {
    const to = Math.min(...this.#successes.filter((one) => one > at));
    const added = { from: at, lastFailedAt: at, to, failed: 1, errors: new Map([[cause, 1]]) };
    const spans: Span[] = [];
    for (const span of [...this.#spans, added].sort((a, b) => a.from - b.from)) {
      const last = spans.at(-1);
      if (last && (span.from <= last.to || span.from - last.lastFailedAt <= SAME_OUTAGE_MS)) absorb(last, span);
      else spans.push(span);
    }
    // The first outages are kept, and the latest.
    this.#leftOut += spans.splice(MOST_OUTAGES - 1, spans.length - MOST_OUTAGES).length;
    this.#spans = spans;
  }
}

function absorb(span: Span, later: Span): void {
  span.failed += later.failed;
  if (later.lastFailedAt > span.lastFailedAt) [span.lastFailedAt, span.to] = [later.lastFailedAt, later.to];
  for (const [text, count] of later.errors) {
    const known = span.errors.get(text) ?? 0;
    if (known > 0 || span.errors.size < MOST_ERRORS) span.errors.set(text, known + count);
  }
}
