import { formatDuration } from '../../base/duration.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { isRouted, replicaSetOf } from './backends.ts';
import type { Hold } from './holds.ts';
import { servicesSelecting } from './protection.ts';
import type { ClusterView } from '../../kube/view.ts';
import type { Context } from '../../engine/rule.ts';
import { settleOf } from './proxy.ts';

/** What a hold needs between requests. */
export type Upkeep =
  { type: 'note-routing'; unroutedAt: number | undefined } | { type: 'put-back' | 'delete'; why: string };

/** Long enough for a removal that was just admitted to reach the pod. */
const ADMITTED_MS = 2000;

/** `enforced` is whether the rule that made this hold is still enforced. */
export function upkeepOf(
  view: ClusterView,
  pod: Pod,
  hold: Hold,
  enforced: boolean,
  { now, settings }: Context,
): Upkeep | undefined {
  const { maxWait, putBackAfter } = settings.pods;
  const services = servicesSelecting(view, pod);
  const routed = services.some(({ service }) => isRouted(view, service, pod));
  const settled =
    !routed && hold.unroutedAt !== undefined && now >= hold.unroutedAt + settleOf(view, services, settings);
  const orphaned = Object.keys(hold.removedLabels).length > 0 && view.covers('ReplicaSet', pod.metadata.namespace);
  const replicaSet = replicaSetOf(view, pod);

  // The garbage collector would have taken it, had the guard not orphaned it.
  if (orphaned && !replicaSet) return { type: 'delete', why: 'its ReplicaSet was deleted' };
  if (!enforced) return { type: 'put-back', why: 'its rule is no longer enforced' };
  const unwanted = orphaned && replicaSet?.spec.replicas === 0;
  if (hold.withdrawnBy && (hold.finish || unwanted)) {
    if (settled)
      return { type: 'delete', why: 'it has settled out of rotation, and its deletion will not be asked for again' };
    if (now >= hold.since + maxWait) return { type: 'delete', why: 'it did not leave its endpoints within maxWait' };
  } else if (unwanted) {
    return { type: 'put-back', why: 'its ReplicaSet was scaled to zero, and has to delete it' };
  } else if (now >= hold.requestedAt + putBackAfter) {
    return { type: 'put-back', why: `nobody has asked to remove it for ${formatDuration(putBackAfter)}` };
  } else if (hold.withdrawnBy && hold.requestedAt >= hold.since + maxWait && now >= hold.requestedAt + ADMITTED_MS) {
    return { type: 'put-back', why: 'its removal was admitted, but something else refused it' };
  }
  if (hold.withdrawnBy && routed === (hold.unroutedAt !== undefined)) {
    return { type: 'note-routing', unroutedAt: routed ? undefined : now };
  }
  return undefined;
}
