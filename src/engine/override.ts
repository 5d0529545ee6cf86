import type { Change } from '../kube/change.ts';
import { clusterOf, controlPlaneOf, subjectOf } from '../topology/ownership.ts';
import { OVERRIDE_REASON, OVERRIDE_UNTIL } from '../kube/marks.ts';
import { type KubeObject, nameOf } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';

export interface Override {
  /** The object that carries it. */
  on: string;
  reason: string;
  until: string;
}

export const LONGEST_OVERRIDE_MS = 24 * 3_600_000;
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;

/** The override that this object carries, if it is in force. A distant end is refused, so none is left on for good. */
export function overrideOn(object: KubeObject, now: number): Override | undefined {
  const reason = object.metadata.annotations[OVERRIDE_REASON]?.trim();
  const until = object.metadata.annotations[OVERRIDE_UNTIL]?.trim();
  if (!reason || !until || !RFC_3339.test(until)) return undefined;
  const left = Date.parse(until) - now;
  return left > 0 && left <= LONGEST_OVERRIDE_MS ? { on: nameOf(object), reason, until } : undefined;
}

/** The override that covers a Machine: its own, its KubeadmControlPlane's or its Cluster's. */
export function overrideOnMachine(view: ClusterView, machine: KubeObject, now: number): Override | undefined {
  const carriers = [machine, controlPlaneOf(view, machine), clusterOf(view, machine)];
  return carriers.map((carrier) => carrier && overrideOn(carrier, now)).find(Boolean);
}

export function overrideFor(view: ClusterView, change: Change, now: number): Override | undefined {
  const subject = subjectOf(view, change);
  if (!subject) return undefined;
  if (subject.kind === 'Machine') return overrideOnMachine(view, subject, now);
  // `kubectl replace` drops the annotations in the very write that they were set for.
  const before = change.type === 'write' ? change.before : undefined;
  return overrideOn(subject, now) ?? (before && overrideOn(before, now));
}
