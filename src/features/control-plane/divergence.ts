import { listOf } from '../../base/text.ts';
import type { MemberStatus } from '../../etcd/evidence.ts';
import type { Divergence } from '../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../topology/host.ts';
import { memberName } from '../../topology/hosts.ts';
import type { Member } from '../../topology/member.ts';
import { hexId } from '../../topology/members.ts';
import { isSound } from './health.ts';
import { HASH_ALL, moveLeaderCommand, namesOf, replaceCommand } from './messages.ts';

/** What is wrong and what to do, for every rule that has to mention a divergence. */
export function describeDivergence(
  plane: ControlPlane,
  { conflicts, odd }: Divergence,
  about: readonly Member[] = odd,
): { message: string; remedy: string } {
  const proofs = conflicts
    .filter(({ between }) => about.length === 0 || between.some((member) => about.includes(member)))
    .slice(0, about.length === 0 ? 3 : 1)
    .map(({ between: [a, b], proof }) => `${memberName(plane, a)} and ${memberName(plane, b)} ${proof}`)
    .join('; ');
  if (odd.length === 0) {
    return {
      message: `the etcd members hold different data, and there is no majority to say which is right: ${proofs}.`,
      remedy:
        plane.listed && plane.voters.every(({ hash }) => hash)
          ? 'Remove nothing. Take a snapshot of each member, find the one whose data is right, and restore from that.'
          : `Remove nothing. Bring back any member that is down, and compare them all:\n${HASH_ALL}`,
    };
  }
  const leader = odd.find((member) => member.leader);
  const heir = plane.voters.find((member) => isSound(member) && !odd.includes(member));
  const names = namesOf(plane, about);
  const commands = about.map((member) => replaceCommand(plane, member));
  return {
    message: `${names} ${about.length === 1 ? 'holds' : 'hold'} different data from the majority of etcd's members: ${proofs}.`,
    remedy: (leader && heir
      ? [
          `A new member copies the leader, so move leadership off ${memberName(plane, leader)}, then replace ${names}:`,
          moveLeaderCommand(plane, leader, heir),
          ...commands,
        ]
      : [`Replace ${names} before any other host:`, ...commands]
    ).join('\n'),
  };
}

/** `kubeadm upgrade` leaves --initial-cluster naming only that host, so a member that is then wiped starts alone. */
export function describeForeignMember({ name }: Host, status?: MemberStatus): { message: string; remedy: string } {
  return {
    message: `the etcd on ${name} belongs to another cluster${status ? `, ${hexId(status.clusterId)}` : ''}, so its API server serves none of this cluster's data.`,
    remedy: `Take ${name} out of the load balancer. Then reset it, and join it to the control plane again.`,
  };
}

/** For a save that shows several etcd clusters. */
export function describeOtherClusters({ view }: ControlPlane): { message: string; remedy: string } {
  const { members = [], otherClusters = [] } = view.evidence.controlPlane?.etcd ?? {};
  const lists = [members, ...otherClusters].map((list) => listOf(list.map(({ name, id }) => name || hexId(id))));
  if (otherClusters.length === 0) {
    return {
      message: `the saved member list has only ${lists.join()}, yet etcd works on more hosts than that, so there may be two etcd clusters.`,
      remedy: 'Remove nothing. Save the list on each host:\netcdctl member list -w json > "members-$(hostname).json"',
    };
  }
  return {
    message: `the saved member lists are of ${lists.length} etcd clusters that share no member: ${lists.sort().join('; ')}.`,
    remedy:
      'Remove nothing. Leave out any file that is old, or of another cluster. If they are all current, these hosts serve different data: find out whose is right.',
  };
}
