// What etcd's answers say of each member's health. The guard's probe asks every member. etcdctl asks only the
// endpoints that it was given, so a member that is absent from its output may be perfectly well.
import { hostnameOf, hostnamesOf, isLoopback, portOf } from '../base/urls.ts';
import type { EtcdEvidence, MemberHealth } from '../etcd/evidence.ts';
import { quorumOf } from '../etcd/quorum.ts';
import type { Member } from './member.ts';
import { hasOtherClusterAt } from './other-clusters.ts';

type Health = Pick<Member, 'down' | 'unknown'>;

/** What a member's host says of it: a second witness. */
export interface Witness {
  /** Its pod or Node is not Ready. */
  down?: string;
  /** Its kubelet does not report, so that is only the node controller's guess. */
  silent: boolean;
  /** Its pod, or its Node where it has no pod, was read and is Ready. */
  ready: boolean;
}

export const NOT_ASKED = "etcdctl's output does not cover it";
export const REJECTED = 'etcdctl could not log in to it, over TLS or its own credentials';
const NO_ANSWER = 'does not answer';
const UNHEALTHY = 'is unhealthy';

export function votersAmong(members: readonly Member[]): Member[] {
  return members.filter(({ learner, unplaced }) => !learner && !unplaced);
}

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
  const voters = votersAmong(members);
  const quorum = quorumOf(voters.length);
  const probed = etcd.at !== undefined;
  const isComplete = (answered: (member: Member) => unknown): boolean =>
    probed || voters.filter(answered).length >= quorum;
  const complete = {
    statuses: etcd.statuses !== undefined && isComplete(({ status }) => status),
    health: etcd.health !== undefined && isComplete((member) => healthOf(member, members, etcd)),
  };
  for (const member of members) {
    const health = healthOf(member, members, etcd);
    Object.assign(member, stateOf(member, health, etcd, complete, witnessOf(member)));
  }
  if (probed) return;
  creditUnplaced(members, voters);

  // Where every member fails from etcdctl's side and none from its kubelet's, the way between them may be at fault.
  const isUnreached = (voter: Member): boolean => isSilent(voter) && witnessOf(voter).ready;
  if (voters.every(isUnreached) && !etcd.statuses) {
    for (const voter of voters) {
      Object.assign(voter, { down: undefined, unknown: 'it did not answer etcdctl, yet its host reports it Ready' });
    }
  }

  // A member with a leader is in touch with a quorum, so the way from etcdctl to the others is at fault.
  const working = voters.some(({ down, unknown }) => !down && !unknown);
  if (!working || voters.filter(({ down }) => !down).length >= quorum) return;
  for (const voter of voters.filter((one) => one.down && !one.status && !witnessOf(one).down)) {
    Object.assign(voter, { down: undefined, unknown: 'it did not answer etcdctl, yet etcd has a leader' });
  }
}

/** As many sound members answered on loopback as were not heard from otherwise, so each of those was one of them. */
function creditUnplaced(members: readonly Member[], voters: readonly Member[]): void {
  const isSound = ({ unplaced, down, learner, alarms }: Member): boolean =>
    unplaced === true && !down && !learner && alarms.length === 0;
  const unheard = voters.filter(({ unknown }) => unknown === NOT_ASKED);
  const isOnlyDoubt = voters.every((voter) => voter.status !== undefined || unheard.includes(voter));
  if (!isOnlyDoubt || members.filter(isSound).length !== unheard.length) return;
  for (const voter of unheard) voter.unknown = undefined;
}

function stateOf(
  member: Member,
  health: MemberHealth | undefined,
  etcd: EtcdEvidence,
  complete: { statuses: boolean; health: boolean },
  witness: Witness,
): Health {
  const { name, status, learner } = member;
  if (name === '') return { down: 'has not started' };
  // What answers at its address is not this member.
  if (!status && hasOtherClusterAt(etcd, member.addresses)) return { down: NO_ANSWER };
  const isRejected = !health?.healthy && etcd.rejected?.some((endpoint) => isAt(member, endpoint));
  if (!status && isRejected) return byWitness(witness, etcd, REJECTED);
  const isAnsweringElsewhere = (endpoint: string): boolean =>
    health?.healthy === true && !isSameUrl(health.endpoint, endpoint);
  const isReportedSilent = etcd.silent?.some((endpoint) => isAt(member, endpoint) && !isAnsweringElsewhere(endpoint));
  if (!status && (complete.statuses || isReportedSilent)) return { down: NO_ANSWER };
  if (status?.leader === 0n) return { down: 'has no leader' };
  // A learner refuses the read that `endpoint health` makes.
  if (status && (learner || isRejected)) return {};
  if (health && isWorking(health)) return {};
  if (health) return { down: `${UNHEALTHY}${health.error ? ` (${health.error})` : ''}` };
  if (member.unplaced) return {};
  if (complete.health || (etcd.askedAll && !status)) return { down: NO_ANSWER };
  if (status) return {};
  return byWitness(witness, etcd, NOT_ASKED);
}

function byWitness(witness: Witness, etcd: EtcdEvidence, otherwise: string): Health {
  return witness.down && (!witness.silent || isLeaderless(etcd)) ? { down: witness.down } : { unknown: otherwise };
}

/** One member's alarm fails the health check of all. */
function isWorking({ healthy, error }: MemberHealth): boolean {
  return healthy || error?.includes('Active Alarm') === true;
}

/** Each URL's last answer counts, and a member is healthy if any of its URLs is. */
function healthOf(member: Member, members: readonly Member[], etcd: EtcdEvidence): MemberHealth | undefined {
  const { health = [], rejected = [] } = etcd;
  const latest = health.filter((one) => one === health.findLast(({ endpoint }) => isSameUrl(endpoint, one.endpoint)));
  const own = latest.filter(({ endpoint }) => isAt(member, endpoint));
  // Every host has the same loopback address, so an answer from there is this member's only if nothing suggests another.
  const isOnlyThere = (endpoint: string): boolean =>
    members.every((other) => (other.status?.endpoint === endpoint) === (other === member));
  const isLoginFailure = ({ endpoint }: MemberHealth): boolean => rejected.some((url) => isSameUrl(url, endpoint));
  const asStatus = latest
    .filter(({ endpoint }) => endpoint === member.status?.endpoint)
    .filter((one) => isWorking(one) || !isLoginFailure(one))
    .filter(({ endpoint }) => own.length === 0 || isOnlyThere(endpoint));
  const answers = [...own, ...asStatus];
  return answers.find(isWorking) ?? answers.at(-1);
}

function isSameUrl(a: string, b: string): boolean {
  return hostnameOf(a) === hostnameOf(b) && portOf(a) === portOf(b);
}

/** People also address a member by its host's name. A loopback URL is its own only if it lists no other. */
export function isAt({ name, clientUrls }: Member, endpoint: string): boolean {
  const hostname = hostnameOf(endpoint);
  if (isLoopback(hostname) && hostnamesOf(clientUrls).length > 0) return false;
  const isNamed = name !== '' && `${hostname}.`.startsWith(`${name.toLowerCase()}.`);
  return clientUrls.some((url) => (isNamed || hostnameOf(url) === hostname) && portOf(url) === portOf(endpoint));
}
