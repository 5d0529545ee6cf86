import { needsEveryPod, spareOf, sparesOneWithSurge } from '../../../kube/disruption.ts';
import { isTrue } from '../../../kube/objects/fields.ts';
import { type DisruptionBudget, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { keysOf, selects } from '../../../kube/selectors.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isServingPod } from '../backends.ts';
import { holdOf, ownLabels } from '../holds.ts';

export function budgetsOf(view: ClusterView, pod: Pod): DisruptionBudget[] {
  const labels = ownLabels(pod);
  return view.list('PodDisruptionBudget', pod.metadata.namespace).filter(({ spec }) => selects(spec.selector, labels));
}

function podsUnder(view: ClusterView, { metadata, spec }: DisruptionBudget): Pod[] {
  return view.list('Pod', metadata.namespace).filter((pod) => selects(spec.selector, ownLabels(pod)));
}

/**
 * The budget that would refuse this pod's eviction. It has to be asked before the withdrawal, because the API server
 * asks it only after admission, when the pod is out of rotation already.
 */
export function refusingBudget(view: ClusterView, pod: Pod): DisruptionBudget | undefined {
  // The API server has rules of its own for an unready pod, whose withdrawal costs the budget nothing.
  if (!isTrue(pod.status.conditions, 'Ready')) return undefined;
  return budgetsOf(view, pod).find((budget) => {
    const pods = podsUnder(view, budget);
    const withdrawn = pods.filter((one) => isLive(one) && holdOf(one)?.withdrawnBy).length;
    return spareOf(budget, { known: pods.length, serving: pods.filter(isServingPod).length, withdrawn }) < 1;
  });
}

/** Whether the budget would spare a pod once one more is ready. */
export function allowsWithSurge(view: ClusterView, budget: DisruptionBudget): boolean {
  return sparesOneWithSurge(budget, podsUnder(view, budget).filter(isServingPod).length);
}

/** Whether no pod of the budget is starting, held or missing, so that waiting would bring no spare one. */
export function isAtFullStrength(view: ClusterView, budget: DisruptionBudget, replicas: number): boolean {
  const pods = podsUnder(view, budget).filter(isLive);
  return pods.length >= replicas && pods.every((pod) => isServingPod(pod) && !holdOf(pod));
}

/** A budget that has come to need a pod which is already held. */
export function brokenBudget(view: ClusterView, pod: Pod): DisruptionBudget | undefined {
  const [budget, second] = budgetsOf(view, pod);
  // The API server evicts no pod that two budgets select.
  if (second) return second;
  return budget && needsEveryPod(budget) ? budget : undefined;
}

/** One other pod of each budget that no longer selects this one, now that it has lost a label. */
export function peersInBudgetsLeft(view: ClusterView, pod: Pod): Pod[] {
  const removed = holdOf(pod)?.removedLabels ?? {};
  const peers: Pod[] = [];
  for (const budget of budgetsOf(view, pod)) {
    const hasLeft = keysOf(budget.spec.selector).some((key) => key in removed);
    if (!hasLeft) continue;
    const peer = podsUnder(view, budget).find((other) => isLive(other) && !holdOf(other));
    if (peer) peers.push(peer);
  }
  return peers;
}
