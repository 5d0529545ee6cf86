// Pods that an earlier release admitted have a readiness gate, and so do their backups. A gate cannot be taken out of a
// pod's spec, and keeps it unready unless its condition is True.
import type { Mutation } from '../../engine/feature.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { pathOf } from '../../kube/api/paths.ts';
import { isTrue } from '../../kube/objects/fields.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { Reader } from '../../kube/read.ts';
import { holdOf } from './holds.ts';

export const GATE = 'kube-interlock.dev/in-rotation';

function indexOfGate({ spec }: Pod): number {
  return spec.readinessGates.findIndex(({ conditionType }) => conditionType === GATE);
}

export function hasGate(pod: Pod): boolean {
  return indexOfGate(pod) >= 0;
}

/** Whether the gate keeps the pod unready, with no hold that calls for it. */
export function needsGateOpened(pod: Pod): boolean {
  return hasGate(pod) && !isTrue(pod.status.conditions, GATE) && holdOf(pod)?.withdrawnBy !== 'gate';
}

export async function openGate({ client, now }: Reader, pod: Pod, signal?: AbortSignal): Promise<void> {
  const lastTransitionTime = new Date(now()).toISOString();
  const condition = { type: GATE, status: 'True', reason: 'InRotation', message: null, lastTransitionTime };
  const patch = { metadata: { resourceVersion: pod.metadata.resourceVersion }, status: { conditions: [condition] } };
  await client.patch(`${pathOf('Pod', pod)}/status`, 'strategic', patch, { signal }).catch(ignoring(404, 409));
}

/** For a pod that is being created. */
export function gateRemovalFor(pod: Pod): Mutation | undefined {
  if (!hasGate(pod)) return undefined;
  return {
    rule: 'endpoint-withdrawal',
    patch: [{ op: 'remove', path: `/spec/readinessGates/${indexOfGate(pod)}` }],
    message: `took the readiness gate ${GATE} out of a new pod, which it would keep unready.`,
  };
}
