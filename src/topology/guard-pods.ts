// kubectl drains a host whose cordon was refused, finds only static and DaemonSet pods there, and exits 0. So each
// host carries a pod of the guard's, and evicting that pod is judged as the host's removal.
import type { Change } from '../kube/change.ts';
import { GUARD_NAME, nameAfter } from '../kube/marks.ts';
import type { Node } from '../kube/objects/hosts.ts';
import type { ClusterView } from '../kube/view.ts';
import { homeIn } from './home.ts';
import { controlPlaneIn } from './locate.ts';

export const GUARD_POD_PREFIX = `${GUARD_NAME}-guard-`;

/** In the guard's own namespace, so that nobody else can make a pod whose eviction cordons a host. */
export function guardPodOf(view: ClusterView, { metadata }: Node): { namespace: string; name: string } {
  return { namespace: homeIn(view), name: nameAfter(GUARD_POD_PREFIX, metadata.name) };
}

/** By its name alone. */
export function mayEvictGuardPod(change: Change | undefined): boolean {
  return change?.type === 'remove-pod' && change.by === 'eviction' && change.name.startsWith(GUARD_POD_PREFIX);
}

/** The eviction of a guard pod as the drain of its host. Any other change stays as it is. */
export function asJudged(view: ClusterView, change: Change): Change {
  if (change.type !== 'remove-pod' || !mayEvictGuardPod(change) || change.namespace !== homeIn(view)) return change;
  const node = hostNodes(view).find((one) => guardPodOf(view, one).name === change.name);
  return node ? { type: 'remove-host', step: 'drain', node, actor: change.actor } : change;
}

export function hostNodes(view: ClusterView): Node[] {
  return controlPlaneIn(view).hosts.flatMap(({ node }) => node ?? []);
}
