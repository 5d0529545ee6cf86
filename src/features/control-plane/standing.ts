// What a host is worth to its control plane.
import { divergenceOf } from '../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../topology/hosts.ts';
import { needsOwnMember } from '../../topology/inference.ts';
import type { Member } from '../../topology/members.ts';
import { isDeleting } from '../../topology/removal.ts';
import { isRancher } from '../../topology/roles.ts';

export function isSound({ down, unknown, alarms }: Member): boolean {
  return !down && !unknown && alarms.length === 0;
}

/** It casts a vote now, for all that is known. */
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

/** Its API server talks only to the member on its own host, and that member is gone or down. */
export function lacksMember(plane: ControlPlane, host: Host): boolean {
  if (plane.external || plane.spare === undefined || isVoting(host.member)) return false;
  if (!needsOwnMember(plane.view, host)) return false;
  // k3s can run its API servers and its members on separate Nodes.
  if (!host.member && isRancher(host.node)) return false;
  return host.member !== undefined || (host.node ?? host.machine ?? host.apiServer?.pod) !== undefined;
}
