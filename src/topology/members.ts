import { hostnameOf, hostnamesOf, isLoopback } from '../base/urls.ts';
import type { Alarm, EtcdEvidence, ListedMember, MemberHash, MemberStatus } from '../etcd/evidence.ts';
import { conditionOf, isTrue } from '../kube/objects/fields.ts';
import type { Node } from '../kube/objects/hosts.ts';
import type { Pod } from '../kube/objects/workloads.ts';
import type { ClusterView } from '../kube/view.ts';
import { hasHealth, isAt, judgeAnswers, type Witness } from './answers.ts';
import type { DeclaredMember } from './distributions/distribution.ts';
import { type MemberRecord, memberRecordIn, type SeenVoter } from './member-record.ts';
import type { Member, Membership } from './member.ts';
import { addressesOf } from './other-clusters.ts';
import { clientUrlsOf, imageVersionOf } from './static-pods.ts';

export function membershipOf(view: ClusterView, pods: readonly Pod[], declared: readonly DeclaredMember[]): Membership {
  const etcd = view.evidence.controlPlane?.etcd;
  const shown = pods.length > 0 ? pods.map((pod) => fromPod(pod, declared)) : declared;
  const inferred = shown.map((member) => onNode(member, view.get('Node', '', member.name)));
  const inferredFrom = pods.length > 0 ? 'pods' : 'nodes';
  const record = etcd?.members?.length ? undefined : memberRecordIn(view);
  const alarms = record?.source === 'etcd' ? record.alarms : alarmsOf(etcd);
  const listed = Boolean(etcd?.members?.length) || record?.source === 'etcd';
  const probed = hasHealth(etcd);
  const known = etcd?.members?.length ? etcd.members.map(fromList) : withResponders(withRecord(inferred, record), etcd);
  if (!listed) known.push(...unplacedBeside(known, etcd));

  const twinOf = (member: Member): Member | undefined => inferred.find((other) => isSame(member, other));
  const whyDown = (member: Member, twin: Member | undefined): string | undefined => {
    if (member.name === '') return 'has not started';
    // `judgeAnswers` says.
    if (probed) return undefined;
    if (twin) return twin.down;
    if (inferred.length === 0 || member.remembered) return undefined;
    return inferredFrom === 'pods' ? 'has no etcd pod' : 'has no Node';
  };
  const members = known.map((member): Member => {
    const status = answerOf(member, known, etcd?.statuses);
    const twin = twinOf(member);
    const id = member.id ?? status?.memberId;
    return {
      ...member,
      id,
      // `member list --hex` marks no learner.
      learner: member.learner || ((!listed || etcd?.at === undefined) && status?.learner === true),
      leader: id !== undefined && id === leaderOf(etcd?.statuses ?? []),
      down: whyDown(member, twin),
      unknown: probed ? undefined : (twin ?? member).unknown,
      alarms: alarms.filter(({ memberId }) => memberId === id).map(({ alarm }) => alarm),
      version: status?.version || twin?.version,
      status,
      hash: answerOf({ ...member, id }, known, etcd?.hashes),
    };
  });
  const witnessOf = (member: Member): Witness => {
    const twin = twinOf(member);
    const conditions = view.get('Node', '', twin?.name ?? '')?.status.conditions ?? [];
    const silent = conditionOf(conditions, 'Ready')?.status === 'Unknown';
    return { down: twin?.down, silent, ready: twin !== undefined && !twin.down && !twin.unknown };
  };
  if (probed) judgeAnswers(members, etcd, witnessOf);
  // Those that answered are no member list: the silent ones would go uncounted.
  const isFromEtcd = probed && (listed || inferred.length > 0);
  const otherSource = inferred.length > 0 ? inferredFrom : 'none';
  const source = isFromEtcd ? 'etcd' : otherSource;
  return { members, source, listed, record, alarms };
}

/** As etcdctl prints and reads it. */
export function hexId(id: bigint): string {
  return id.toString(16);
}

/** A member repeats the cluster's alarms among its errors. */
function alarmsOf(etcd: EtcdEvidence | undefined): Alarm[] {
  const repeated = (etcd?.statuses ?? [])
    .flatMap(({ errors }) => errors)
    .flatMap((error): Alarm[] => {
      const [, memberId = '0', alarm] = /(?:memberID:(\d+)\s+)?alarm:(\w+)/.exec(error) ?? [];
      return alarm ? [{ memberId: BigInt(memberId), alarm }] : [];
    });
  const all = [...(etcd?.alarms ?? []), ...repeated];
  const unique = [...new Map(all.map((one) => [`${one.memberId} ${one.alarm}`, one])).values()];
  if (unique.length > 0) return unique;
  const named = etcd?.health?.flatMap(({ error }) => /Active Alarm\(s\): (\w+)/.exec(error ?? '')?.[1] ?? []);
  return [...new Set(named)].map((alarm) => ({ memberId: 0n, alarm }));
}

