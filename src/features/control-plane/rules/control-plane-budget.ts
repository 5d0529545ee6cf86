import { shellWord } from '../../../base/text.ts';
import type { Context, FindingBody, Rule } from '../../../engine/rule.ts';
import { quorumOf } from '../../../etcd/quorum.ts';
import { isTrue } from '../../../kube/objects/fields.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { effectOf, isDeleting, type Removal } from '../../../topology/removal.ts';
import { gate } from '../gate.ts';
import { departureOf, isCleanUp, isElsewhere, isExpendable, isSound, isVoting } from '../health.ts';
import { doubtRemedy, isRetired, restoreRemedy } from '../messages.ts';
import { hasFailedLong, isRestarting, recoveryOf, strayRemedy } from '../recovery.ts';

interface Obstacle {
  host: Host;
  state: string;
  remedy: string;
}

export const controlPlaneBudget: Rule = {
  id: 'control-plane-budget',
  about: {
    summary: 'One control-plane host leaves at a time.',
    why: 'Each removal is judged against the cluster as it is. Two that are each safe alone can cost quorum together.',
    gates:
      'Removing a working host while another is being deleted or updated, is cordoned or is restarting its member. A host that is dead holds up no other where quorum can spare both. A broken member, a learner and a host with no member are exempt.',
    remedy: 'Wait for the other removal to finish, or undo it.',
  },
  ...gate('control-plane-budget', judgeBudget),
};

function judgeBudget(removal: Removal, { now }: Context): FindingBody | undefined {
  const { plane, host } = removal;
  if (isCleanUp(removal)) return undefined;
  const all = plane.hosts.filter((other) => other !== host).flatMap((other) => obstacle(plane, other, now) ?? []);
  const underWay = all.filter((one) => !isSimplyDead(removal, one.host, now));
  const obstacles = isExpendable(plane, host) ? despiteExemption(removal, all) : underWay;
  if (obstacles.length === 0) return undefined;
  return {
    verdict: 'wait',
    message: `${host.name} must wait its turn: ${obstacles.map((one) => `${one.host.name} ${one.state}`).join(', and ')}.`,
    remedy: obstacles.map(({ remedy }) => remedy).join('\n'),
    evidence: { underWay: obstacles.map((one) => one.host.name) },
  };
}

function obstacle(plane: ControlPlane, host: Host, now: number): Obstacle | undefined {
  const { name, member } = host;
  const departure = departureOf(plane, host);
  if (departure === 'deleting') return { host, state: 'is being deleted', remedy: `Wait until ${name} is gone.` };
  if (departure === 'updating') {
    return { host, state: 'is being updated in place', remedy: `Wait until that update has ended.` };
  }
  if (departure === 'cordoned' && isRetired(host)) return { host, state: 'is retired', remedy: restoreRemedy([name]) };
  if (departure === 'cordoned') {
    const remedy = `Wait until ${name} is back. If nobody is working on it:\nkubectl uncordon ${shellWord(name)}`;
    return { host, state: 'is cordoned, so it may go down at any moment', remedy };
  }
  if (!member || member.learner || plane.spare === undefined) return undefined;
  if (departure === 'deleted') {
    const remedy = `Wait until the member ${name} is gone, if its host is being removed. ${strayRemedy(plane, host, now)}`;
    return { host, state: 'has lost its Node and is still a member', remedy };
  }
  if (member.unknown && !isElsewhere(plane, host))
    return { host, state: `may be down (${member.unknown})`, remedy: doubtRemedy(plane, [member]) };
  if (!member.down) return undefined;
  return { host, state: member.down, remedy: recoveryOf(plane, [member], now) };
}

/** Waiting will not bring such a host back, and five hosts are run so that maintenance can go on without one. */
function isSimplyDead({ plane, host: leaving }: Removal, host: Host, now: number): boolean {
  const { node, member } = host;
  if (!member || isSound(member) || isDeleting(host)) return false;
  if (node?.spec.unschedulable && !hasFailedLong(host, host.etcdPod, now)) return false;
  if (isTrue(node?.status.conditions ?? [], 'Ready') && isRestarting(plane, host, now)) return false;
  const staying = plane.voters.filter((voter) => voter !== leaving.member && isSound(voter));
  return staying.length >= quorumOf(plane.voters.length);
}

/** A member with bad data or an alarm still votes, and its vote may be what another removal counted on. */
function despiteExemption({ plane, host, effect }: Removal, obstacles: Obstacle[]): Obstacle[] {
  if (!isVoting(host.member)) return [];
  const leaving = obstacles.filter((one) => isVoting(one.host.member));
  const isRemoved = ({ machine }: Host): boolean =>
    machine?.metadata.deletionTimestamp !== undefined && effectOf(machine) === 'removed';
  const removed = leaving.filter((one) => isRemoved(one.host)).length + Number(effect === 'removed');
  const staying = plane.voters.filter(isVoting).length - leaving.length - 1;
  // Whichever goes down may do so before any member has been removed.
  const size = plane.voters.length - (removed > leaving.length ? removed : 0);
  return staying >= quorumOf(size) ? [] : leaving;
}
