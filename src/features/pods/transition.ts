// What becomes of a hold between requests, as docs/concepts/pods.md describes.
import { formatDuration } from '../../base/duration.ts';
import type { Settings } from '../../config/config.ts';
import type { Context } from '../../engine/rule.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';
import { generationOf, hasOtherBackend, isRouted, replicaSetOf } from './backends.ts';
import { brokenBudget } from './budget.ts';
import { type Hold, isDetached } from './holds.ts';
import { servicesSelecting, wantsSurge } from './protection.ts';
import { settleOf } from './proxy.ts';

export type Transition =
  | { type: 'note-routing'; unroutedAt: number | undefined }
  | { type: 'put-back' | 'delete'; why: string; refused?: true };

export interface Circumstances extends Context {
  /** Whether the rule that made the hold is still enforced. */
  enforced: boolean;
  /** When this replica last let the pod's removal through. */
  admittedAt?: number;
}

/** Long enough for a removal that was admitted to reach the pod. */
const ADMITTED_MS = 3000;

export function nextTransition(
  view: ClusterView,
  pod: Pod,
  hold: Hold,
  context: Circumstances,
): Transition | undefined {
  const { now, settings, admittedAt = 0 } = context;
  const orphaned = isDetached(hold) && view.covers('ReplicaSet', pod.metadata.namespace, hold.owner?.name);
  const replicaSet = replicaSetOf(view, pod);
  // The garbage collector would have taken it, had the guard not detached it.
  const ownerGone = orphaned && !replicaSet;
  const unwanted = orphaned && replicaSet?.spec.replicas === 0;
  const finishing = hold.withdrawnBy !== undefined && (hold.finish === true || unwanted);

  const why = context.enforced ? whyWishIsGone(view, pod, hold, context) : 'its rule is no longer enforced';
  if (ownerGone && (why ?? !finishing)) return { type: 'delete', why: 'its ReplicaSet was deleted' };
  if (why) return { type: 'put-back', why };

  const services = servicesSelecting(view, pod, settings);
  const routed = services.some(({ service }) => isRouted(view, service, pod));
  const lastsMs = lifetimeOf(hold, settings);
  if (finishing) {
    if (!routed && now >= (hold.unroutedAt ?? Infinity) + settleOf(view, services, settings)) {
      return { type: 'delete', why: 'it has settled out of rotation, and its deletion will not be asked for again' };
    }
    if (now >= hold.since + settings.pods.maxWait) return { type: 'delete', why: 'it did not settle within maxWait' };
  } else if (unwanted) {
    return { type: 'put-back', why: 'its ReplicaSet was scaled to zero, and has to delete it' };
  } else if (admittedAt >= hold.since && now >= admittedAt + ADMITTED_MS) {
    return { type: 'put-back', why: 'its removal was admitted, but something else refused it', refused: true };
  } else if (now >= Math.max(hold.requestedAt, admittedAt) + lastsMs) {
    return { type: 'put-back', why: `nobody has asked to remove it for ${formatDuration(lastsMs)}` };
  }
  const noted = routed === (hold.unroutedAt === undefined);
  return hold.withdrawnBy && !noted ? { type: 'note-routing', unroutedAt: routed ? undefined : now } : undefined;
}

/** How long a hold outlives the last request for the pod's removal. Release 0.1.0 wrote no `lastsMs`, and renewed rarely. */
export function lifetimeOf({ lastsMs = Infinity }: Hold, { pods }: Settings): number {
  return Math.min(pods.putBackAfter, lastsMs);
}

function whyWishIsGone(view: ClusterView, pod: Pod, hold: Hold, { settings }: Context): string | undefined {
  const services = servicesSelecting(view, pod, settings).map(({ service }) => service);
  if (services.length === 0 && (hold.withdrawnBy ?? !wantsSurge(view, pod))) return 'it is no longer protected';
  const needed = hold.withdrawnBy && services.find((service) => !hasOtherBackend(view, service, pod));
  if (needed) return `Service ${needed.metadata.name} has no other ready backend`;
  if (hold.ownerAsked && (generationOf(view, pod) ?? 0) > hold.ownerAsked.generation) {
    // A rolling update scales a ReplicaSet down many times. Any other controller asks again if it still wants to.
    const replicas = replicaSetOf(view, pod)?.spec.replicas ?? Infinity;
    if (replicas > (hold.ownerAsked.replicas ?? 0)) return 'its controller may want it again';
  }
  const budget = hold.eviction && brokenBudget(view, pod);
  if (budget) return `PodDisruptionBudget ${budget.metadata.name} can no longer spare it`;
  const node = hold.eviction?.cordoned ? view.get('Node', '', pod.spec.nodeName ?? '') : undefined;
  return node && !node.spec.unschedulable ? 'its Node was uncordoned' : undefined;
}
