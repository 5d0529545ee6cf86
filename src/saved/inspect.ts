// What an object shows before it is parsed and trimmed.
import type { Kind } from '../kube/kinds.ts';
import { isRecord } from './document.ts';

type Raw = Record<string, unknown>;

/** A program that saves what client-go gave it writes no kind. */
export function kindByShape(object: Raw): Kind | undefined {
  const [spec, status] = [partOf(object.spec), partOf(object.status)];
  if (!isRecord(object.metadata)) return undefined;
  if ('nodeInfo' in status) return 'Node';
  if (Array.isArray(spec.containers)) return 'Pod';
  return 'disruptionsAllowed' in status ? 'PodDisruptionBudget' : undefined;
}

/** The last moment that it speaks of as past, or 0. */
export function latestTimeIn(object: Raw): number {
  const metadata = partOf(object.metadata);
  const { conditions } = partOf(object.status);
  const changes = (Array.isArray(conditions) ? conditions : [])
    .map(partOf)
    .flatMap(({ lastHeartbeatTime, lastTransitionTime }) => [lastHeartbeatTime, lastTransitionTime]);
  // A pod's deletionTimestamp is the end of its grace period, which may be yet to come.
  const deleted = timeOf(metadata.deletionTimestamp) - 1000 * Number(metadata.deletionGracePeriodSeconds);
  return Math.max(deleted || 0, ...[metadata.creationTimestamp, partOf(object.spec).renewTime, ...changes].map(timeOf));
}

function partOf(value: unknown): Raw {
  return isRecord(value) ? value : {};
}

function timeOf(value: unknown): number {
  return (typeof value === 'string' && Date.parse(value)) || 0;
}
