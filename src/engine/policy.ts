// The one place where modes and the override turn findings into outcomes.
import type { Config, Mode, RuleId } from '../config/config.ts';
import { modeOf } from '../config/mode.ts';
import type { Change } from '../kube/change.ts';
import { isKind } from '../kube/kinds.ts';
import { CLUSTER_MODE } from '../kube/marks.ts';
import { conditionOf, type KubeObject } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import { workloadKey } from '../topology/locate.ts';
import { clusterOf, subjectOf } from '../topology/ownership.ts';
import type { Decision, Outcome } from './decision.ts';
import { type Override, overrideCovering, overrideIn } from './override.ts';
import type { Finding, Rule } from './rule.ts';

export interface Ruling {
  finding: Finding;
  mode: Mode;
  outcome: Outcome;
}

/** The modes and the override that are in force for one object or change. */
export interface Policy {
  modeOf: (rule: RuleId) => Mode;
  enforces: (rule: RuleId) => boolean;
  override: Override | undefined;
  /** It belongs to a workload cluster that the guard was not let into, so no wait would bring evidence. */
  outOfReach: boolean;
}

export interface Circumstances {
  change: Change;
  modeOf(rule: RuleId): Mode;
  overridden: boolean;
  outOfReach: boolean;
  dryRun: boolean;
}

/** A Cluster's annotation sets the modes for what belongs to it. Without an object, those of the guard's own cluster. */
export function policyFor(view: ClusterView, config: Config, now: number, object?: KubeObject): Policy {
  const cluster = object && object.kind !== 'Pod' ? clusterOf(view, object) : undefined;
  const modeHere = (rule: RuleId): Mode => modeOf(config, rule, cluster?.metadata.annotations[CLUSTER_MODE]);
  const workload = cluster && view.workloads.get(workloadKey(cluster.metadata));
  return {
    outOfReach: workload?.evidence.controlPlane?.secretWithheld === true,
    modeOf: modeHere,
    enforces: (rule) => modeHere(rule) === 'enforce',
    override: object && overrideCovering(view, object, now),
  };
}

export function policyForChange(view: ClusterView, config: Config, now: number, change: Change): Policy {
  const subject = subjectOf(view, change);
  const policy = policyFor(view, config, now, subject);
  if (policy.override) return policy;
  const carrier = otherOverrideCarrier(view, change, subject);
  return carrier ? { ...policy, override: overrideIn(view, carrier, now) } : policy;
}

/** The object besides its subject whose override covers a change. */
function otherOverrideCarrier(view: ClusterView, change: Change, subject?: KubeObject): KubeObject | undefined {
  // `kubectl replace` drops the annotations in the very write that they were set for.
  if (change.type === 'write') return change.before;
  const isEviction = change.type === 'remove-pod' && (change.by === 'eviction' || change.by === 'question');
  if (isEviction && subject && isKind(subject, 'Pod')) return view.get('Node', '', subject.spec.nodeName ?? '');
  return undefined;
}

export function activeRules(rules: readonly Rule[], policy: Policy): Rule[] {
  return rules.filter(({ id }) => policy.modeOf(id) !== 'off');
}

/** How to record something that the guard found by itself, and does nothing about. Undefined if its rule is off. */
export function observation(policy: Policy, rule: RuleId): Pick<Decision, 'rule' | 'mode' | 'outcome'> | undefined {
  const mode = policy.modeOf(rule);
  if (mode === 'off') return undefined;
  return { rule, mode, outcome: mode === 'audit' ? 'observed' : 'warned' };
}

/** Findings for someone who only asks: modes do not count, and an override does. */
export function excused(findings: readonly Finding[], { override }: Policy): Finding[] {
  return findings.map((finding) => {
    if (!override || finding.verdict === 'allow') return finding;
    const message = `${finding.message} Overridden on ${override.on} until ${override.until}: ${override.reason}`;
    return { ...finding, verdict: 'allow', warning: true, message };
  });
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

function outcomeIfEnforced(finding: Finding, { change, overridden, outOfReach, dryRun }: Circumstances): Outcome {
  if (finding.verdict === 'allow') return 'warned';
  if (overridden) return 'overridden';
  if (finding.verdict === 'deny') return 'refused';
  if (finding.verdict === 'unknown') return needsEvidence(change, finding.rule) && !outOfReach ? 'delayed' : 'warned';
  // A dry run withdraws nothing, so `kubectl drain --dry-run=server` would retry for ever.
  return dryRun && change.type === 'remove-pod' ? 'warned' : 'delayed';
}

/** Control-plane removals and rollouts cannot be undone, so they wait for evidence. */
function needsEvidence(change: Change, rule: RuleId): boolean {
  if (change.type === 'remove-host') return change.step !== 'delete-machine' || !isRemediated(change.machine);
  return change.type === 'scale-control-plane' || rule === 'rollout-preflight';
}

/** Whether Cluster API is replacing it as unhealthy. That waits for no evidence, since this Machine may be why it is missing. */
export function isRemediated(machine: KubeObject): boolean {
  if (!isKind(machine, 'Machine')) return false;
  const { conditions, v1beta2 } = machine.status;
  return [conditions, v1beta2.conditions].some((all) => conditionOf(all, 'OwnerRemediated')?.status === 'False');
}
