// What would keep `kubectl drain --ignore-daemonsets --delete-emptydir-data` from finishing.
import { groupBy } from '../../../base/collections.ts';
import { formatDuration } from '../../../base/duration.ts';
import { compare, listOf, shellWord } from '../../../base/text.ts';
import { mayEnforce } from '../../../engine/installation/check.ts';
import type { Context, FindingBody } from '../../../engine/rule.ts';
import { allowsEviction, isReady } from '../../../kube/disruption.ts';
import { controllerOf, nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { type DisruptionBudget, isFinished, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { hasOtherNode } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';
import { isEvictionAssisted } from '../../pods/index.ts';
import { budgetName, overlapOf, refusalBy, standingIn } from './budgets.ts';
import { BUDGETS, isEvicted, meetsBudgets, podsOn, silentSince, STUCK_AFTER_MS } from './pods.ts';

/** Past its grace period, a pod gets this long for its volumes and finalizers. */
const OVERDUE_MS = 5 * 60_000;

export function evictedFrom(view: ClusterView, node: Node): Pod[] {
  return podsOn(view, node)
    .filter(isEvicted)
    .sort((a, b) => compare(nameOf(a), nameOf(b)));
}

export function blockersOn(view: ClusterView, node: Node, context: Context): FindingBody[] {
  const pods = evictedFrom(view, node);
  const isLeftToKubectl = (pod: Pod): boolean => !isEvictionAssisted(view, pod, context);
  const bare = pods.filter((pod) => !controllerOf(pod) && !isFinished(pod) && isLeftToKubectl(pod));
  const jobs = pods.filter((pod) => controllerOf(pod)?.kind === 'Job' && isLive(pod));
  const silence = ofSilentNode(node, pods, context.now);
  // A living guard keeps its own budget from refusing what the rules allow.
  const guardPods = mayEnforce(view, 'etcd-quorum') ? [] : podsOn(view, node).filter(isGuardObject);
  return [
    ...ofBudgets(view, node, [...pods, ...guardPods].filter(meetsBudgets), context.now, isLeftToKubectl),
    ...(bare.length > 0 ? [ofBarePods(node, bare)] : []),
    ...(silence ? [silence] : []),
    ...pods.flatMap((pod) => (silence && !isFinished(pod) ? [] : (ofTerminating(pod, context.now) ?? []))),
    ...(jobs.length > 0 ? [ofJobs(jobs)] : []),
  ];
}

function ofBudgets(
  view: ClusterView,
  node: Node,
  pods: Pod[],
  now: number,
  isLeftToKubectl: (pod: Pod) => boolean,
): FindingBody[] {
  const budgetsOf = (pod: Pod): DisruptionBudget[] => view.derive(BUDGETS).selecting(pod);
  return [...groupBy(pods, (pod) => budgetsOf(pod).map(budgetName).sort().join()).values()].flatMap(
    (alike): FindingBody[] => {
      const budgets = alike[0] ? budgetsOf(alike[0]) : [];
      const [budget] = budgets;
      if (!budget) return [];
      if (budgets.length > 1) return [{ verdict: 'deny', ...overlapOf(budgets, alike) }];
      const standing = standingIn(view, budget);
      const evidence = { budget: budgetName(budget) };
      const refused = alike.filter((pod) => !allowsEviction(budget, standing, pod) && isLeftToKubectl(pod));
      if (refused.length > 0) return [{ ...refusalBy(budget, standing, refused, now), evidence }];
      // The budget recovers between two evictions only if the first pod's replacement starts somewhere.
      if (alike.filter(isReady).length <= standing.allowed || hasOtherNode(view, node.metadata.name)) return [];
      const message = `PodDisruptionBudget ${budgetName(budget)} can spare ${standing.allowed} of ${namesOf(alike)}, and no other Node can take a replacement.`;
      return [{ verdict: 'deny', message, remedy: 'Uncordon or add another Node, or relax the budget.', evidence }];
    },
  );
}

function ofBarePods(node: Node, pods: Pod[]): FindingBody {
  const going = pods.every(({ metadata }) => metadata.deletionTimestamp);
  return {
    verdict: going ? 'wait' : 'deny',
    message: `${namesOf(pods)} ${pods.length > 1 ? 'have' : 'has'} no controller, so kubectl drain refuses to evict anything.`,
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
    message: `the kubelet of ${name} has stopped reporting, so a drain would wait for ever for ${namesOf(running)} to end.`,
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
    message: `a drain interrupts the Job of ${namesOf(pods)}, which starts again or counts it as a failure.`,
  };
}

function namesOf(pods: readonly Pod[]): string {
  return listOf(pods.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
}
