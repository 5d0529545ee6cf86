// What `kubectl drain` and the eviction API make of a pod.
import { groupBy } from '../../../base/collections.ts';
import { formatDuration } from '../../../base/duration.ts';
import { isReady } from '../../../kube/disruption.ts';
import { conditionOf, controllerOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { type DisruptionBudget, isFinished, isLive, isMirror, type Pod } from '../../../kube/objects/workloads.ts';
import { SelectorIndex } from '../../../kube/selectors.ts';
import type { ClusterView, Derivation } from '../../../kube/view.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';

/** A pod that has been unready for longer will not be ready soon. It is a Deployment's default progress deadline. */
export const STUCK_AFTER_MS = 10 * 60_000;
const FAILING = /^ImagePullBackOff$|^CreateContainerConfigError$|^ErrImageNeverPull$|^InvalidImageName$/;
/** An application may crash once or twice while what it needs starts. */
const FEWEST_CRASHES = 3;

export const BUDGETS: Derivation<SelectorIndex<DisruptionBudget>> = {
  kinds: ['PodDisruptionBudget'],
  compute: (view) => new SelectorIndex(view.list('PodDisruptionBudget'), ({ spec }) => spec.selector),
};

export const PODS_BY_BUDGET: Derivation<Map<DisruptionBudget, Pod[]>> = {
  kinds: ['PodDisruptionBudget', 'Pod'],
  compute: (view) => view.derive(BUDGETS).group(view.list('Pod')),
};

const PODS_BY_NODE: Derivation<Map<string | undefined, Pod[]>> = {
  kinds: ['Pod'],
  compute: (view) => groupBy(view.list('Pod'), ({ spec }) => spec.nodeName),
};

export function podsOn(view: ClusterView, { metadata }: Node): Pod[] {
  return view.derive(PODS_BY_NODE).get(metadata.name) ?? [];
}

export function isEvicted(pod: Pod): boolean {
  const owner = controllerOf(pod)?.kind;
  return owner !== 'Node' && !isMirror(pod) && !isGuardObject(pod) && (owner !== 'DaemonSet' || isFinished(pod));
}

/** The API server asks no budget about a pod that is pending, finished or terminating. */
export function meetsBudgets(pod: Pod): boolean {
  return isLive(pod) && pod.status.phase !== 'Pending';
}

/** Why it will not become ready by itself, if it will not. */
export function stuckAs(pod: Pod, now: number): string | undefined {
  if (!isLive(pod) || isReady(pod)) return undefined;
  const { conditions, containerStatuses, phase } = pod.status;
  const reasons = containerStatuses.flatMap(({ state, restartCount = 0 }) => {
    if (restartCount >= FEWEST_CRASHES && !state.running) return 'CrashLoopBackOff';
    const reason = state.waiting?.reason ?? '';
    return FAILING.test(reason) ? reason : [];
  });
  const since = conditionOf(conditions, 'Ready')?.lastTransitionTime ?? pod.metadata.creationTimestamp;
  const unreadyMs = now - Date.parse(since ?? '');
  const state = phase === 'Pending' ? 'Pending' : 'not ready';
  return reasons[0] ?? (unreadyMs > STUCK_AFTER_MS ? `${state} for ${formatDuration(unreadyMs)}` : undefined);
}

/** When its kubelet stopped reporting, if it has. NaN if the time is not known. */
export function silentSince({ status }: Node): number | undefined {
  const ready = conditionOf(status.conditions, 'Ready');
  return ready?.status === 'Unknown' ? Date.parse(ready.lastTransitionTime ?? '') : undefined;
}
