// Every write to a pod. Each that rests on a decision names the version that it was made on,
// so a replica that is behind loses with a 409.
import { ignoring } from '../../kube/api/errors.ts';
import { pathOf, pathTo } from '../../kube/api/paths.ts';
import { parseObject } from '../../kube/kinds.ts';
import { MANAGED } from '../../kube/marks.ts';
import { controllerOf } from '../../kube/objects/fields.ts';
import type { Pod, ReplicaSet } from '../../kube/objects/workloads.ts';
import type { Reader } from '../../kube/read.ts';
import { encodeHold, GATE, gateDue, hasGate, HOLD, type Hold, holdOf } from './holds.ts';

const NUDGE = 'kube-interlock.dev/nudge';
const DRY_RUN = { dryRun: 'All' };

type Edits = Record<string, string | null>;

/**
 * Records the hold, takes its labels and detaches the pod from `replicaSet`, in one write. The Deployment becomes its
 * controller, so that a drain still accepts it and the garbage collector still finds it. Unset if it changed or went.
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
  const deployment = hold.detached && !holdOf(pod)?.detached && replicaSet && controllerOf(replicaSet);
  const ownerReferences = deployment ? [{ $patch: 'delete', uid: replicaSet.metadata.uid }, deployment] : undefined;
  return patchMetadata(writer, pod, { labels, annotations: { [HOLD]: encodeHold(hold) }, ownerReferences }, signal);
}

/** Undoes a hold. A gated pod keeps its label, so that its gate is still set if the guard dies between the writes. */
export async function putBack(writer: Reader, pod: Pod, signal?: AbortSignal): Promise<Pod | undefined> {
  const { removedLabels, detached, owner } = holdOf(pod) ?? {};
  const labels: Edits = { ...removedLabels, ...pod.metadata.labels, ...(hasGate(pod) ? {} : { [MANAGED]: null }) };
  const standIn = controllerOf(pod);
  // Waiting for the ReplicaSet to adopt it would leave a moment in which a drain stops at a pod with no controller.
  const replicaSet = { apiVersion: 'apps/v1', kind: 'ReplicaSet', ...owner, controller: true };
  const ownerReferences =
    detached && standIn?.kind === 'Deployment' ? [{ $patch: 'delete', uid: standIn.uid }, replicaSet] : undefined;
  const free = await patchMetadata(writer, pod, { labels, annotations: { [HOLD]: null }, ownerReferences }, signal);
  return free && ((await turnGate(writer, free, signal)) ?? free);
}

export function unmark(writer: Reader, pod: Pod): Promise<Pod | undefined> {
  return patchMetadata(writer, pod, { labels: { [MANAGED]: null } });
}

/** Makes the gate's condition agree with the hold. Unset if the pod changed or went. */
export async function turnGate({ client, now }: Reader, pod: Pod, signal?: AbortSignal): Promise<Pod | undefined> {
  const status = gateDue(pod);
  if (!status) return pod;
  const patch = { metadata: versionOf(pod), ...gatePatch(status, now()) };
  return written(client.patch(`${pathOf('Pod', pod)}/status`, 'strategic', patch, { signal }));
}

/** Rejects as setting this pod's gate would. */
export async function dryRunGate({ client, now }: Reader, namespace: string, name: string): Promise<void> {
  const path = `${pathTo('Pod', namespace, name)}/status`;
  await client.patch(path, 'strategic', gatePatch('True', now()), { query: DRY_RUN, timeoutMs: 2000 });
}

/** Rejects as the removal itself would: it meets every other webhook and, if an eviction, every budget. */
export async function dryRunRemoval({ client }: Reader, pod: Pod, evict: boolean, signal: AbortSignal): Promise<void> {
  const { namespace, name, uid } = pod.metadata;
  // A DELETE that has a body ignores the options in its query.
  const deleteOptions = { dryRun: ['All'], preconditions: { uid } };
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
  await (evict
    ? client.create(`${pathOf('Pod', pod)}/eviction`, eviction, { query: DRY_RUN, signal })
    : client.delete(pathOf('Pod', pod), deleteOptions, { query: DRY_RUN, signal }));
}

/** Makes controllers look at the pod again, and leaves it as it was. */
export async function nudge({ client }: Reader, pod: Pod): Promise<void> {
  for (const value of ['true', null]) {
    await client
      .patch(pathOf('Pod', pod), 'merge', { metadata: { annotations: { [NUDGE]: value } } })
      .catch(ignoring(404));
  }
}

/** Resolves with whether this call deleted it. */
export async function deletePod({ client }: Reader, pod: Pod, signal?: AbortSignal): Promise<boolean> {
  const deleted = await client
    .delete(pathOf('Pod', pod), { preconditions: versionOf(pod) }, { signal })
    .catch(ignoring(404, 409));
  return deleted !== undefined;
}

function gatePatch(status: 'True' | 'False', now: number): object {
  const condition = {
    type: GATE,
    status,
    reason: status === 'True' ? 'InRotation' : 'Withdrawn',
    message: status === 'True' ? null : 'Its removal was asked for. It serves until its endpoints have dropped it.',
    lastTransitionTime: new Date(now).toISOString(),
  };
  return { status: { conditions: [condition] } };
}

function patchMetadata(
  { client }: Reader,
  pod: Pod,
  edits: { labels?: Edits; annotations?: Edits; ownerReferences?: object[] },
  signal?: AbortSignal,
): Promise<Pod | undefined> {
  return written(
    client.patch(pathOf('Pod', pod), 'strategic', { metadata: { ...versionOf(pod), ...edits } }, { signal }),
  );
}

function versionOf({ metadata }: Pod): { resourceVersion: string } {
  return { resourceVersion: metadata.resourceVersion };
}

async function written(request: Promise<unknown>): Promise<Pod | undefined> {
  const pod = await request.catch(ignoring(404, 409));
  return pod === undefined ? undefined : parseObject('Pod', pod);
}
