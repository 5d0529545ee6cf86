import { isTrue } from '../../kube/objects/fields.ts';
import { type DisruptionBudget, isLive, type Pod } from '../../kube/objects/workloads.ts';
import { keysOf, selects } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { isServing } from './backends.ts';
import { holdOf, ownLabels } from './holds.ts';

function budgetsOf(view: ClusterView, pod: Pod): DisruptionBudget[] {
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
  const budgets = budgetsOf(view, pod);
  return budgets.find((budget) => disruptionsLeft(view, budget) < 1);
}

/** The status lags behind withdrawals, so that two made in a row would both count on the same spare pod. */
function disruptionsLeft(view: ClusterView, budget: DisruptionBudget): number {
  const { disruptionsAllowed = 0, desiredHealthy = 0, expectedPods = 0 } = budget.status;
  const pods = podsUnder(view, budget);
  if (pods.length >= expectedPods) return Math.min(disruptionsAllowed, pods.filter(isServing).length - desiredHealthy);
  return disruptionsAllowed - pods.filter((pod) => isLive(pod) && holdOf(pod)?.withdrawnBy).length;
}

/** A budget that wants no healthy pod exempts no unready one, and with none healthy it allows no disruption. */
export function wouldTrapIfUnready(view: ClusterView, pod: Pod): boolean {
  return budgetsOf(view, pod).some(({ status }) => status.desiredHealthy === 0 && (status.currentHealthy ?? 0) <= 1);
}

/** One other pod of each budget that would no longer select this one without these labels. */
export function peersInBudgetsLeft(view: ClusterView, pod: Pod, removed: readonly string[]): Pod[] {
  return budgetsOf(view, pod)
    .filter(({ spec }) => keysOf(spec.selector).some((key) => removed.includes(key)))
    .flatMap(
      (budget) => podsUnder(view, budget).find((other) => other !== pod && isLive(other) && !holdOf(other)) ?? [],
    );
}
