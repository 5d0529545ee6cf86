// A caller's earlier requests, which outlive the hold that they began.
import type { Actor } from '../../../kube/change.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { isBeingDrained } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { type Asked, askedOf, type Hold } from '../holds.ts';

export const FORGOTTEN_AFTER_MS = 15 * 60_000;

/** What to remember of a hold that lapses. */
export function askedAfter({ uid, caller, since, requestedAt, eviction }: Hold): Asked | undefined {
  if (caller === undefined || !eviction) return undefined;
  return { version: 1, uid, caller, since, requestedAt, cordoned: eviction.cordoned };
}

/** An uncordon ends a drain, and a cordon begins another. */
export function isForgotten(view: ClusterView, pod: Pod, asked: Asked, now: number): boolean {
  return now - asked.requestedAt >= FORGOTTEN_AFTER_MS || asked.cordoned !== isBeingDrained(view, pod.spec.nodeName);
}

export function earlierRequestOf(view: ClusterView, pod: Pod, { username }: Actor, now: number): Asked | undefined {
  const asked = askedOf(pod);
  return asked?.caller === username && !isForgotten(view, pod, asked, now) ? asked : undefined;
}
