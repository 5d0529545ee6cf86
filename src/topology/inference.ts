// Members' health where etcd itself was not asked. An etcd pod's readiness is only what its kubelet last said, and a
// kubelet that talks to its own host's API server falls silent with the very member that it should report on.
import { hostnamesOf } from '../base/urls.ts';
import { conditionOf } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Host } from './hosts.ts';
import type { Member } from './members.ts';
import { apiServerFlag, OPENSHIFT_API_SERVER } from './roles.ts';

export const NODE_LEASES = 'kube-node-lease';

/** Two of a kubelet's renewals. */
const LEASE_LAG_MS = 20_000;

/** A member's health, from what its host shows. `member.down` holds what its kubelet last reported. */
export function inferHealth(view: ClusterView, hosts: readonly Host[], host: Host): Pick<Member, 'down' | 'unknown'> {
  const { member, node, apiServer } = host;
  const probe = apiServer?.probe;
  const coupled = needsOwnMember(view, host);
  if (coupled && hasAnswered(host)) return {};
  // During an election every server fails that check.
  if (coupled && probe?.failing?.includes('etcd') && hosts.some(hasAnswered)) {
    return { down: 'does not answer its own API server' };
  }
  if (conditionOf(node?.status.conditions ?? [], 'Ready')?.status === 'Unknown') {
    return { unknown: 'its kubelet has stopped reporting' };
  }
  if (member?.down) return { down: member.down };
  if (probe?.silent) return { unknown: 'its API server does not answer' };
  if (coupled && probe?.ready === false) return { unknown: 'its API server is not ready' };
  // Servers that advertise on another network are in the endpoints under addresses that no host is known by.
  const comparable = hosts.some((other) => other.node && other.apiServer?.inRotation);
  if (coupled && comparable && !apiServer?.inRotation && (apiServer ?? host.etcdPod)) {
    return { unknown: 'its API server is not in the `kubernetes` endpoints' };
  }
  // A place in the endpoints lapses as soon as a Lease would, and does not depend on the host's clock.
  if (hasAnswered(host) || (!view.saved && apiServer?.inRotation)) return {};
  // Measured against the other hosts' Leases, since files are saved one by one and a workstation's clock may be off.
  const newest = Math.max(...hosts.map((other) => renewedAt(view, other) || 0));
  return newest - renewedAt(view, host) > LEASE_LAG_MS ? { unknown: "its kubelet's Lease is not current" } : {};
}

/** Its API server talks only to the member on its own host, as kubeadm's does. */
export function needsOwnMember(view: ClusterView, { apiServer, addresses }: Host): boolean {
  const pod = apiServer?.pod;
  if (pod?.metadata.namespace === OPENSHIFT_API_SERVER || view.list('ClusterVersion').length > 0) return false;
  return hostnamesOf(apiServerFlag(pod, 'etcd-servers')?.split(',') ?? []).every((one) => addresses.includes(one));
}

/** Its API server is ready, and has just served a read that needs quorum. */
export function hasAnswered({ apiServer }: Host): boolean {
  return apiServer?.probe?.ready === true && !apiServer.probe.silent;
}

/** NaN if its Lease was not read. */
export function renewedAt(view: ClusterView, { name }: Host): number {
  return Date.parse(view.get('Lease', NODE_LEASES, name)?.spec.renewTime ?? '');
}
