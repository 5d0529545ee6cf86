// The arithmetic of disruption budgets, as the disruption controller and the eviction API do it.
import { isTrue } from './objects/fields.ts';
import { type DisruptionBudget, isLive, type Pod } from './objects/workloads.ts';

export interface Standing {
  pods: Pod[];
  expected: number;
  desired: number;
  healthy: number;
  allowed: number;
}

export function isReady(pod: Pod): boolean {
  return isLive(pod) && isTrue(pod.status.conditions, 'Ready');
}

/** How many of `total` pods the budget wants healthy. The disruption controller rounds a percentage up. */
function desiredHealthyOf({ spec }: DisruptionBudget, total: number): number {
  const scaled = (value: number | string): number =>
    typeof value === 'number' ? value : Math.ceil((parseInt(value) * total) / 100);
  return spec.maxUnavailable === undefined ? scaled(spec.minAvailable ?? 0) : total - scaled(spec.maxUnavailable);
}

/** Its status, or for a manifest that has none, what the pods that it selects show. */
export function standingOf(budget: DisruptionBudget, pods: Pod[]): Standing {
  const { status } = budget;
  const expected = status.expectedPods ?? pods.filter(isLive).length;
  const desired = status.desiredHealthy ?? Math.max(0, desiredHealthyOf(budget, expected));
  const healthy = status.currentHealthy ?? pods.filter(isReady).length;
  return { pods, expected, desired, healthy, allowed: status.disruptionsAllowed ?? Math.max(0, healthy - desired) };
}

/** As the eviction API decides it. */
export function allowsEviction(budget: DisruptionBudget, { allowed, healthy, desired }: Standing, pod: Pod): boolean {
  if (allowed > 0) return true;
  if (isReady(pod)) return false;
  return budget.spec.unhealthyPodEvictionPolicy === 'AlwaysAllow' || (desired > 0 && healthy >= desired);
}

/** How many pods it can spare. Its status lags behind withdrawals, so two in a row would count on the same pod. */
export function spareOf(
  { status }: DisruptionBudget,
  pods: { known: number; serving: number; withdrawn: number },
): number {
  const { disruptionsAllowed = 0, desiredHealthy = 0, expectedPods = 0 } = status;
  const counted = pods.known >= expectedPods ? pods.serving - desiredHealthy : disruptionsAllowed - pods.withdrawn;
  return Math.min(disruptionsAllowed, counted);
}

/** Whether it would spare a pod once one more than `serving` is ready. */
export function sparesOneWithSurge(budget: DisruptionBudget, serving: number): boolean {
  return Math.min(serving, budget.status.expectedPods ?? 0) >= desiredWithSurge(budget);
}

/** Whether it is short of healthy pods, or would want every one however many there were. */
export function needsEveryPod(budget: DisruptionBudget): boolean {
  const { currentHealthy = 0, desiredHealthy = 0, expectedPods = 0 } = budget.status;
  const isCount = typeof budget.spec.minAvailable === 'number';
  return currentHealthy < desiredHealthy || (!isCount && desiredWithSurge(budget) > expectedPods);
}

/**
 * How many healthy pods the budget would want with one more replica. Its status takes a detached pod for a spare one,
 * and so would allow what `maxUnavailable: 0` or `minAvailable: 100%` never does.
 */
function desiredWithSurge(budget: DisruptionBudget): number {
  return desiredHealthyOf(budget, (budget.status.expectedPods ?? 0) + 1);
}
