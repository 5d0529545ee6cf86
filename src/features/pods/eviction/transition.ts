// The eviction state machine, second half: what becomes of a hold between requests.
import { formatDuration } from '../../../base/duration.ts';
import type { Settings } from '../../../config/config.ts';
import type { Context } from '../../../engine/rule.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { isBeingDrained } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isRouted, isServingPod, siblingsOf } from '../backends.ts';
import { type Asked, type Hold, isDetached } from '../holds.ts';
import { replicaSetOf } from '../owners.ts';
import { servicesSelecting, wantsSurge } from '../protection.ts';
import { podSettingsIn } from '../settings.ts';
import { askedAfter } from './asked.ts';
import { brokenBudget } from './budget.ts';

export type Transition =
  | { type: 'stay' }
  | { type: 'note-routing'; unroutedAt: number | undefined }
  /** `asked` is set if the caller may yet come back. */
  | { type: 'put-back'; why: string; asked?: Asked };

/** `kubectl drain` asks again 5 s after a review that may have lasted nearly 4 s. */
const WITHDRAWN_LASTS_MS = 10_000;
/** A pod that still serves can wait for Cluster API too, which asks every 20 s. */
const SERVING_LASTS_MS = 25_000;

export function nextTransition(view: ClusterView, pod: Pod, hold: Hold, context: Context): Transition {
  const { now, settings } = context;
  const why = whyHoldIsWrong(view, pod, hold, settings);
  if (why) return { type: 'put-back', why };
  const lastsMs = lifetimeOf(hold, settings);
  if (now >= hold.requestedAt + lastsMs) {
    const silence = `nobody has asked to remove it for ${formatDuration(lastsMs)}`;
    return { type: 'put-back', why: silence, asked: askedAfter(hold) };
  }
  if (!hold.withdrawnBy) return { type: 'stay' };
  const routed = servicesSelecting(view, pod, settings).some(({ service }) => isRouted(view, service, pod));
  const noted = routed === (hold.unroutedAt === undefined);
  return noted ? { type: 'stay' } : { type: 'note-routing', unroutedAt: routed ? undefined : now };
}

/**
 * The pod that was started for a detached one, unless a drain is waiting for the move. Putting the old one back leaves
 * one too many, and a request that came to nothing must not cost a pod that was there before.
 */
export function surplusOf(view: ClusterView, pod: Pod, hold: Hold): Pod | undefined {
  if (!isDetached(hold) || isBeingDrained(view, pod.spec.nodeName)) return undefined;
  const createdAt = ({ metadata }: Pod): number => Date.parse(metadata.creationTimestamp ?? '');
  const siblings = view
    .list('Pod', pod.metadata.namespace)
    .filter((other) => isLive(other) && controllerOf(other)?.uid === hold.owner?.uid);
  const [newest] = siblings.sort((a, b) => createdAt(b) - createdAt(a));
  // A creation time is in whole seconds.
  return newest && createdAt(newest) + 1000 > Math.min(hold.since, hold.requestedAt) ? newest : undefined;
}

/** How long a hold outlives the last request for the pod's eviction. */
function lifetimeOf({ withdrawnBy, lastsMs = 0 }: Hold, settings: Settings): number {
  return Math.min(
    podSettingsIn(settings).putBackAfter,
    Math.max(lastsMs, withdrawnBy ? WITHDRAWN_LASTS_MS : SERVING_LASTS_MS),
  );
}

function whyHoldIsWrong(view: ClusterView, pod: Pod, hold: Hold, settings: Settings): string | undefined {
  const { namespace } = pod.metadata;
  const services = servicesSelecting(view, pod, settings).map(({ service }) => service);
  if (services.length === 0 && (hold.withdrawnBy || !wantsSurge(view, pod))) return 'it is no longer protected';
  if (isDetached(hold) && view.covers('ReplicaSet', namespace)) {
    const replicaSet = replicaSetOf(view, pod);
    if (!replicaSet) return 'its ReplicaSet was deleted, and the garbage collector has to take it';
    if (replicaSet.spec.replicas === 0) return 'its ReplicaSet was scaled to zero, and has to delete it';
  }
  const needy = hold.withdrawnBy && services.find((service) => !siblingsOf(view, service, pod).some(isServingPod));
  if (needy) return `Service ${needy.metadata.name} has no other ready backend`;
  const budget = hold.eviction && brokenBudget(view, pod);
  if (budget) return `PodDisruptionBudget ${budget.metadata.name} can no longer spare it`;
  const node = view.get('Node', '', pod.spec.nodeName ?? '');
  const uncordoned = hold.eviction?.cordoned && node && !isBeingDrained(view, node.metadata.name);
  return uncordoned ? 'its Node was uncordoned' : undefined;
}
