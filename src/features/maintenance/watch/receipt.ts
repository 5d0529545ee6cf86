// What `watch` found, as `--report FILE.json` writes it. The text and the page are drawn from this alone.

/** The time between two requests to a target, unless there are many. */
export const ROUND_MS = 200;
export const TIMEOUT_MS = 3000;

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
  /** The first few different errors, and how often each came. */
  errors: { text: string; count: number }[];
  /** The latest things to happen before it, oldest first. */
  before: Happening[];
}

export interface Period {
  from: string;
  to: string;
  /**
   * `probed`: requests were sent. `endpoints-only`: a Service's endpoints were looked at, which does not show what its
   * clients got. `out-of-rotation`: no client was sent to this API server. `unknown`: nothing was seen that counts.
   */
  state: 'probed' | 'endpoints-only' | 'out-of-rotation' | 'unknown';
}

/** The counts are of requests or, for a Service that got none, of looks at its endpoints. */
export interface TargetReceipt extends Counts {
  target: string;
  /** The control-plane host whose API server it is. */
  host?: string;
  /** Absent for a Service that got no request. */
  connections?: Record<Connection, Counts>;
  /** The looks at a Service's endpoints, and those that found none ready. */
  endpoints?: Counts;
  /** Why a Service got no request, though the probe ran. */
  notProbed?: string;
  /** Requests whose kept connection the server closed cleanly, and whose one retry worked. They did not fail. */
  retried: number;
  /** The whole watch, in order. */
  periods: Period[];
  outages: Outage[];
  /** The outages after the most that are kept. Their requests are counted. */
  outagesLeftOut: number;
  /** It failed from the moment that it was first asked. Those requests are not counted. */
  failingAtStart?: { cause: string; until?: string };
}

export interface Receipt {
  cluster: string;
  /** The worst that holds. `unmeasured`: the cluster's address never answered, so nothing shows that all was well. */
  result: 'command-failed' | 'outage' | 'unmeasured' | 'no-outage';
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

export function outageCountOf(targets: readonly TargetReceipt[]): number {
  return targets.reduce((sum, one) => sum + one.outages.length + one.outagesLeftOut, 0);
}

/** The requests that count. A look at endpoints is none. */
export function requestsOf(targets: readonly TargetReceipt[]): Counts {
  return totalOf(targets.filter(({ connections }) => connections));
}

/** How long a target spent in that state. */
export function timeIn({ periods }: TargetReceipt, state: Period['state']): number {
  return periods.reduce((sum, one) => sum + (one.state === state ? lengthOf(one) : 0), 0);
}

export function resultOf(targets: TargetReceipt[], address: string, command: Receipt['command']): Receipt['result'] {
  if (command && command.exitCode !== 0) return 'command-failed';
  if (outageCountOf(targets) > 0) return 'outage';
  return targets.some(({ target, sent }) => target === address && sent > 0) ? 'no-outage' : 'unmeasured';
}

export function lengthOf({ from, to }: { from: string; to: string }): number {
  return Date.parse(to) - Date.parse(from);
}

export function timeOf(ms: number): string {
  return new Date(ms).toISOString();
}
