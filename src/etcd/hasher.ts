// To hash a revision, a member reads its whole database under a lock that its writes need.
import { isBelow } from '../base/versions.ts';
import type { Clock } from '../base/waiting.ts';
import type { EtcdConnection } from './connection.ts';
import { differInHash, suggestMissingWrites } from './divergence.ts';
import type { MemberHash, MemberStatus } from './evidence.ts';

export interface Hashable {
  connection: Pick<EtcdConnection, 'hash' | 'value'>;
  status: MemberStatus;
}

/** The first release that keeps the hashes of its last ten compactions. */
const STORES_HASHES_FROM = '3.5.5';
/** The API servers note here the revision that they last compacted to. */
const COMPACTED_KEY = 'compact_rev_key';

const SHORTEST_REST_MS = 30_000;
const LONGEST_REST_MS = 3_600_000;
/** The rest after a round of scans, as a multiple of its length. A repair should not go unnoticed for as long. */
const REST = { whileAlike: 500, whileDifferent: 50 };

/** Gets comparable hashes from the members of etcd clusters, at the least cost to their writes. */
export class Hasher {
  readonly #scans = new Map<string, { due: number; hashes: MemberHash[] }>();

  constructor(private readonly now: Clock) {}

  /** Never rejects. Once `signal` aborts, no further member is asked. */
  async hashesOf(cluster: string, members: readonly Hashable[], signal: AbortSignal): Promise<MemberHash[]> {
    if (members.length < 2) return [];
    const statuses = members.map(({ status }) => status);
    const lastScan = this.#scans.get(cluster);
    const isPresent = ({ memberId }: MemberHash): boolean => statuses.some((status) => status.memberId === memberId);
    const scanned = lastScan?.hashes.filter(isPresent) ?? [];

    // A stored hash is minutes old, so it cannot clear a suspicion. Nor can it prove one: some releases store a wrong
    // hash after a compaction that was interrupted.
    const isSuspect = differInHash(scanned) || suggestMissingWrites(statuses);
    if (!isSuspect) {
      const stored = await storedHashes(members, signal).catch(() => undefined);
      if (stored?.every(({ hash }) => hash === stored[0]?.hash)) return stored;
    }

    const isResting = lastScan !== undefined && this.now() < lastScan.due;
    return isResting ? scanned : this.#scan(cluster, members, signal);
  }

  /** One member at a time, at the newest revision that all of them have. */
  async #scan(cluster: string, members: readonly Hashable[], signal: AbortSignal): Promise<MemberHash[]> {
    const startedAt = this.now();
    const revision = Math.min(...members.map(({ status }) => status.revision));
    const hashes: MemberHash[] = [];
    for (const member of members) {
      if (signal.aborted) break;
      const hash = await hashOf(member, revision, signal).catch(() => undefined);
      if (hash) hashes.push(hash);
    }
    const rest = (this.now() - startedAt) * (differInHash(hashes) ? REST.whileDifferent : REST.whileAlike);
    for (const [other, { due }] of this.#scans) {
      const isForgotten = due < startedAt - LONGEST_REST_MS;
      if (isForgotten) this.#scans.delete(other);
    }
    this.#scans.set(cluster, { due: this.now() + Math.max(SHORTEST_REST_MS, Math.min(LONGEST_REST_MS, rest)), hashes });
    return hashes;
  }
}

/**
 * The hashes of the compaction before the last. A member that lacks that one, as after a restart, answers "compacted"
 * at once. Asked for the last one, it would scan instead, and so would any member that is still compacting.
 */
async function storedHashes(members: readonly Hashable[], signal: AbortSignal): Promise<MemberHash[] | undefined> {
  const [first] = members;
  if (!first || members.some(({ status }) => isBelow(status.version, STORES_HASHES_FROM))) return undefined;
  const last = Number(await first.connection.value(COMPACTED_KEY, 0, signal));
  const previous = last > 0 ? Number(await first.connection.value(COMPACTED_KEY, last, signal)) : 0;
  return previous > 0 ? Promise.all(members.map((member) => hashOf(member, previous, signal))) : undefined;
}

async function hashOf({ connection, status }: Hashable, revision: number, signal: AbortSignal): Promise<MemberHash> {
  return { ...(await connection.hash(revision, signal)), memberId: status.memberId };
}
