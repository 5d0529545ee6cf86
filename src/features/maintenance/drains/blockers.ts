// What would keep a drain from finishing: `kubectl drain --ignore-daemonsets --delete-emptydir-data`, or a Machine's.
import { groupBy } from '../../../base/collections.ts';
import { formatDuration } from '../../../base/duration.ts';
import { listOf, shellWord } from '../../../base/text.ts';
import { mayEnforce } from '../../../engine/installation/check.ts';
import type { Context, FindingBody } from '../../../engine/rule.ts';
import type { Drain } from '../../../kube/change.ts';
import { allowsEviction, isReady } from '../../../kube/disruption.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { type DisruptionBudget, isFinished, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { hasOtherPlace } from '../../../kube/placement.ts';
import { STUCK_AFTER_MS } from '../../../kube/pod-health.ts';
import { hasOtherNode } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { evictedBy, podNames, podsOn } from '../../../topology/drained-pods.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';
import { isEvictionAssisted, isReplacedFirst } from '../../pods/index.ts';
import { overlapOf, refusalBy, standingIn } from './budgets.ts';
import { operatorOf } from './operators.ts';
import { budgetName, BUDGETS, meetsBudgets, silentSince } from './pods.ts';

/** Past its grace period, a pod gets this long for its volumes and finalizers. */
const OVERDUE_MS = 5 * 60_000;

export function blockersOf(view: ClusterView, drain: Drain, context: Context): FindingBody[] {
  const { node, machine } = drain;
  const pods = evictedBy(view, drain);
  const bare = pods.filter((pod) => !controllerOf(pod) && !isFinished(pod) && !isEvictionAssisted(view, pod, context));
  const jobs = pods.filter((pod) => controllerOf(pod)?.kind === 'Job' && isLive(pod));
  // A living guard keeps its own budget from refusing what the rules allow. A Machine has a gate of its own.
  const guardPods = machine || mayEnforce(view, 'etcd-quorum') ? [] : podsOn(view, node).filter(isGuardObject);
  const findings = ofBudgets(view, node, [...pods, ...guardPods].filter(meetsBudgets), context);
  if (bare.length > 0) findings.push(machine ? ofLostPods(bare) : ofBarePods(node, bare));
  // A Machine's controller does not wait for the pods of a silent Node.
  if (!machine || silentSince(node) === undefined) findings.push(...ofEndings(node, pods, context.now));
  if (jobs.length > 0) findings.push(ofJobs(jobs));
  return findings;
}

function ofBudgets(view: ClusterView, node: Node, pods: Pod[], context: Context): FindingBody[] {
  const budgetsOf = (pod: Pod): DisruptionBudget[] => view.derive(BUDGETS).selecting(pod);
  const findings: FindingBody[] = [];
  for (const alike of groupBy(pods, (pod) => budgetsOf(pod).map(budgetName).sort().join()).values()) {
    const budgets = alike[0] ? budgetsOf(alike[0]) : [];
    const [budget, second] = budgets;
    if (second) findings.push({ verdict: 'deny', ...overlapOf(budgets, alike) });
    if (!budget || second) continue;
    const finding = ofBudget(view, node, budget, alike, context);
    if (finding) findings.push({ ...finding, evidence: { budget: budgetName(budget) } });
  }
  return findings;
}

/** `pods` are those of the budget that the drain evicts. */
function ofBudget(
  view: ClusterView,
  node: Node,
  budget: DisruptionBudget,
  pods: Pod[],
  context: Context,
): FindingBody | undefined {
  const standing = standingIn(view, budget);
  const { allowed } = standing;
  const held = pods.filter((pod) => !allowsEviction(budget, standing, pod));
  const ready = pods.filter(isReady);
  if (held.length === 0 && ready.length <= allowed) return undefined;
  const operator = operatorOf(budget);
  if (operator) return operator.judge({ view, budget, node, allowed, now: context.now });
  const refused = held.filter((pod) => !isEvictionAssisted(view, pod, context));
  if (refused.length > 0) return refusalBy(budget, standing, refused, context.now);

  // Past what the budget spares, an eviction waits for a replacement: an earlier pod's, or the one that the guard starts.
  const awaited = allowed > 0 ? ready : held.filter((pod) => isReplacedFirst(view, pod, context));
  const stranded = awaited.filter((pod) => !hasOtherPlace(view, pod));
  if (stranded.length < Math.max(1, allowed)) return undefined;
  const spares = `PodDisruptionBudget ${budgetName(budget)} can spare ${allowed} of ${podNames(ready)}, and no other Node can take a replacement`;
  if (!hasOtherNode(view, node.metadata.name)) {
    return { verdict: 'deny', message: `${spares}.`, remedy: 'Uncordon or add another Node.' };
  }
  return {
    verdict: 'deny',
    message: `${spares}: each is tainted, or ruled out by the pod's node selector, affinity or volumes.`,
    remedy: 'Uncordon or add a Node that such a pod may run on, or widen its tolerations and selectors.',
  };
}

