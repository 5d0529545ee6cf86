// What a host is worth to its control plane.
import { divergenceOf } from '../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../topology/hosts.ts';
import type { Member } from '../../topology/members.ts';
import { isDeleting } from '../../topology/removal.ts';
import { apiServerFlag, isRancher, OPENSHIFT_API_SERVER } from '../../topology/roles.ts';
import { hostnamesOf } from '../../base/urls.ts';

export function isSound({ down, alarms }: Member): boolean {
  return !down && alarms.length === 0;
}

/** It casts a vote now. */
export function isVoting(member: Member | undefined): member is Member {
  return member !== undefined && !member.learner && !member.down;
}

/** Removing it repairs the control plane, or at least takes nothing from it. */
export function isExpendable(plane: ControlPlane, host: Host): boolean {
  if (plane.external) return !isServing(plane, host);
  if (plane.spare === undefined) return false;
  const { member } = host;
  return !isVoting(member) || !isSound(member) || (divergenceOf(plane)?.odd.includes(member) ?? false);
}

/** Why this host counts as on its way out, if it does. */
export function departureOf(plane: ControlPlane, host: Host): 'deleting' | 'cordoned' | 'deleted' | undefined {
  if (isDeleting(host)) return 'deleting';
  if (!plane.external && !isVoting(host.member)) return undefined;
  if (host.node?.spec.unschedulable) return 'cordoned';
  const hadNode = !host.machine || host.machine.status.nodeRef !== undefined;
  return host.member && !host.node && hadNode && plane.hosts.some(({ node }) => node) ? 'deleted' : undefined;
}

/** A member that no Node or Machine accounts for, in a view that holds the others'. */
export function isHostless({ hosts }: ControlPlane, { member, node, machine }: Host): boolean {
  return member !== undefined && !node && !machine && hosts.some((host) => host.node ?? host.machine);
}

/** Whether the `kubernetes` endpoints were read. They are never empty on a cluster that answers. */
export function isRotationKnown({ view }: ControlPlane): boolean {
  return [view.get('Endpoints', 'default', 'kubernetes'), view.get('EndpointSlice', 'default', 'kubernetes')].some(
    Boolean,
  );
}

export function isServing(plane: ControlPlane, host: Host): boolean {
  const { apiServer } = host;
  if (!apiServer || lacksMember(plane, host)) return false;
  return isRotationKnown(plane) ? apiServer.inRotation && apiServer.probe?.ready !== false : apiServer.ready === true;
}

/** Its API server talks only to the member on its own host, as kubeadm's does, and that member is gone or down. */
export function lacksMember(plane: ControlPlane, host: Host): boolean {
  if (plane.external || plane.spare === undefined || isVoting(host.member)) return false;
  const { pod } = host.apiServer ?? {};
  const servers = hostnamesOf(apiServerFlag(pod, 'etcd-servers')?.split(',') ?? []);
  if (servers.some((server) => !host.addresses.includes(server))) return false;
  if (pod?.metadata.namespace === OPENSHIFT_API_SERVER || plane.view.list('ClusterVersion').length > 0) return false;
  // k3s can run its API servers and its members on separate Nodes.
  if (!host.member && isRancher(host.node)) return false;
  return host.member !== undefined || (host.node ?? host.machine ?? pod) !== undefined;
}
