import { listOf } from '../../base/text.ts';
import type { Release } from '../../engine/feature.ts';
import { list } from '../../kube/api/list.ts';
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
  for (const query of [LABELLED, ANNOTATED]) {
    for (let pass = 0; ; pass++) {
      const { objects } = await list(sources.client, query);
      const pods = (objects as Pod[]).filter(isLive);
      if (pods.length === 0) break;
      if (pass === PASSES) throw new Error(`could not release ${listOf(pods.map(nameOf))}: they keep changing`);
      for (const pod of pods) {
        const done = await releaseOneStep(sources, pod);
        if (done) released.add(`${nameOf(pod)}: ${done}`);
      }
    }
  }
  return [...released];
};

/** The label goes last, since it is how the pod is found again. Resolves with what is worth telling. */
async function releaseOneStep(writer: Reader, pod: Pod): Promise<string | undefined> {
  if (holdOf(pod)) return (await putBack(writer, pod)) && 'put back';
  if (needsGateOpened(pod)) {
    await openGate(writer, pod);
    return 'readiness gate set';
  }
  await unmark(writer, pod, [ASKED, NO_SLEEP]);
  return undefined;
}
