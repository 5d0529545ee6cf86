// How healthy a host is, and whether it is on its way out.
import { divergenceOf } from '../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../topology/host.ts';
import { isLeftOver, needsOwnMember } from '../../topology/inference.ts';
import type { Member } from '../../topology/member.ts';
import { isDeleting, type Removal } from '../../topology/removal.ts';
import { asksMemberRemoval } from '../../topology/roles.ts';
import { isBackingOff } from './crashes.ts';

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

/** Cluster API neither drains nor deletes such a Machine, and whatever updates it may restart the host. */
const UPDATE_IN_PLACE = 'in-place-updates.internal.cluster.x-k8s.io/update-in-progress';

/** Why this host counts as on its way out, if it does. */
export function departureOf(
  plane: ControlPlane,
  host: Host,
): 'deleting' | 'updating' | 'cordoned' | 'deleted' | undefined {
  const { machine, node, member } = host;
  if (isDeleting(host)) return 'deleting';
  if (machine && UPDATE_IN_PLACE in machine.metadata.annotations) return 'updating';
  if (!plane.external && !isVoting(member)) return undefined;
  if (node && asksMemberRemoval(node)) return 'deleting';
  if (node?.spec.unschedulable) return 'cordoned';
  const hadNode = machine ? machine.status.nodeRef !== undefined : !plane.distribution.membersElsewhere;
  return member && !node && hadNode && plane.hosts.some((other) => other.node) ? 'deleted' : undefined;
}

/** Deleting a host that a restore has left behind: the only way to replace it. */
export function isCleanUp({ plane, host, step }: Removal): boolean {
  return (step === 'delete-machine' || step === 'delete-node') && isLeftOver(plane, host);
}

/** Its member runs on a machine that is not a Node, as its distribution allows. */
export function isElsewhere({ distribution }: ControlPlane, { node, machine }: Host): boolean {
  return distribution.membersElsewhere === true && !node && !machine;
}

/** A member that no Node or Machine accounts for, in a view that holds the others'. */
export function isHostless({ hosts, distribution }: ControlPlane, { member, node, machine }: Host): boolean {
  if (distribution.membersElsewhere) return false;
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
  // Its place in the endpoints outlasts each crash.
  if (isBackingOff(host) && apiServer.probe?.ready !== true) return false;
  return isRotationKnown(plane) ? apiServer.inRotation && apiServer.probe?.ready !== false : apiServer.ready === true;
}

/** Its API server talks only to the member on its own host, and that member is gone or down. */
export function lacksMember(plane: ControlPlane, host: Host): boolean {
  if (plane.external || plane.spare === undefined || isVoting(host.member)) return false;
  if (!needsOwnMember(plane, host)) return false;
  if (!host.member && plane.distribution.expectsMember?.(host.node) === false) return false;
  return host.member !== undefined || (host.node ?? host.machine ?? host.apiServer?.pod) !== undefined;
}
