// What proves that two members hold different data. Lag is no proof.
import type { MemberHash, MemberStatus } from './evidence.ts';

/**
 * Whether `a` is at an older revision than its place in the log allows. An entry raises the revision by one at most,
 * but a status is not read atomically, so that bound is used only on readings that were confirmed.
 */
export function isMissingWrites(a: MemberStatus, b: MemberStatus, confirmed: boolean): boolean {
  if (!a.appliedIndex || !b.appliedIndex || a.clusterId !== b.clusterId) return false;
  const entriesBehind = Math.max(0, b.appliedIndex - a.appliedIndex);
  return (confirmed || entriesBehind === 0) && b.revision - a.revision > entriesBehind;
}

/** Whether any of these members would be missing writes, if further readings bore its status out. */
export function suggestMissingWrites(statuses: readonly MemberStatus[]): boolean {
  return statuses.some((a) => statuses.some((b) => isMissingWrites(a, b, true)));
}

/** Whether any two of these prove that their members hold different data. */
export function differInHash(hashes: readonly MemberHash[]): boolean {
  // A compaction changes the hash of a revision.
  return hashes.some((a) =>
    hashes.some((b) => a.hash !== b.hash && a.revision === b.revision && a.compactRevision === b.compactRevision),
  );
}
