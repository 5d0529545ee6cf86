// Joins what etcdctl printed: several commands, or one command run on each host.
import { isPlaceholder } from './endpoints.ts';
import type { EtcdEvidence, ListedMember, MemberStatus } from './evidence.ts';
import { isRejection } from './rejection.ts';

/** What one etcdctl command printed. */
export type EtcdctlPart = Omit<EtcdEvidence, 'at' | 'otherClusters'>;

/** Takes the parts oldest first. Undefined if they say nothing. */
export function joinParts(parts: readonly EtcdctlPart[]): EtcdEvidence | undefined {
  if (parts.length === 0) return undefined;
  const all = <T>(pick: (part: EtcdctlPart) => T[] | undefined): T[] | undefined =>
    parts.some(pick) ? parts.flatMap((part) => pick(part) ?? []) : undefined;
  const [members, ...otherClusters] = clustersOf(parts.flatMap((part) => (part.members ? [part.members] : [])));
  const foreign = new Set(otherClusters.flat().map(({ id }) => id));
  const isOwn = ({ memberId }: { memberId: bigint }): boolean => !foreign.has(memberId);
  const health = all((part) => part.health)?.filter(({ endpoint }) => !isPlaceholder(endpoint));
  const rejected = [
    ...(all((part) => part.rejected) ?? []),
    ...(health ?? []).filter(({ error }) => isRejection(error ?? '')).map(({ endpoint }) => endpoint),
  ];
  return {
    members,
    otherClusters: unlessEmpty(otherClusters),
    statuses: unlessEmpty(exactLast(all((part) => part.statuses)?.filter(isOwn) ?? [])),
    health,
    hashes: all((part) => part.hashes)?.filter(isOwn),
    bareHashes: all((part) => part.bareHashes),
    alarms: all((part) => part.alarms)?.filter(isOwn),
    silent: unlessEmpty(all((part) => part.silent)?.filter((endpoint) => !isPlaceholder(endpoint)) ?? []),
    rejected: unlessEmpty(rejected),
    askedAll: parts.some((part) => part.askedAll) || undefined,
  };
}

/** Lists that share a member are of one cluster, and are merged. The largest cluster is first. */
function clustersOf(lists: readonly ListedMember[][]): ListedMember[][] {
  let clusters: ListedMember[][] = [];
  for (const list of lists.filter(({ length }) => length > 0)) {
    const ids = new Set(list.map(({ id }) => id));
    const same = clusters.filter((cluster) => cluster.some(({ id }) => ids.has(id)));
    const merged = new Map([...same.flat(), ...list].map((member) => [member.id, member]));
    clusters = [[...merged.values()], ...clusters.filter((cluster) => !same.includes(cluster))];
  }
  return clusters.sort((a, b) => b.length - a.length);
}

/** Text shows no cluster id and less of everything else, so JSON comes after it and wins. */
function exactLast(statuses: readonly MemberStatus[]): MemberStatus[] {
  const exact = statuses.filter(({ clusterId }) => clusterId !== 0n);
  const rough = statuses
    .filter(({ clusterId }) => clusterId === 0n)
    .map((one) => (exact[0] ? { ...one, clusterId: exact[0].clusterId, appliedIndex: undefined } : one));
  return [...rough, ...exact];
}

function unlessEmpty<T>(list: T[]): T[] | undefined {
  return list.length > 0 ? list : undefined;
}
