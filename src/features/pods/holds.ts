import * as z from 'zod';
import { MANAGED } from '../../kube/marks.ts';
import { conditionOf, type StringMap } from '../../kube/objects/fields.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';

/** The readiness gate: `True` unless the pod is withdrawn. */
export const GATE = 'kube-interlock.dev/in-rotation';
/** The annotation that holds a Hold, as JSON. */
export const HOLD = 'kube-interlock.dev/hold';

const time = z.codec(z.iso.datetime(), z.number(), { decode: Date.parse, encode: (ms) => new Date(ms).toISOString() });

const holdSchema = z.object({
  version: z.literal(1),
  /** A copy of the pod, such as one restored from a backup, does not inherit its hold. */
  uid: z.string(),
  /** When its removal was first delayed: `maxWait` counts from here. */
  since: time,
  /** Roughly when its removal was last asked for: `putBackAfter` counts from here. */
  requestedAt: time,
  withdrawnBy: z.enum(['gate', 'label']).optional(),
  /** When it was first seen out of every endpoint: `settle` counts from here. */
  unroutedAt: time.optional(),
  removedLabels: z.record(z.string(), z.string()),
  /** The ReplicaSet that it belonged to, which drops its reference once a label is gone. */
  owner: z.object({ name: z.string(), uid: z.string().optional() }).optional(),
  /** Nobody will ask again, so the guard deletes the pod once it has settled. */
  finish: z.boolean().optional(),
});

/** All that the guard remembers of a pod whose removal it is delaying. */
export type Hold = z.output<typeof holdSchema>;

export function holdOf({ metadata }: Pod): Hold | undefined {
  const text = metadata.annotations[HOLD];
  if (text === undefined) return undefined;
  try {
    const hold = holdSchema.parse(JSON.parse(text));
    return hold.uid === metadata.uid ? hold : undefined;
  } catch {
    return undefined;
  }
}

export function encodeHold(hold: Hold): string {
  return JSON.stringify(z.encode(holdSchema, hold));
}

/** Its labels as they were before the guard took any. */
export function ownLabels(pod: Pod): StringMap {
  const removed = holdOf(pod)?.removedLabels;
  return removed ? { ...removed, ...pod.metadata.labels } : pod.metadata.labels;
}

export function hasGate({ spec }: Pod): boolean {
  return spec.readinessGates.some(({ conditionType }) => conditionType === GATE);
}

/** What the gate's condition has to become, if it is not that already. */
export function gateDue(pod: Pod): 'True' | 'False' | undefined {
  if (!hasGate(pod)) return undefined;
  const wanted = holdOf(pod)?.withdrawnBy === 'gate' ? 'False' : 'True';
  return conditionOf(pod.status.conditions, GATE)?.status === wanted ? undefined : wanted;
}

/** The pods that are withdrawn, detached or waiting for a replacement. */
export function heldPods(view: ClusterView): Pod[] {
  return view
    .list('Pod')
    .filter((pod) => MANAGED in pod.metadata.labels && !pod.metadata.deletionTimestamp && holdOf(pod));
}