function ofEndings(node: Node, pods: Pod[], now: number): FindingBody[] {
  const silence = ofSilentNode(node, pods, now);
  const overdue = (silence ? pods.filter(isFinished) : pods).flatMap((pod) => ofTerminating(pod, now) ?? []);
  return silence ? [silence, ...overdue] : overdue;
}

/** A Machine's controller evicts them, as `kubectl drain --force` does. */
function ofLostPods(pods: Pod[]): FindingBody {
  return { verdict: 'allow', warning: true, message: `no controller would start ${podNames(pods)} again.` };
}

function ofBarePods(node: Node, pods: Pod[]): FindingBody {
  const going = pods.every(({ metadata }) => metadata.deletionTimestamp);
  return {
    verdict: going ? 'wait' : 'deny',
    message: `${podNames(pods)} ${pods.length > 1 ? 'have' : 'has'} no controller, so kubectl drain refuses to evict anything.`,
    remedy: going
      ? 'Wait for that deletion to end.'
      : `Nothing would start such a pod again, so ask its owner. Only if it may be lost:\nkubectl drain ${shellWord(node.metadata.name)} --ignore-daemonsets --delete-emptydir-data --force`,
  };
}

/** Only its kubelet ends a running pod's deletion, and a drain waits for that. */
function ofSilentNode(node: Node, pods: Pod[], now: number): FindingBody | undefined {
  const since = silentSince(node);
  const running = pods.filter((pod) => !isFinished(pod));
  if (since === undefined || running.length === 0) return undefined;
  const { name } = node.metadata;
  return {
    verdict: now - since < STUCK_AFTER_MS ? 'wait' : 'deny',
    message: `the kubelet of ${name} has stopped reporting, so a drain would wait for ever for ${podNames(running)} to end.`,
    remedy: `Bring the kubelet back, or drain without waiting for the pods:\nkubectl drain ${shellWord(name)} --ignore-daemonsets --delete-emptydir-data --skip-wait-for-delete-timeout=1`,
  };
}

/** Its deletionTimestamp is the end of its grace period. */
function ofTerminating(pod: Pod, now: number): FindingBody | undefined {
  const { namespace, name, deletionTimestamp, finalizers = [] } = pod.metadata;
  const lateMs = now - Date.parse(deletionTimestamp ?? '');
  if (!(lateMs > 0) || (lateMs < OVERDUE_MS && finalizers.length === 0)) return undefined;
  const kubectl = `kubectl -n ${shellWord(namespace)}`;
  const holder = finalizers.length > 0 ? `, held by the finalizer ${listOf(finalizers)}` : '';
  const message = `${namespace}/${name} is still there ${formatDuration(lateMs)} after its grace period${holder}, and a drain waits for it.`;
  if (lateMs < OVERDUE_MS)
    return { verdict: 'wait', message, remedy: 'Wait for the controller that owns that finalizer.' };
  const remedy =
    finalizers.length > 0
      ? `Get the controller that owns that finalizer working. Only if its clean-up may be skipped:\n${kubectl} patch pod ${shellWord(name)} --type=merge -p '{"metadata":{"finalizers":null}}'`
      : `See why its kubelet cannot stop it:\n${kubectl} describe pod ${shellWord(name)}`;
  return { verdict: 'deny', message, remedy };
}

function ofJobs(pods: Pod[]): FindingBody {
  return {
    verdict: 'allow',
    message: `a drain interrupts the Job of ${podNames(pods)}, which starts again or counts it as a failure.`,
  };
}
