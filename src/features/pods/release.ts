import { listOf } from '../../base/text.ts';
import type { Release } from '../../engine/feature.ts';
import { list } from '../../kube/api/list.ts';
import { MANAGED } from '../../kube/marks.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import { type Reader, readInto } from '../../kube/read.ts';
import { Store } from '../../kube/store.ts';
import { replicaSetOf } from './backends.ts';
import { gateDue, holdOf, isDetached } from './holds.ts';
import { deletePod, putBack, turnGate, unmark } from './writes.ts';

const PASSES = 20;

/** Puts back every held pod, sets every gate, and takes the guard's label off. A write that loses a race is redone. */
export const releasePods: Release = async (sources) => {
  const released = new Set<string>();
  for (let pass = 0; ; pass++) {
    const { objects } = await list(sources.client, { kind: 'Pod', labelSelector: MANAGED });
    const pods = (objects as Pod[]).filter(isLive);
    if (pods.length === 0) return [...released];
    if (pass === PASSES) throw new Error(`could not release ${listOf(pods.map(nameOf))}: they keep changing`);
    for (const pod of pods) {
      const done = await release(sources, pod);
      if (done) released.add(`${nameOf(pod)}: ${done}`);
    }
  }
};

/** One step of it: the label goes last, since it is how the pod is found again. */
async function release(writer: Reader, pod: Pod): Promise<string | undefined> {
  if (holdOf(pod)) {
    if (await lostItsOwner(writer, pod))
      return (await deletePod(writer, pod)) ? 'deleted, as its ReplicaSet is' : undefined;
    return (await putBack(writer, pod)) && 'put back';
  }
  if (gateDue(pod)) return (await turnGate(writer, pod)) && 'readiness gate set';
  await unmark(writer, pod);
  return undefined;
}

async function lostItsOwner(reader: Reader, pod: Pod): Promise<boolean> {
  if (!isDetached(holdOf(pod))) return false;
  const view = new Store();
  return (
    (await readInto(view, reader, [{ kind: 'ReplicaSet', namespace: pod.metadata.namespace }])) &&
    !replicaSetOf(view, pod)
  );
}
