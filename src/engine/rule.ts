import type { RuleId, Settings } from '../config/config.ts';
import type { Change } from '../kube/change.ts';
import type { Match } from '../kube/match.ts';
import type { ClusterView } from '../kube/view.ts';

/** From best to worst. */
export const VERDICTS = ['allow', 'wait', 'unknown', 'deny'] as const;
export type Verdict = (typeof VERDICTS)[number];

/** A rule's answer about one change. */
export interface Finding {
  rule: RuleId;
  verdict: Verdict;
  /** The cause, in sentences, without the rule's id. */
  message: string;
  /** What to do about it; a command to paste stands on a line of its own. Every verdict but `allow` has one. */
  remedy?: string;
  /** An `allow` that the caller is warned about and that is recorded. Without this, it is only a note. */
  warning?: true;
  /** The facts behind it, for the audit record: small, and never secret. */
  evidence?: Record<string, string | number | boolean | string[]>;
}

/** What a part of a rule finds. The rule adds its id. */
export type FindingBody = Omit<Finding, 'rule'>;

export interface Advice {
  message: string;
  remedy: string;
}

export type Severity = 'error' | 'warning' | 'info';

/** Something that `check` reports. `info` is for what could not be checked, and for advice on a cluster that works. */
export interface Diagnosis {
  /** Or `guard`, about the guard's own installation, or `evidence`, about what could not be read. */
  rule: RuleId;
  severity: Severity;
  /** As `nameOf` writes it. */
  object: string;
  message: string;
  remedy: string;
  /** What else is broken because of this. */
  consequences?: string[];
}

export type DiagnosisBody = Omit<Diagnosis, 'rule'>;

export interface Context {
  now: number;
  settings: Settings;
}

/** Pure and synchronous: no I/O, no clock, no mode. */
export interface Rule {
  id: RuleId;
  /** For `interlock explain` and the manual. */
  about: { summary: string; why: string; gates?: string; reports?: string; remedy: string };
  /** The requests that `judge` needs to see, as few as possible. */
  matches?(view: ClusterView, settings: Settings): Match[];
  /** No finding means that the rule has nothing against the change. */
  judge?(view: ClusterView, change: Change, context: Context): Finding[];
  /** Of this one cluster: it is called again for each workload cluster, with `context.workload` set. */
  check?(view: ClusterView, context: CheckContext): Diagnosis[];
}

export interface CheckContext extends Context {
  /** Where the Cluster, its Machines and its KubeadmControlPlane are, when `view` is a workload cluster. */
  workload?: { management: ClusterView; namespace: string; name: string };
}

export function worstOf(findings: readonly { verdict: Verdict }[]): Verdict {
  return VERDICTS.findLast((verdict) => findings.some((finding) => finding.verdict === verdict)) ?? 'allow';
}
