import type { Mode, RuleId } from '../config/config.ts';
import type { Finding, Verdict } from './rule.ts';

/** What the guard did about a finding, or by itself. */
export type Outcome =
  | 'refused'
  /** Answered 429, or held for a moment and then allowed. */
  | 'delayed'
  | 'warned'
  /** Audit mode: nobody was told. */
  | 'observed'
  | 'overridden'
  /** The request was changed on its way in. */
  | 'mutated'
  /** The guard wrote to the cluster: a withdrawal, a retirement, a repair, a release. */
  | 'acted';

/** One entry of the audit trail. */
export interface Decision {
  rule: RuleId;
  verdict: Verdict;
  outcome: Outcome;
  mode: Mode;
  /** Who asked; `kube-interlock` for what the guard does by itself. */
  user: string;
  /** A verb: `evict`, `delete`, `cordon`, `update`, `withdraw`, `repair`. */
  action: string;
  /** Enough to name it, and to put an Event on it. */
  object: { apiVersion: string; kind: string; metadata: { namespace: string; name: string; uid?: string } };
  message: string;
  evidence?: Finding['evidence'];
  /** Logged and counted, but written nowhere in the cluster. */
  dryRun?: boolean;
}

/** Returns at once and never throws. */
export type Recorder = (decision: Decision) => void;
