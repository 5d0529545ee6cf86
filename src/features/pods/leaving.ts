import type { Runtime } from '../../engine/feature.ts';

/** Whether the guard's own namespace is being deleted, which leaves it moments in which to let everything go. */
export function isLeaving({ cluster, namespace }: Runtime): boolean {
  return cluster.view.get('Namespace', '', namespace)?.metadata.deletionTimestamp !== undefined;
}
