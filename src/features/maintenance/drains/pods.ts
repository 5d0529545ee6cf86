// What the eviction API makes of a pod.
import { conditionOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { type DisruptionBudget, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { SelectorIndex } from '../../../kube/selectors.ts';
import type { Derivation } from '../../../kube/view.ts';

export const BUDGETS: Derivation<SelectorIndex<DisruptionBudget>> = {
  kinds: ['PodDisruptionBudget'],
  compute: (view) => new SelectorIndex(view.list('PodDisruptionBudget'), ({ spec }) => spec.selector),
};

export const PODS_BY_BUDGET: Derivation<Map<DisruptionBudget, Pod[]>> = {
  kinds: ['PodDisruptionBudget', 'Pod'],
  compute: (view) => view.derive(BUDGETS).group(view.list('Pod')),
};

export function budgetName({ metadata }: DisruptionBudget): string {
  return `${metadata.namespace}/${metadata.name}`;
}

/** The API server asks no budget about a pod that is pending, finished or terminating. */
export function meetsBudgets(pod: Pod): boolean {
  return isLive(pod) && pod.status.phase !== 'Pending';
}

/** When its kubelet stopped reporting, if it has. NaN if the time is not known. */
export function silentSince({ status }: Node): number | undefined {
  const ready = conditionOf(status.conditions, 'Ready');
  return ready?.status === 'Unknown' ? Date.parse(ready.lastTransitionTime ?? '') : undefined;
}
