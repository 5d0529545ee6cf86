import { shellWord } from '../base/text.ts';
import { OVERRIDE_REASON, OVERRIDE_UNTIL } from '../kube/marks.ts';
import { type KubeObject, nameOf, ownsOverride } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import { clusterOf, controlPlaneOf } from '../topology/ownership.ts';
import type { Finding } from './rule.ts';

export interface Override {
  /** The object that carries it. */
  on: string;
  reason: string;
  until: string;
}

export const LONGEST_OVERRIDE_MS = 24 * 3_600_000;
/** The clock of whoever wrote it may be ahead of the API server's. */
const CLOCK_ERROR_MS = 60_000;
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;

/** The override that this object carries, if it is in force. A distant end is refused, so none is left on for good. */
export function overrideOn(object: KubeObject, now: number): Override | undefined {
  const reason = object.metadata.annotations[OVERRIDE_REASON]?.trim();
  const until = object.metadata.annotations[OVERRIDE_UNTIL]?.trim();
  if (!reason || !until || !RFC_3339.test(until)) return undefined;
  const isInForce = Date.parse(until) > now && !isTooDistant(object, until, now);
  return isInForce ? { on: nameOf(object), reason, until } : undefined;
}

/**
 * Whether it ends more than a day after now, or after it was written. Judged by now alone, one that was set a week
 * ahead would switch itself on for its last day.
 */
function isTooDistant({ metadata }: KubeObject, until: string, now: number): boolean {
  const earliestStart = Date.parse(until) - LONGEST_OVERRIDE_MS;
  if (now < earliestStart) return true;
  const writes = (metadata.managedFields ?? []).filter(ownsOverride);
  return writes.some(({ time }) => Date.parse(time ?? '') + CLOCK_ERROR_MS < earliestStart);
}

/** What is wrong with the object's override annotations. An override that has run out is no fault. */
export function overrideFault(object: KubeObject, now: number): string | undefined {
  const { annotations } = object.metadata;
  const [reason, until] = [annotations[OVERRIDE_REASON]?.trim(), annotations[OVERRIDE_UNTIL]?.trim()];
  if (reason === undefined && until === undefined) return undefined;
  if (!reason || !until) return `${reason ? OVERRIDE_UNTIL : OVERRIDE_REASON} is not set`;
  if (!RFC_3339.test(until)) return `${OVERRIDE_UNTIL} is not an RFC 3339 time`;
  if (Date.parse(until) <= now || !isTooDistant(object, until, now)) return undefined;
  return `${OVERRIDE_UNTIL} was set more than 24 hours ahead`;
}

/** A saved cluster is judged at its own time, but whoever tries an override on it writes today's. */
export function overrideIn(view: ClusterView, object: KubeObject, now: number): Override | undefined {
  const override = overrideOn(object, now);
  if (override || !view.saved) return override;
  return overrideOn(object, Date.now());
}

/** The override that covers an object. A Machine is also covered by its KubeadmControlPlane's and its Cluster's. */
export function overrideCovering(view: ClusterView, object: KubeObject, now: number): Override | undefined {
  const owners = object.kind === 'Machine' ? [controlPlaneOf(view, object), clusterOf(view, object)] : [];
  for (const carrier of [object, ...owners]) {
    const override = carrier && overrideIn(view, carrier, now);
    if (override) return override;
  }
  return undefined;
}

/** The last line of a refusal. `target` is as `nameOf` writes it. */
export function overrideOffer(target: string): string {
  return `To go ahead anyway: kubectl interlock override ${shellWord(target)} --reason "…" --for 30m`;
}

/** An override's part in an audit record. */
export function evidenceOf({ reason, until, on }: Override): NonNullable<Finding['evidence']> {
  return { overrideReason: reason, overrideUntil: until, overrideOn: on };
}
