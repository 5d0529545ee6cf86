import { hostnameOf } from '../base/urls.ts';
import { differInHash, isMissingWrites } from '../etcd/divergence.ts';
import type { MemberStatus } from '../etcd/evidence.ts';
import { quorumOf } from '../etcd/quorum.ts';
import type { ApiServerProbe } from './evidence.ts';
import type { ControlPlane, Host } from './host.ts';
import type { Member } from './member.ts';
import { hexId } from './members.ts';

/** Proof that two members hold different data. Lag is none. */
export interface Conflict {
  between: [Member, Member];
  /** Completes "A and B …", with A's figure first. */
  proof: string;
}

export interface Divergence {
  conflicts: Conflict[];
  /** The members that differ from a majority of the voters. Empty if there is no majority. */
  odd: Member[];
}

export function divergenceOf(plane: ControlPlane): Divergence | undefined {
  const probed = plane.view.evidence.controlPlane?.etcd?.at !== undefined;
  const answerOf = (member: Member): ApiServerProbe['answer'] =>
    plane.hosts.find((host) => host.member === member)?.apiServer?.probe?.answer;
  const conflicts = plane.members.flatMap((a, index) =>
    plane.members.slice(index + 1).flatMap((b): Conflict[] => {
      const proof =
        byStatus(a, b, probed) ?? byHash(a, b) ?? byAnswer(answerOf(a), answerOf(b)) ?? byRecord(plane, a, b);
      return proof ? [{ between: [a, b], proof }] : [];
    }),
  );
  return conflicts.length > 0 ? { conflicts, odd: outvoted(plane, conflicts) } : undefined;
}

/** The answer from this host's address, if what runs there belongs to another etcd cluster than the listed members. */
export function foreignStatusOn({ view, members }: ControlPlane, { addresses }: Host): MemberStatus | undefined {
  const { statuses = [] } = view.evidence.controlPlane?.etcd ?? {};
  const own = statuses.find(({ memberId }) => members.some(({ id }) => id === memberId));
  const isForeign = ({ clusterId }: MemberStatus): boolean => own !== undefined && clusterId !== own.clusterId;
  return statuses.find((status) => isForeign(status) && addresses.includes(hostnameOf(status.endpoint)));
}

function byStatus({ status: a }: Member, { status: b }: Member, confirmed: boolean): string | undefined {
  if (!a || !b) return undefined;
  if (a.clusterId !== b.clusterId) {
    return `belong to different etcd clusters, ${hexId(a.clusterId)} and ${hexId(b.clusterId)}`;
  }
  if (!isMissingWrites(a, b, confirmed) && !isMissingWrites(b, a, confirmed)) return undefined;
  const applied =
    a.appliedIndex === b.appliedIndex
      ? `the same applied index, ${a.appliedIndex}`
      : `applied indexes ${a.appliedIndex} and ${b.appliedIndex}`;
  return `are at revisions ${a.revision} and ${b.revision} at ${applied}`;
}

function byHash({ hash: a }: Member, { hash: b }: Member): string | undefined {
  return a && b && differInHash([a, b]) ? `hash revision ${a.revision} to ${a.hash} and ${b.hash}` : undefined;
}

function byAnswer(a: ApiServerProbe['answer'], b: ApiServerProbe['answer']): string | undefined {
  if (!a || !b || a.object !== b.object || a.resourceVersion === b.resourceVersion) return undefined;
  return `serve versions ${a.resourceVersion} and ${b.resourceVersion} of ${a.object} through their API servers`;
}

function byRecord({ record }: ControlPlane, a: Member, b: Member): string | undefined {
  if (record?.source !== 'etcd') return undefined;
  return record.conflicts.find(({ between }) => between[0] === a.id && between[1] === b.id)?.proof;
}

/** Each member that takes a side heads a camp of those it does not contradict. One camp must outnumber all others. */
function outvoted({ members, voters }: ControlPlane, conflicts: readonly Conflict[]): Member[] {
  const hasProof = (a: Member, b: Member): boolean =>
    conflicts.some(({ between }) => between.includes(a) && between.includes(b));
  const twinsOf = (member: Member): Member[] =>
    members.filter((other) => other === member || (isHashedAlike(member, other) && !hasProof(member, other)));
  const contradicts = (a: Member, b: Member): boolean =>
    a !== b &&
    (hasProof(a, b) ||
      (!isHashedAlike(a, b) && twinsOf(a).some((x) => twinsOf(b).some((y) => x !== y && hasProof(x, y)))));
  const sided = members.filter((a) => members.some((b) => contradicts(a, b)));
  // A learner only copies the leader, so it is no witness.
  const votes = (camp: Member[]): number => camp.filter(({ learner }) => !learner).length;
  const camps = sided
    .map((head) => sided.filter((member) => !contradicts(head, member)))
    .filter((camp) => !camp.some((a) => camp.some((b) => contradicts(a, b))))
    .sort((a, b) => votes(b) - votes(a));
  const [largest = []] = camps;
  const tied = camps.some((camp) => votes(camp) === votes(largest) && camp.some((one) => !largest.includes(one)));
  const odd = sided.filter((member) => !largest.includes(member));
  const others = voters.filter((voter) => !odd.includes(voter) && (!voter.down || largest.includes(voter)));
  return !tied && others.length >= quorumOf(voters.length) ? odd : [];
}

function isHashedAlike(a: Member, b: Member): boolean {
  return a.hash !== undefined && a.hash.hash === b.hash?.hash;
}
