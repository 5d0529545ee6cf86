// etcd reads its revision and then its applied index, with no lock. On a member that is catching up, the writes in
// between look like missing ones.
import { isMissingWrites } from './divergence.ts';
import type { MemberStatus } from './evidence.ts';

export const READINGS = 3;

/**
 * One status for each member's series of consecutive readings. The middle reading's index is paired with a later
 * revision for the suspect and an earlier one for the witness, so every race works in the suspect's favour. A member
 * whose discrepancy does not survive that loses its applied index, and is then compared only by its hash.
 */
export function confirmedStatuses(readings: readonly MemberStatus[][]): MemberStatus[] {
  const members = readings.flatMap(([first, middle, last]) =>
    first ? { status: middle ?? first, earlier: first.revision, later: last?.revision } : [],
  );
  type Member = (typeof members)[number];
  const isUnproven = (a: Member, b: Member): boolean =>
    isMissingWrites(a.status, b.status, true) &&
    (a.later === undefined ||
      b.later === undefined ||
      !isMissingWrites({ ...a.status, revision: a.later }, { ...b.status, revision: b.earlier }, true));
  const isProven = (a: Member, b: Member): boolean => isMissingWrites(a.status, b.status, true) && !isUnproven(a, b);
  const diverged = members.filter((a) => members.some((b) => isProven(a, b)));
  return members.map((a) =>
    !diverged.includes(a) && members.some((b) => isUnproven(a, b))
      ? { ...a.status, appliedIndex: undefined }
      : a.status,
  );
}
