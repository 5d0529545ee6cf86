// What each Node takes with it when it goes down.
import { groupBy } from '../../../base/collections.ts';
import type { Settings } from '../../../config/config.ts';
import { isReady } from '../../../kube/disruption.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { placesFor } from '../../../kube/placement.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isEvicted } from '../../../topology/drained-pods.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';
import { allProtected, narrowedTo, readyBackends } from '../../pods/index.ts';
import { standingIn } from '../drains/budgets.ts';
import { takingTurns } from '../drains/operators.ts';
import type { Candidate, Limit } from './waves.ts';

/** `most` is how many Nodes a wave may have. */
export function candidatesOf(view: ClusterView, nodes: readonly Node[], settings: Settings, most: number): Candidate[] {
  const byName = new Map(nodes.map(({ metadata }) => [metadata.name, new Map<Limit, number>()]));
  /** The pods whose drain ends only once a replacement runs. */
  const awaited: Pod[] = [];
  const limitTo = (spare: number, pods: readonly Pod[]): void => {
    const limit = { spare };
    for (const pod of pods) {
      const uses = byName.get(pod.spec.nodeName ?? '');
      if (!uses) continue;
      const amount = (uses.get(limit) ?? 0) + 1;
      uses.set(limit, amount);
      if (amount > spare && isEvicted(pod)) awaited.push(pod);
    }
  };
  for (const budget of view.list('PodDisruptionBudget')) {
    const { pods, allowed, expected } = standingIn(view, budget);
    // Hosts go one at a time anyway.
    if (pods.some(isGuardObject)) continue;
    // A DaemonSet's pod is not evicted but stops with its Node. A budget that cannot count such pods wants nothing of them.
    limitTo(
      allowed,
      pods.filter((pod) => isReady(pod) && (expected > 0 || isEvicted(pod))),
    );
  }
  for (const { service } of allProtected(view, settings)) {
    const backends = readyBackends(narrowedTo(view, service), service);
    limitTo(backends.length - 1, backends);
  }
  for (const pods of takingTurns(view)) limitTo(1, pods);

  // A wave must leave a Node for such a replacement. It always does where more would take one than a wave can hold.
  for (const [places, pods] of groupBy(awaited, (pod) => placesFor(view, pod, most + 1))) {
    if (places.length === 0 || places.length > most) continue;
    const limit = { spare: places.length - 1 };
    for (const { spec } of pods) byName.get(spec.nodeName ?? '')?.set(limit, 0);
    for (const { metadata } of places) byName.get(metadata.name)?.set(limit, 1);
  }
  return [...byName].map(([name, uses]) => ({ name, uses }));
}
