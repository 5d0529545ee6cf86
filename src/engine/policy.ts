// The one place where modes and the override turn findings into outcomes.
import type { Change } from '../kube/change.ts';
import { clusterOf, subjectOf } from '../topology/ownership.ts';
import { isKind } from '../kube/kinds.ts';
import { CLUSTER_MODE } from '../kube/marks.ts';
import { conditionOf } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Config, Mode, RuleId } from '../config/config.ts';
import { modeOf } from '../config/mode.ts';
import type { Outcome } from './decision.ts';
import type { Finding } from './rule.ts';

export interface Ruling {
  finding: Finding;
  mode: Mode;
  outcome: Outcome;
}

export interface Circumstances {
  change: Change;
  modeOf(rule: RuleId): Mode;
  overridden: boolean;
  dryRun: boolean;
}

/** Each rule's mode for this change, which its workload cluster may set. */
export function modesFor(config: Config, view: ClusterView, change: Change): (rule: RuleId) => Mode {
  const subject = change.type === 'remove-pod' || change.type === 'create-pod' ? undefined : subjectOf(view, change);
  const clusterMode = subject && clusterOf(view, subject)?.metadata.annotations[CLUSTER_MODE];
  return (rule) => modeOf(config, rule, clusterMode);
}

/** A plain `allow` has no outcome, and is left out. */
export function rulingsOn(findings: readonly Finding[], circumstances: Circumstances): Ruling[] {
  return findings
    .filter(({ verdict, warning }) => verdict !== 'allow' || warning)
    .map((finding): Ruling => {
      const mode = circumstances.modeOf(finding.rule);
      const ifEnforced = outcomeIfEnforced(finding, circumstances);
      if (mode === 'enforce') return { finding, mode, outcome: ifEnforced };
      const evidence = { ...finding.evidence, ifEnforced };
      return { finding: { ...finding, evidence }, mode, outcome: mode === 'warn' ? 'warned' : 'observed' };
    });
}

export function refuses({ outcome }: Ruling): boolean {
  return outcome === 'refused' || outcome === 'delayed';
}

function outcomeIfEnforced(finding: Finding, { change, overridden, dryRun }: Circumstances): Outcome {
  if (finding.verdict === 'allow') return 'warned';
  if (overridden) return 'overridden';
  if (finding.verdict === 'deny') return 'refused';
  if (finding.verdict === 'unknown') return needsEvidence(change, finding.rule) ? 'delayed' : 'warned';
  // A dry run withdraws nothing, so `kubectl drain --dry-run=server` would retry for ever.
  return dryRun && change.type === 'remove-pod' ? 'warned' : 'delayed';
}

/** Control-plane removals and rollouts cannot be undone, so they wait for evidence. */
function needsEvidence(change: Change, rule: RuleId): boolean {
  if (change.type === 'remove-host') return !isRemediation(change);
  return change.type === 'scale-control-plane' || rule === 'rollout-preflight';
}

/** Evidence may be missing because of the very Machine that is being replaced. */
function isRemediation(change: Change & { type: 'remove-host' }): boolean {
  if (change.step !== 'delete-machine' || !isKind(change.machine, 'Machine')) return false;
  const { conditions, v1beta2 } = change.machine.status;
  return [conditions, v1beta2.conditions].some((all) => conditionOf(all, 'OwnerRemediated')?.status === 'False');
}
