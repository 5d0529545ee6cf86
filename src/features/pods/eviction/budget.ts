import { isTrue } from '../../../kube/objects/fields.ts';
import { desiredHealthyOf, type DisruptionBudget, isLive, type Pod } from '../../../kube/objects/workloads.ts';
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
  return budgetsOf(view, pod).find(
    (budget) => Math.min(budget.status.disruptionsAllowed ?? 0, spare(view, budget)) < 1,
  );
}

/** The status lags behind withdrawals, so that two made in a row would both count on the same spare pod. */
function spare(view: ClusterView, budget: DisruptionBudget): number {
  const { disruptionsAllowed = 0, desiredHealthy = 0, expectedPods = 0 } = budget.status;
  const pods = podsUnder(view, budget);
  if (pods.length >= expectedPods) return pods.filter(isServingPod).length - desiredHealthy;
  return disruptionsAllowed - pods.filter((pod) => isLive(pod) && holdOf(pod)?.withdrawnBy).length;
}

/**
 * How many healthy pods the budget would want with one more replica. Its status takes a detached pod for a spare one,
 * and so would allow what `maxUnavailable: 0` or `minAvailable: 100%` never does.
 */
function desiredWithSurge(budget: DisruptionBudget): number {
  return desiredHealthyOf(budget, (budget.status.expectedPods ?? 0) + 1);
}

/** Whether the budget would spare a pod once one more is ready. */
export function allowsWithSurge(view: ClusterView, budget: DisruptionBudget): boolean {
  const healthy = Math.min(podsUnder(view, budget).filter(isServingPod).length, budget.status.expectedPods ?? 0);
  return healthy >= desiredWithSurge(budget);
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
  if (!budget || second) return second;
  const { currentHealthy = 0, desiredHealthy = 0, expectedPods = 0 } = budget.status;
  const isCount = typeof budget.spec.minAvailable === 'number';
  return currentHealthy < desiredHealthy || (!isCount && desiredWithSurge(budget) > expectedPods) ? budget : undefined;
}

/** One other pod of each budget that no longer selects this one, now that it has lost a label. */
export function peersInBudgetsLeft(view: ClusterView, pod: Pod): Pod[] {
  const removed = holdOf(pod)?.removedLabels ?? {};
  return budgetsOf(view, pod)
    .filter(({ spec }) => keysOf(spec.selector).some((key) => key in removed))
    .flatMap((budget) => podsUnder(view, budget).find((other) => isLive(other) && !holdOf(other)) ?? []);
}
