import type { Context } from '../../engine/rule.ts';
import { controllerOf } from '../../kube/objects/fields.ts';
import type { ClusterView } from '../../kube/view.ts';
import { deploymentOf, generationOf, ownerOf, replicaSetOf } from './backends.ts';
import { retryAfter } from './findings.ts';
import type { Hold } from './holds.ts';
import { isOwner } from './parties.ts';
import { type Action, isEviction, type Removal } from './step.ts';

/** `kubectl drain` asks again 5 s after a review that may have lasted nearly 4 s. */
const HOLD_LASTS_MS = 10_000;

/** The hold that carries out a step. `lastRequestedAt` is from an earlier hold of the pod that lapsed, if any. */
export function holdFor(
  view: ClusterView,
  step: Action,
  removal: Removal,
  { now, settings }: Context,
  lastRequestedAt = now,
): Hold {
  const { pod } = step;
  const { uid, labels } = pod.metadata;
  // A caller that came back only after its hold had lapsed would otherwise start over every time.
  const absence = now - lastRequestedAt;
  const lastsMs = absence < settings.pods.putBackAfter ? Math.round(1.5 * absence) : undefined;
  const begun: Hold = {
    version: 1,
    uid,
    since: now,
    requestedAt: now,
    lastsMs,
    removedLabels: {},
    owner: ownerOf(pod),
  };
  const cordoned = view.get('Node', '', pod.spec.nodeName ?? '')?.spec.unschedulable === true;
  const hold = {
    ...renewed(step.hold ?? begun, removal, now),
    eviction: isEviction(removal) ? { cordoned } : undefined,
  };
  if (step.type !== 'withdraw') return { ...hold, detached: step.detach || hold.detached };

  const taken = step.how.by === 'label' ? step.how.labels : [];
  const byOwner = isOwner(removal.actor);
  const generation = byOwner ? generationOf(view, pod) : undefined;
  // A ReplicaSet that went on counting its pod would ask again at every change, and might pick another as well.
  const detach = (byOwner || taken.length > 0) && controllerOf(pod)?.kind === 'ReplicaSet' && !!deploymentOf(view, pod);
  return {
    ...hold,
    // A replacement that came late, while a budget kept the pod, still earns a whole withdrawal.
    since: now - hold.since < settings.pods.maxWait ? hold.since : now,
    withdrawnBy: step.how.by,
    removedLabels: { ...hold.removedLabels, ...Object.fromEntries(taken.map((key) => [key, labels[key] ?? ''])) },
    detached: detach || hold.detached,
    ownerAsked: generation === undefined ? undefined : { generation, replicas: replicaSetOf(view, pod)?.spec.replicas },
    // A StatefulSet waits for an unready pod to recover, and a pod without its label has left the collection.
    finish: byOwner || (taken.length > 0 && removal.by === 'delete-collection'),
  };
}

/** The hold after another request. A caller that is told to pause for longer than a drain does is given that long. */
export function renewed(hold: Hold, removal: Removal, now: number): Hold {
  const pauseMs = (retryAfter(removal, hold, now) ?? 0) * 1000;
  return { ...hold, requestedAt: now, lastsMs: Math.max(hold.lastsMs ?? 0, HOLD_LASTS_MS, pauseMs + 7000) };
}
