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
  /** When its removal was last asked for, and how soon after that its caller should be back. */
  requestedAt: time,
  lastsMs: z.number().optional(),
  withdrawnBy: z.enum(['gate', 'label']).optional(),
  /** When it was first seen out of every endpoint: `settle` counts from here. */
  unroutedAt: time.optional(),
  removedLabels: z.record(z.string(), z.string()),
  /** The ReplicaSet that it belongs to, or did. */
  owner: z.object({ name: z.string(), uid: z.string().optional() }).optional(),
  /** Its Deployment stands in as its controller, so that its ReplicaSet does not count it. */
  detached: z.boolean().optional(),
  /** It is held for an eviction, which is part of a drain if its Node was cordoned. */
  eviction: z.object({ cordoned: z.boolean() }).optional(),
  /** Its own controller asked, with its spec at this generation. */
  ownerAsked: z.object({ generation: z.number(), replicas: z.number().optional() }).optional(),
  /** Nobody will ask again, so the guard deletes the pod once it has settled. */
  finish: z.boolean().optional(),
});

/** All that the guard remembers of a pod whose removal it is delaying. */
export type Hold = z.output<typeof holdSchema>;

/** Judging a batch reads each pod's hold once for every other pod. */
const parsed = new WeakMap<Pod, Hold | undefined>();

export function holdOf(pod: Pod): Hold | undefined {
  const text = pod.metadata.annotations[HOLD];
  if (text === undefined) return undefined;
  if (!parsed.has(pod)) parsed.set(pod, decodeHold(text));
  const hold = parsed.get(pod);
  return hold?.uid === pod.metadata.uid ? hold : undefined;
}

function decodeHold(text: string): Hold | undefined {
  try {
    return holdSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function encodeHold(hold: Hold): string {
  return JSON.stringify(z.encode(holdSchema, hold));
}

/** Whether its ReplicaSet has let it go. Losing a label does that too. */
export function isDetached(hold: Hold | undefined): boolean {
  return hold !== undefined && (hold.detached === true || Object.keys(hold.removedLabels).length > 0);
}

/** The rule on whose behalf a pod is held. */
export function ruleOf(hold: Hold): string {
  return hold.withdrawnBy ? 'endpoint-withdrawal' : 'last-backend';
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

/** Of two sightings of a pod, the later. Resource versions are etcd revisions, which only grow. */
export function newerOf(a: Pod | undefined, b: Pod | undefined): Pod | undefined {
  return !b || (a && Number(a.metadata.resourceVersion) > Number(b.metadata.resourceVersion)) ? a : b;
}
