// Members' health where etcd itself was not asked. An etcd pod's readiness is only what its kubelet last said, and a
// kubelet that talks to its own host's API server falls silent with the very member that it should report on.
import { hostnamesOf } from '../base/urls.ts';
import { quorumOf } from '../etcd/quorum.ts';
import { conditionOf, isTrue } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import type { ControlPlane, Host } from './host.ts';
import type { Member } from './member.ts';
import { runsApiServer } from './roles.ts';
import { apiServerFlag } from './static-pods.ts';

export const NODE_LEASES = 'kube-node-lease';

/** Two of a kubelet's renewals. */
const LEASE_LAG_MS = 20_000;

type Hosts = Pick<ControlPlane, 'view' | 'distribution' | 'hosts'>;

/** Corrects each member's health, which until now is what its kubelet last reported, by what else its host shows. */
export function inferHealth(plane: Hosts): void {
  for (const host of plane.hosts) {
    if (host.member?.name) Object.assign(host.member, { down: undefined, ...healthOn(plane, host) });
  }
  // A cluster whose API answers has quorum, as after a restore, which leaves the old members' pods behind.
  const voters = plane.hosts.flatMap(({ member }) => (member && !member.learner ? member : []));
  const down = voters.filter((voter) => voter.down);
  if (voters.length - down.length >= quorumOf(voters.length) || !plane.hosts.some(isAlive)) return;
  for (const voter of down) Object.assign(voter, { down: undefined, unknown: `it ${voter.down}, yet the API answers` });
}

/**
 * Whether a host seems to be left over from before a restore: it shows no sign of life, and the API answers although
 * the hosts that do are too few for a quorum.
 */
export function isLeftOver({ hosts, voters, source }: ControlPlane, host: Host): boolean {
  const isDead = ({ member, node, apiServer }: Host): boolean =>
    member?.unknown !== undefined &&
    !isTrue(node?.status.conditions ?? [], 'Ready') &&
    !apiServer?.inRotation &&
    // Even a refused connection comes from a host that is up.
    apiServer?.probe?.ready === undefined;
  const living = voters.length - hosts.filter(isDead).length;
  return source !== 'etcd' && isDead(host) && hosts.some(isAlive) && living < quorumOf(voters.length);
}

function isAlive({ member, apiServer }: Host): boolean {
  return member !== undefined && !member.down && !member.unknown && apiServer?.inRotation === true;
}

function healthOn(plane: Hosts, host: Host): Pick<Member, 'down' | 'unknown'> {
  const { view, hosts } = plane;
  const { member, node, apiServer } = host;
  const probe = apiServer?.probe;
  const coupled = needsOwnMember(plane, host);
  const silent = conditionOf(node?.status.conditions ?? [], 'Ready')?.status === 'Unknown';
  // Servers that advertise on another network are in the endpoints under addresses that no host is known by.
  const isUnrouted = !apiServer?.inRotation && hosts.some((other) => other.node && other.apiServer?.inRotation);
  // One whose member has founded a cluster of its own answers too, but is in that cluster's endpoints.
  if (coupled && hasAnswered(host) && !isUnrouted && (silent || !member?.down)) return {};
  // During an election every server fails that check.
  if (coupled && probe?.failing?.includes('etcd') && hosts.some(hasAnswered)) {
    return { down: 'does not answer its own API server' };
  }
  if (silent) return { unknown: 'its kubelet has stopped reporting' };
  if (member?.down) return { down: member.down };
  if (probe?.silent) return { unknown: 'its API server does not answer' };
  if (coupled && probe?.ready === false) return { unknown: 'its API server is not ready' };
  if (coupled && isUnrouted) return { unknown: 'its API server is not in the `kubernetes` endpoints' };
  // A place in the endpoints lapses as soon as a Lease would, and does not depend on the host's clock.
  if (hasAnswered(host) || (!view.saved && apiServer?.inRotation)) return {};
  // Measured against the other hosts' Leases, since files are saved one by one and a workstation's clock may be off.
  const newest = Math.max(...hosts.map((other) => renewedAt(view, other) || 0));
  return newest - renewedAt(view, host) > LEASE_LAG_MS ? { unknown: "its kubelet's Lease is not current" } : {};
}

/** Its API server talks only to the member on its own host, as kubeadm's does. */
export function needsOwnMember({ distribution }: Hosts, { apiServer, node, addresses }: Host): boolean {
  if (distribution.sharesMembers || !(apiServer ?? runsApiServer(node))) return false;
  const servers = hostnamesOf(apiServerFlag(apiServer?.pod, 'etcd-servers')?.split(',') ?? []);
  return servers.every((server) => addresses.includes(server));
}

/** Its API server is ready, and has just served a read that needs quorum. */
export function hasAnswered({ apiServer }: Host): boolean {
  return apiServer?.probe?.ready === true && !apiServer.probe.silent;
}

/** NaN if its Lease was not read. */
export function renewedAt(view: ClusterView, { name }: Host): number {
  return Date.parse(view.get('Lease', NODE_LEASES, name)?.spec.renewTime ?? '');
}
