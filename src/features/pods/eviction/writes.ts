// The writes to a pod that an eviction calls for. Each that rests on a decision names the version that it was made on,
// so a replica that is behind loses with a 409, and the write resolves with no pod.
import { ignoring } from '../../../kube/api/errors.ts';
import { createEviction } from '../../../kube/api/evict.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { parseObject } from '../../../kube/kinds.ts';
import { MANAGED } from '../../../kube/marks.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import type { Pod, ReplicaSet } from '../../../kube/objects/workloads.ts';
import type { Reader } from '../../../kube/read.ts';
import { ASKED, type Asked, encodeAsked, encodeHold, HOLD, type Hold, holdOf, isDetached } from '../holds.ts';
import { hasGate } from '../old-gate.ts';

const NUDGE = 'kube-interlock.dev/nudge';

type Edits = Record<string, string | null>;

/**
 * Records the hold, takes its labels and detaches the pod from `replicaSet`, in one write. The Deployment becomes its
 * controller, so that a drain still accepts it and the garbage collector still finds it.
 */
export function writeHold(
  writer: Reader,
  pod: Pod,
  hold: Hold,
  signal?: AbortSignal,
  replicaSet?: ReplicaSet,
): Promise<Pod | undefined> {
  const labels: Edits = { [MANAGED]: 'true' };
  for (const key of Object.keys(hold.removedLabels)) labels[key] = null;
  const annotations = { [HOLD]: encodeHold(hold), [ASKED]: null };
  const detachesNow = hold.detached && !holdOf(pod)?.detached;
  const ownerReferences = detachesNow && replicaSet ? detachmentFrom(replicaSet) : undefined;
  return patchMetadata(writer, pod, { labels, annotations, ownerReferences }, signal);
}

function detachmentFrom(replicaSet: ReplicaSet): object[] | undefined {
  const deployment = controllerOf(replicaSet);
  return deployment ? [{ $patch: 'delete', uid: replicaSet.metadata.uid }, deployment] : undefined;
}

/** Undoes a hold. A pod with the old gate keeps the guard's label, by which it is found to have its gate opened. */
export function putBack(writer: Reader, pod: Pod, asked?: Asked, signal?: AbortSignal): Promise<Pod | undefined> {
  const labels: Edits = { ...holdOf(pod)?.removedLabels, ...pod.metadata.labels };
  if (!hasGate(pod)) labels[MANAGED] = null;
  const annotations = { [HOLD]: null, [ASKED]: asked ? encodeAsked(asked) : null };
  return patchMetadata(writer, pod, { labels, annotations, ownerReferences: reattachmentOf(pod) }, signal);
}

/**
 * Waiting for the ReplicaSet to adopt the pod would leave a moment in which a drain stops at a pod with no controller.
 * If the ReplicaSet has gone, the reference makes the garbage collector delete the pod.
 */
function reattachmentOf(pod: Pod): object[] | undefined {
  const hold = holdOf(pod);
  if (!isDetached(hold) || !hold?.owner?.uid) return undefined;
  const replicaSet = { apiVersion: 'apps/v1', kind: 'ReplicaSet', ...hold.owner, controller: true };
  const standIn = controllerOf(pod);
  if (!standIn) return [replicaSet];
  return standIn.kind === 'Deployment' ? [{ $patch: 'delete', uid: standIn.uid }, replicaSet] : undefined;
}

/** Its ReplicaSet deletes this one first. Between pods of about the same age it would go by their Nodes and UIDs. */
export async function markSurplus({ client }: Reader, pod: Pod, signal: AbortSignal): Promise<void> {
  const annotations = { 'controller.kubernetes.io/pod-deletion-cost': String(-(2 ** 31 - 1)) };
  await client.patch(pathOf('Pod', pod), 'merge', { metadata: { annotations } }, { signal }).catch(ignoring(403, 404));
}

export function forgetAsked(writer: Reader, pod: Pod, signal: AbortSignal): Promise<Pod | undefined> {
  return patchMetadata(writer, pod, { annotations: { [ASKED]: null } }, signal);
}

export function unmark(writer: Reader, pod: Pod, annotationKeys: readonly string[]): Promise<Pod | undefined> {
  const annotations = Object.fromEntries(annotationKeys.map((key) => [key, null]));
  return patchMetadata(writer, pod, { labels: { [MANAGED]: null }, annotations });
}

/** Rejects as the eviction itself would: it meets every other webhook and every budget. */
export function dryRunEviction({ client }: Reader, pod: Pod, signal: AbortSignal): Promise<void> {
  return createEviction(client, pod, { dryRun: true, signal });
}

/** Makes controllers look at the pod again, and leaves it as it was. */
export async function nudge({ client }: Reader, pod: Pod): Promise<void> {
  for (const value of ['true', null]) {
    await client
      .patch(pathOf('Pod', pod), 'merge', { metadata: { annotations: { [NUDGE]: value } } })
      .catch(ignoring(404));
  }
}

async function patchMetadata(
  { client }: Reader,
  pod: Pod,
  edits: { labels?: Edits; annotations?: Edits; ownerReferences?: object[] },
  signal?: AbortSignal,
): Promise<Pod | undefined> {
  const patch = { metadata: { resourceVersion: pod.metadata.resourceVersion, ...edits } };
  const written = await client.patch(pathOf('Pod', pod), 'strategic', patch, { signal }).catch(ignoring(404, 409));
  return written === undefined ? undefined : parseObject('Pod', written);
}
