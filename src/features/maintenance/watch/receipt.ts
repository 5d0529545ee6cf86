// What `watch` found, as `--report FILE.json` writes it. The text and the page are drawn from this alone.

export type Connection = 'new' | 'reused';

export interface Counts {
  sent: number;
  failed: number;
}

/** Something that was seen to happen in the cluster. */
export interface Happening {
  at: string;
  what: string;
}

export interface Outage {
  /** When its first failed request was sent. */
  from: string;
  /** When the first request after it that worked was sent, or the end of the watch. */
  to: string;
  failed: number;
  /** Of its first failure. */
  cause: string;
  /** The latest things to happen before it, oldest first. */
  before: Happening[];
}

export interface TargetReceipt extends Counts {
  target: string;
  /** Absent for a Service, whose endpoints are looked at and get no request. */
  connections?: Record<Connection, Counts>;
  outages: Outage[];
  /** The outages after the most that are kept. Their requests are counted. */
  outagesLeftOut: number;
  /** It failed from the moment that it was first asked. Those requests are not counted. */
  failingAtStart?: { cause: string; until?: string };
}

export interface Receipt {
  cluster: string;
  from: string;
  to: string;
  /** Without its arguments, which may hold a secret. */
  command?: { program: string; exitCode: number };
  /** The requests that the probes sent, in all. */
  requests: number;
  targets: TargetReceipt[];
  /** The latest, if there were many. */
  happenings: Happening[];
  /** What could not be watched, and why. */
  gaps: string[];
}

export function totalOf(targets: readonly Counts[]): Counts {
  return targets.reduce((sum, one) => ({ sent: sum.sent + one.sent, failed: sum.failed + one.failed }), {
    sent: 0,
    failed: 0,
  });
}

export function lengthOf({ from, to }: { from: string; to: string }): number {
  return Date.parse(to) - Date.parse(from);
}

export function timeOf(ms: number): string {
  return new Date(ms).toISOString();
}
