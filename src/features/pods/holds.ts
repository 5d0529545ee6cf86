import * as z from 'zod';
import { MANAGED } from '../../kube/marks.ts';
import { jsonAnnotation, type StringMap } from '../../kube/objects/fields.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';

/** The annotations that hold a Hold and an Asked, as JSON. */
export const HOLD = 'kube-interlock.dev/hold';
export const ASKED = 'kube-interlock.dev/asked';

const time = z.codec(z.iso.datetime(), z.number(), { decode: Date.parse, encode: (ms) => new Date(ms).toISOString() });

const holdSchema = z.object({
  version: z.literal(1),
  /** A copy of the pod, such as one restored from a backup, does not inherit its hold. */
  uid: z.string(),
  /** When its caller first asked for its eviction: `maxWait` counts from here. */
  since: time,
  /** When it last asked, and how soon after that it should be back. */
  requestedAt: time,
  lastsMs: z.number().optional(),
  caller: z.string().optional(),
  /** Only holds that an earlier release wrote say `gate`. */
  withdrawnBy: z.enum(['gate', 'label']).optional(),
  /** When it was first seen out of every endpoint: `settle` counts from here. */
  unroutedAt: time.optional(),
  removedLabels: z.record(z.string(), z.string()),
  /** The ReplicaSet that it belongs to, or did. */
  owner: z.object({ name: z.string(), uid: z.string().optional() }).optional(),
  /** Its Deployment stands in as its controller, so that its ReplicaSet does not count it. */
  detached: z.boolean().optional(),
  /** The eviction is part of a drain if its Node was cordoned. */
  eviction: z.object({ cordoned: z.boolean() }).optional(),
});

/** All that the guard remembers of a pod whose eviction it is delaying. */
export type Hold = z.output<typeof holdSchema>;

const askedSchema = z.object({
  version: z.literal(1),
  uid: z.string(),
  caller: z.string(),
  since: time,
  requestedAt: time,
  cordoned: z.boolean(),
});

/** What is left of a hold that lapsed, so that a slow caller does not start over each time. It holds nothing. */
export type Asked = z.output<typeof askedSchema>;

/** Judging a batch reads each pod's hold once for every other pod. */
const parsed = new WeakMap<Pod, Hold | undefined>();

export function holdOf(pod: Pod): Hold | undefined {
  if (!(HOLD in pod.metadata.annotations)) return undefined;
  if (!parsed.has(pod)) parsed.set(pod, jsonAnnotation(pod, HOLD, holdSchema));
  const hold = parsed.get(pod);
  return hold?.uid === pod.metadata.uid ? hold : undefined;
}

export function askedOf(pod: Pod): Asked | undefined {
  const asked = ASKED in pod.metadata.annotations ? jsonAnnotation(pod, ASKED, askedSchema) : undefined;
  return asked?.uid === pod.metadata.uid ? asked : undefined;
}

export function encodeAsked(asked: Asked): string {
  return JSON.stringify(z.encode(askedSchema, asked));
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

/** The pods that are withdrawn, detached or waiting for a replacement. */
export function heldPods(view: ClusterView): Pod[] {
  return view
    .list('Pod')
    .filter((pod) => MANAGED in pod.metadata.labels && !pod.metadata.deletionTimestamp && holdOf(pod));
}

/** Of two sightings of a pod, the later. Resource versions are etcd revisions, which only grow. */
export function newerOf(a: Pod | undefined, b: Pod | undefined): Pod | undefined {
  if (!a || !b) return a ?? b;
  return Number(a.metadata.resourceVersion) > Number(b.metadata.resourceVersion) ? a : b;
}
