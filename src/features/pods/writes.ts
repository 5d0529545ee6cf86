// Every write to a pod. Each that rests on a decision names the version that it was made on,
// so a replica that is behind loses with a 409.
import type { KubeClient } from '../../kube/api/client.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { pathOf } from '../../kube/api/paths.ts';
import { parseObject } from '../../kube/kinds.ts';
import { MANAGED } from '../../kube/marks.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { encodeHold, GATE, gateDue, hasGate, HOLD, type Hold, holdOf } from './holds.ts';
import type { Reader } from '../../kube/read.ts';

const NUDGE = 'kube-interlock.dev/nudge';

type Edits = Record<string, string | null>;

/** Records the hold and takes its labels in one write, then turns the gate. Unset if the pod changed or went. */
export async function writeHold(writer: Reader, pod: Pod, hold: Hold, signal?: AbortSignal): Promise<Pod | undefined> {
  const labels: Edits = { [MANAGED]: 'true' };
  for (const key of Object.keys(hold.removedLabels)) labels[key] = null;
  const held = await patchMetadata(writer.client, pod, { labels, annotations: { [HOLD]: encodeHold(hold) } }, signal);
  return held && ((await turnGate(writer, held, signal)) ?? held);
}

/** Undoes a hold. A gated pod keeps its label, so that its gate is still set if the guard dies between the writes. */
export async function putBack(writer: Reader, pod: Pod, signal?: AbortSignal): Promise<Pod | undefined> {
  const labels: Edits = {
    ...holdOf(pod)?.removedLabels,
    ...pod.metadata.labels,
    ...(hasGate(pod) ? {} : { [MANAGED]: null }),
  };
  const free = await patchMetadata(writer.client, pod, { labels, annotations: { [HOLD]: null } }, signal);
  return free && ((await turnGate(writer, free, signal)) ?? free);
}

export function unmark({ client }: Reader, pod: Pod): Promise<Pod | undefined> {
  return patchMetadata(client, pod, { labels: { [MANAGED]: null } });
}

/** Makes the gate's condition agree with the hold. Unset if the pod changed or went. */
export async function turnGate({ client, now }: Reader, pod: Pod, signal?: AbortSignal): Promise<Pod | undefined> {
  const status = gateDue(pod);
  if (!status) return pod;
  const condition = {
    type: GATE,
    status,
    reason: status === 'True' ? 'InRotation' : 'Withdrawn',
    message: status === 'True' ? null : 'Its removal was asked for. It serves until its endpoints have dropped it.',
    lastTransitionTime: new Date(now()).toISOString(),
  };
  const patch = { metadata: versionOf(pod), status: { conditions: [condition] } };
  return written(client.patch(`${pathOf('Pod', pod)}/status`, 'strategic', patch, { signal }));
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

function patchMetadata(
  client: KubeClient,
  pod: Pod,
  edits: { labels?: Edits; annotations?: Edits },
  signal?: AbortSignal,
): Promise<Pod | undefined> {
  const metadata = { resourceVersion: pod.metadata.resourceVersion, ...edits };
  return written(client.patch(pathOf('Pod', pod), 'merge', { metadata }, { signal }));
}

function versionOf({ metadata }: Pod): { resourceVersion: string } {
  return { resourceVersion: metadata.resourceVersion };
}

async function written(request: Promise<unknown>): Promise<Pod | undefined> {
  const pod = await request.catch(ignoring(404, 409));
  return pod === undefined ? undefined : parseObject('Pod', pod);
}