/** The leader that most members name: one that is cut off may still name itself. */
function leaderOf(statuses: readonly MemberStatus[]): bigint | undefined {
  const named = statuses.flatMap(({ leader }) => leader || []);
  const votes = (id: bigint): number => named.filter((leader) => leader === id).length;
  return named.toSorted((a, b) => votes(b) - votes(a))[0];
}

const BLANK = { learner: false, leader: false, alarms: [] };

function fromList(listed: ListedMember): Member {
  const { id, name, peerUrls, clientUrls, learner } = listed;
  return { ...BLANK, id, name, clientUrls, peerUrls, addresses: addressesOf(listed), learner };
}

function fromPod(pod: Pod, declared: readonly DeclaredMember[]): DeclaredMember & Pick<Member, 'version'> {
  const name = pod.spec.nodeName ?? pod.metadata.name.replace(/^etcd-/, '');
  return {
    ...declared.find((member) => member.name === name),
    ...(!isTrue(pod.status.conditions, 'Ready') && { down: 'has an etcd pod that is not Ready' }),
    name,
    clientUrls: clientUrlsOf(pod),
    version: imageVersionOf(pod, 'etcd'),
  };
}

/** A dead host's pods keep their last status for a while. */
function onNode(member: DeclaredMember, node: Node | undefined): Member {
  const ready = conditionOf(node?.status.conditions ?? [], 'Ready')?.status ?? 'True';
  const down = member.down ?? (ready === 'True' ? undefined : 'is on a Node that is not Ready');
  return { ...BLANK, ...member, addresses: hostnamesOf(member.clientUrls), down };
}

/** The recorded members, and those that have appeared since. */
function withRecord(inferred: Member[], record: MemberRecord | undefined): Member[] {
  if (!record) return inferred;
  if (record.source === 'etcd') {
    const recorded = record.members.map(fromList);
    const isNew = (member: Member): boolean =>
      !record.unlisted.includes(member.name) && !recorded.some((other) => isSame(member, other));
    return [...recorded, ...inferred.filter(isNew)];
  }
  const remembered = record.voters.filter(({ goesWithHost }) => !goesWithHost).map(fromMemory);
  return [...inferred, ...remembered.filter((member) => !inferred.some((other) => isSame(member, other)))];
}

function fromMemory({ name, clientUrls }: SeenVoter): Member {
  const unknown = 'it was a voter, and nothing shows that etcd has removed it';
  return { ...BLANK, name, clientUrls, addresses: hostnamesOf(clientUrls), remembered: true, unknown };
}

/** Without a member list, whoever answered is a member too. */
function withResponders(inferred: Member[], etcd: EtcdEvidence | undefined): Member[] {
  const members = [...inferred];
  const answers: { endpoint: string; memberId?: bigint }[] = [...(etcd?.statuses ?? []), ...(etcd?.hashes ?? [])];
  // Beside members that are known, an address without an id may be another name for one of them.
  if (inferred.length === 0)
    answers.push(...(etcd?.health ?? []), ...(etcd?.silent ?? []).map((endpoint) => ({ endpoint })));
  for (const { endpoint, memberId } of answers) {
    const addresses = hostnamesOf([endpoint]);
    if (members.some((member) => (memberId !== undefined && member.id === memberId) || isAt(member, endpoint)))
      continue;
    if (addresses[0]) members.push({ ...BLANK, id: memberId, name: addresses[0], clientUrls: [endpoint], addresses });
  }
  return members;
}

/** etcdctl's default endpoint is loopback, which names no host. A lone member can be no other, though. */
function unplacedBeside(known: readonly Member[], etcd: EtcdEvidence | undefined): Member[] {
  const onLoopback = (etcd?.statuses ?? []).filter(({ endpoint }) => isLoopback(hostnameOf(endpoint)));
  const ids = new Set(onLoopback.map(({ memberId }) => memberId));
  if (known.length === 1 && known[0]?.id === undefined && ids.size === 1) return [];
  for (const member of known) {
    const id = member.id ?? etcd?.statuses?.findLast(({ endpoint }) => isAt(member, endpoint))?.memberId;
    if (id !== undefined) ids.delete(id);
  }
  return [...ids].map((id) => ({ ...BLANK, id, name: hexId(id), clientUrls: [], addresses: [], unplaced: true }));
}

/** A member that was wiped and started alone answers at its old address under a new id. */
function answerOf<T extends MemberStatus | MemberHash>(
  member: Member,
  all: readonly Member[],
  answers: readonly T[] = [],
): T | undefined {
  const isFrom = (endpoint: string): boolean =>
    isAt(member, endpoint) ||
    // One that has not started is known only by its peer URL.
    (member.name === '' && member.addresses.includes(hostnameOf(endpoint))) ||
    // An answer from loopback names no host, but a lone member can be no other.
    (all.length === 1 && member.id === undefined);
  return (
    answers.findLast(({ memberId }) => memberId === member.id) ??
    answers.findLast(({ memberId, endpoint }) => isFrom(endpoint) && !all.some(({ id }) => id === memberId))
  );
}

function isSame(a: Member, b: Member): boolean {
  return a.name === b.name || a.addresses.some((address) => b.addresses.includes(address));
}
