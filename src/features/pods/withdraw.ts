import { causeOf } from '../../base/errors.ts';
import type { Actor, PodRemoval } from '../../kube/change.ts';
import { controllerOf, nameOf } from '../../kube/objects/fields.ts';
import type { Lease } from '../../kube/objects/hosts.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { ownerOf, replicaSetOf } from './backends.ts';
import { readPod } from './gatherer.ts';
import type { Hold } from './holds.ts';
import type { ProtectedService } from './protection.ts';
import { keysOf } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { peersInBudgetsLeft } from './budget.ts';
import { TEMPLATE_HASH } from './means.ts';
import { isOwner } from './parties.ts';
import { nextStep, type Step } from './step.ts';
import { serviceName } from './wording.ts';
import type { Runtime } from '../../engine/feature.ts';
import { reserve, unreserve } from '../../kube/reservation.ts';
import { report } from './report.ts';
import { nudge, writeHold } from './writes.ts';

export type Removal = PodRemoval & { actor: Actor };

/** Twice the longest review, so that only a dead replica's reservation ever expires. */
const RESERVED_SECONDS = 8;

/**
 * Takes a pod out of rotation. Its Services are reserved from reading their backends until the hold is written, so
 * that two pods are never withdrawn each on the strength of the other. Resolves with false if one is taken.
 */
export async function withdraw(
  runtime: Runtime,
  removal: Removal,
  services: readonly ProtectedService[],
  signal: AbortSignal,
): Promise<boolean> {
  const leases: Lease[] = [];
  try {
    for (const via of services) {
      const claim = {
        namespace: runtime.namespace,
        name: leaseName(via),
        holder: `${removal.name} ${runtime.identity}`,
        seconds: RESERVED_SECONDS,
      };
      const reservation = await reserve(runtime, claim, signal);
      if (!reservation.won) return false;
      leases.push(reservation.lease);
    }
    const view = runtime.cluster.view.fork();
    const pod = await readPod(view, runtime, removal, signal);
    if (!pod || (removal.pod && removal.pod.metadata.uid !== pod.metadata.uid)) return true;
    const step = nextStep(view, { ...removal, pod }, { now: runtime.now(), settings: runtime.config() });
    if (step.type !== 'withdraw') return true;
    const hold = withdrawnHold(view, step, removal, runtime);
    if (await writeHold(runtime, pod, hold, signal)) {
      const how =
        step.how.by === 'gate' ? 'turning off its readiness gate' : `removing its label ${step.how.labels.join(', ')}`;
      report(
        runtime,
        pod,
        hold,
        'withdraw',
        `withdrew ${removal.name} from Service ${serviceName(step.via)} by ${how}.`,
        removal.actor.username,
      );
      recountBudgets(runtime, peersInBudgetsLeft(view, pod, Object.keys(hold.removedLabels)));
    }
    return true;
  } finally {
    // One that cannot be given up expires.
    for (const lease of leases) unreserve(runtime, lease).catch(() => undefined);
  }
}

/** Starts the wait for a replacement and, if `detach`, makes the ReplicaSet start one. */
export async function awaitReplacement(
  runtime: Runtime,
  step: Step & { type: 'replace' },
  removal: Removal,
  signal: AbortSignal,
): Promise<void> {
  const { pod, detach } = step;
  const hold = without(
    { ...(step.hold ?? newHold(pod, runtime.now())), requestedAt: runtime.now() },
    pod,
    detach ? [TEMPLATE_HASH] : [],
  );
  if ((await writeHold(runtime, pod, hold, signal)) && detach) {
    const message = `detached ${removal.name} from ReplicaSet ${hold.owner?.name}, so that a replacement starts while it serves.`;
    report(runtime, pod, hold, 'detach', message, removal.actor.username);
  }
}

/**
 * The disruption controller counts again only when a pod that a budget still selects changes. After a scale-down no
 * replacement comes, and the budget would go on counting the pod that lost its label, even once that is gone.
 */
function recountBudgets(runtime: Runtime, peers: readonly Pod[]): void {
  for (const peer of peers) {
    nudge(runtime, peer).catch((error: unknown) =>
      runtime.log.warn(
        { object: nameOf(peer), cause: causeOf(error) },
        'could not have a disruption budget counted again',
      ),
    );
  }
}

function withdrawnHold(
  view: ClusterView,
  { pod, hold, how }: Step & { type: 'withdraw' },
  removal: Removal,
  runtime: Runtime,
): Hold {
  const now = runtime.now();
  // A replacement that came late, while a budget kept the pod, still earns a whole withdrawal.
  const since = hold && now - hold.since < runtime.config().pods.maxWait ? hold.since : now;
  const withdrawn = { ...(hold ?? newHold(pod, now)), since, requestedAt: now, withdrawnBy: how.by };
  if (how.by === 'gate') {
    // A StatefulSet's rolling update waits for an unready pod to recover, so it never asks again.
    return { ...withdrawn, finish: isOwner(removal.actor) && controllerOf(pod)?.kind === 'StatefulSet' };
  }
  // Without its label the pod is in neither its controller's count nor the collection, so neither asks again.
  const finish = isOwner(removal.actor) || removal.by === 'delete-collection';
  // A ReplicaSet that went on counting it would pick another pod to delete as well.
  const stillOwned = !keysOf(replicaSetOf(view, pod)?.spec.selector).some((key) => how.labels.includes(key));
  return without({ ...withdrawn, finish }, pod, finish && stillOwned ? [...how.labels, TEMPLATE_HASH] : how.labels);
}

function newHold(pod: Pod, now: number): Hold {
  return { version: 1, uid: pod.metadata.uid, since: now, requestedAt: now, removedLabels: {}, owner: ownerOf(pod) };
}

function without(hold: Hold, { metadata }: Pod, keys: readonly string[]): Hold {
  const taken = Object.entries(metadata.labels).filter(([key]) => keys.includes(key));
  return { ...hold, removedLabels: { ...hold.removedLabels, ...Object.fromEntries(taken) } };
}

function leaseName({ service: { metadata } }: ProtectedService): string {
  return `service.${metadata.namespace}.${metadata.name}`;
}
