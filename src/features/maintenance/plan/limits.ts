// What each Node takes with it when it goes down.
import type { Settings } from '../../../config/config.ts';
import { isReady } from '../../../kube/disruption.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { isOpen } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';
import { allProtected, narrowedTo, readyBackends } from '../../pods/index.ts';
import { standingIn } from '../drains/budgets.ts';
import { isEvicted } from '../drains/pods.ts';
import type { Candidate, Limit } from './waves.ts';

export function candidatesOf(view: ClusterView, nodes: readonly Node[], settings: Settings): Candidate[] {
  const byName = new Map(nodes.map(({ metadata }) => [metadata.name, new Map<Limit, number>()]));
  const needReplacements = new Set<string>();
  const limitTo = (spare: number, pods: readonly Pod[]): void => {
    const limit = { spare };
    for (const pod of pods) {
      const name = pod.spec.nodeName ?? '';
      const amount = (byName.get(name)?.get(limit) ?? 0) + 1;
      byName.get(name)?.set(limit, amount);
      if (amount > spare && isEvicted(pod) && byName.has(name)) needReplacements.add(name);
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

  // Such a drain ends only once a replacement runs, so its wave must leave a Node for one.
  const open = view.list('Node').filter((node) => isOpen(node) && node.spec.taints.length === 0);
  const places = { spare: open.length - 1 };
  for (const name of needReplacements) byName.get(name)?.set(places, 0);
  for (const { metadata } of needReplacements.size > 0 ? open : []) byName.get(metadata.name)?.set(places, 1);
  return [...byName].map(([name, uses]) => ({ name, uses }));
}
