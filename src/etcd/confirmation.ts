// etcd reads its revision and then its applied index, with no lock. On a member that is catching up, the writes in
// between look like missing ones.
import { isMissingWrites } from './divergence.ts';
import type { MemberStatus } from './evidence.ts';

export const READINGS = 3;

/** One member's consecutive readings. */
interface Series {
  /** The middle reading, or the only one. */
  status: MemberStatus;
  firstRevision: number;
  /** Unset if the series was cut short. */
  lastRevision: number | undefined;
}

/**
 * One status for each member's consecutive readings. A member that seems to be missing writes, where nothing proves
 * it, loses its applied index, and is then compared only by its hash.
 */
export function confirmedStatuses(readings: readonly MemberStatus[][]): MemberStatus[] {
  const members: Series[] = [];
  for (const [first, middle, last] of readings) {
    if (first) members.push({ status: middle ?? first, firstRevision: first.revision, lastRevision: last?.revision });
  }
  return members.map((suspect) => {
    const witnesses = members.filter(({ status }) => isMissingWrites(suspect.status, status, true));
    const isUnproven = witnesses.length > 0 && !witnesses.some((witness) => provesMissingWrites(suspect, witness));
    return isUnproven ? { ...suspect.status, appliedIndex: undefined } : suspect.status;
  });
}

/** Takes the suspect's last revision and the witness's first, so that every race works in the suspect's favour. */
function provesMissingWrites(suspect: Series, witness: Series): boolean {
  if (suspect.lastRevision === undefined || witness.lastRevision === undefined) return false;
  return isMissingWrites(
    { ...suspect.status, revision: suspect.lastRevision },
    { ...witness.status, revision: witness.firstRevision },
    true,
  );
}
