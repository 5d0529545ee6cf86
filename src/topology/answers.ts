// What etcd's answers say of each member's health. The guard's probe asks every member. etcdctl asks only the
// endpoints that it was given, so a member that is absent from its output may be perfectly well.
import { hostnameOf, portOf } from '../base/urls.ts';
import type { EtcdEvidence } from '../etcd/evidence.ts';
import { quorumOf } from '../etcd/quorum.ts';
import type { Member } from './member.ts';

type Health = Pick<Member, 'down' | 'unknown'>;

/** What a member's host says of it: a second witness. */
export interface Witness {
  /** Its pod or Node is not Ready. */
  down?: string;
  /** Its kubelet does not report, so that is only the node controller's guess. */
  silent: boolean;
}

export const NOT_ASKED = "etcdctl's output does not cover it";
const NO_ANSWER = 'does not answer';
const UNHEALTHY = 'is unhealthy';

export function hasHealth(etcd: EtcdEvidence | undefined): etcd is EtcdEvidence {
  return Boolean(etcd?.statuses ?? etcd?.health ?? etcd?.silent);
}

/** Members answered, and each said that it has no leader. */
export function isLeaderless(etcd: EtcdEvidence | undefined): boolean {
  return Boolean(etcd?.statuses?.length && etcd.statuses.every(({ leader }) => leader === 0n));
}

/** etcd was asked about it, and got nothing from it. */
export function isSilent({ status, down }: Member): boolean {
  return !status && (down === NO_ANSWER || down?.startsWith(UNHEALTHY) === true);
}

/** Sets `down` or `unknown` on each member, whose `status` is already set. */
export function judgeAnswers(members: Member[], etcd: EtcdEvidence, witnessOf: (member: Member) => Witness): void {
  const voters = members.filter(({ learner }) => !learner);
  const quorum = quorumOf(voters.length);
  const probed = etcd.at !== undefined;
  const isComplete = (answered: (member: Member) => unknown): boolean =>
    probed || voters.filter(answered).length >= quorum;
  const complete = {
    statuses: etcd.statuses !== undefined && isComplete(({ status }) => status),
    health: etcd.health !== undefined && isComplete((member) => healthOf(member, etcd)),
  };
  for (const member of members) Object.assign(member, stateOf(member, etcd, complete, witnessOf(member)));

  // A member with a leader is in touch with a quorum, so the way from etcdctl to the others is at fault.
  const working = voters.some(({ down, unknown }) => !down && !unknown);
  if (probed || !working || voters.filter(({ down }) => !down).length >= quorum) return;
  for (const voter of voters.filter((one) => one.down && !one.status && !witnessOf(one).down)) {
    Object.assign(voter, { down: undefined, unknown: 'it did not answer etcdctl, yet etcd has a leader' });
  }
}

function stateOf(
  member: Member,
  etcd: EtcdEvidence,
  complete: { statuses: boolean; health: boolean },
  witness: Witness,
): Health {
  const { name, status, learner } = member;
  const health = healthOf(member, etcd);
  if (name === '') return { down: 'has not started' };
  if (!status && (complete.statuses || etcd.silent?.some((endpoint) => isAt(member, endpoint)))) {
    return { down: NO_ANSWER };
  }
  if (status?.leader === 0n) return { down: 'has no leader' };
  // A learner refuses the read that `endpoint health` makes.
  if (learner && status) return {};
  // One member's alarm fails the health check of all.
  if (health?.healthy || health?.error?.includes('Active Alarm')) return {};
  if (health) return { down: `${UNHEALTHY}${health.error ? ` (${health.error})` : ''}` };
  if (complete.health || (etcd.askedAll && !status)) return { down: NO_ANSWER };
  if (status) return {};
  return witness.down && (!witness.silent || isLeaderless(etcd)) ? { down: witness.down } : { unknown: NOT_ASKED };
}

function healthOf(member: Member, { health }: EtcdEvidence): NonNullable<EtcdEvidence['health']>[number] | undefined {
  return health?.findLast(({ endpoint }) => isAt(member, endpoint) || endpoint === member.status?.endpoint);
}

/** People also address a member by its host's name. */
export function isAt({ name, clientUrls }: Member, endpoint: string): boolean {
  const hostname = hostnameOf(endpoint);
  const isNamed = name !== '' && `${hostname}.`.startsWith(`${name.toLowerCase()}.`);
  return clientUrls.some((url) => (isNamed || hostnameOf(url) === hostname) && portOf(url) === portOf(endpoint));
}
