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
  const isNotedAsUnrouted = hold.unroutedAt !== undefined;
  if (!routed && !isNotedAsUnrouted) return { type: 'note-routing', unroutedAt: now };
  if (routed && isNotedAsUnrouted) return { type: 'note-routing', unroutedAt: undefined };
  return { type: 'stay' };
}

/**
 * The replacement that was started for a detached pod. Putting the pod back leaves its ReplicaSet one too many, and the
 * replacement should be the one to go, unless the old pod's Node is being drained.
 */
export function surplusOf(view: ClusterView, pod: Pod, hold: Hold): Pod | undefined {
  if (!isDetached(hold) || isBeingDrained(view, pod.spec.nodeName)) return undefined;
  const createdAt = ({ metadata }: Pod): number => Date.parse(metadata.creationTimestamp ?? '');
  const siblings = view
    .list('Pod', pod.metadata.namespace)
    .filter((other) => isLive(other) && controllerOf(other)?.uid === hold.owner?.uid);
  const [newest] = siblings.sort((a, b) => createdAt(b) - createdAt(a));
  if (!newest) return undefined;
  // A creation time is in whole seconds.
  const isYoungerThanHold = createdAt(newest) + 1000 > Math.min(hold.since, hold.requestedAt);
  return isYoungerThanHold ? newest : undefined;
}

/** How long a hold outlives the last request for the pod's eviction. */
function lifetimeOf({ withdrawnBy, lastsMs = 0 }: Hold, settings: Settings): number {
  const usualMs = withdrawnBy ? WITHDRAWN_LASTS_MS : SERVING_LASTS_MS;
  return Math.min(podSettingsIn(settings).putBackAfter, Math.max(lastsMs, usualMs));
}

function whyHoldIsWrong(view: ClusterView, pod: Pod, hold: Hold, settings: Settings): string | undefined {
  const { namespace } = pod.metadata;
  const services = servicesSelecting(view, pod, settings).map(({ service }) => service);
  if (services.length === 0) {
    const awaitsSurge = !hold.withdrawnBy && wantsSurge(view, pod);
    if (!awaitsSurge) return 'it is no longer protected';
  }
  if (isDetached(hold) && view.covers('ReplicaSet', namespace)) {
    const replicaSet = replicaSetOf(view, pod);
    if (!replicaSet) return 'its ReplicaSet was deleted, and the garbage collector has to take it';
    if (replicaSet.spec.replicas === 0) return 'its ReplicaSet was scaled to zero, and has to delete it';
  }
  if (hold.withdrawnBy) {
    const empty = services.find((service) => !siblingsOf(view, service, pod).some(isServingPod));
    if (empty) return `Service ${empty.metadata.name} has no other ready backend`;
  }
  if (!hold.eviction) return undefined;
  const budget = brokenBudget(view, pod);
  if (budget) return `PodDisruptionBudget ${budget.metadata.name} can no longer spare it`;
  const node = view.get('Node', '', pod.spec.nodeName ?? '');
  if (hold.eviction.cordoned && node && !isBeingDrained(view, node.metadata.name)) return 'its Node was uncordoned';
  return undefined;
}
