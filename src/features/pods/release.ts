import { listOf } from '../../base/text.ts';
import type { Release } from '../../engine/feature.ts';
import { list, namespacesWith } from '../../kube/api/list.ts';
import { MANAGED } from '../../kube/marks.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import type { Query } from '../../kube/query.ts';
import type { Reader } from '../../kube/read.ts';
import { putBack, unmark } from './eviction/writes.ts';
import { ASKED, holdOf } from './holds.ts';
import { needsGateOpened, openGate } from './old-gate.ts';
import { NO_SLEEP } from './sleep/hooks.ts';

const PASSES = 20;

const LABELLED: Query = { kind: 'Pod', labelSelector: MANAGED };
const ANNOTATED: Query = {
  kind: 'Pod',
  keep: { id: 'annotated', test: ({ metadata: { annotations } }) => ASKED in annotations || NO_SLEEP in annotations },
};

/** Puts back every held pod, and takes the guard's marks off. A write that loses a race is redone. */
export const releasePods: Release = async (sources) => {
  const released = new Set<string>();
  await releaseAll(sources, LABELLED, released);
  // No selector finds an annotation, so the pods' metadata has to show where to look.
  for (const namespace of await namespacesWith(sources.client, ANNOTATED)) {
    await releaseAll(sources, { ...ANNOTATED, namespace }, released);
  }
  return [...released];
};

async function releaseAll(writer: Reader, query: Query, released: Set<string>): Promise<void> {
  for (let pass = 0; ; pass++) {
    const { objects } = await list(writer.client, query);
    const pods = (objects as Pod[]).filter(isLive);
    if (pods.length === 0) return;
    if (pass === PASSES) throw new Error(`could not release ${listOf(pods.map(nameOf))}: they keep changing`);
    for (const pod of pods) {
      const done = await releaseOneStep(writer, pod);
      if (done) released.add(`${nameOf(pod)}: ${done}`);
    }
  }
}

/** The label goes last, since it is how the pod is found again. Resolves with what is worth telling. */
async function releaseOneStep(writer: Reader, pod: Pod): Promise<string | undefined> {
  if (holdOf(pod)) {
    const written = await putBack(writer, pod);
    return written ? 'put back' : undefined;
  }
  if (needsGateOpened(pod)) {
    await openGate(writer, pod);
    return 'readiness gate set';
  }
  await unmark(writer, pod, [ASKED, NO_SLEEP]);
  return undefined;
}
