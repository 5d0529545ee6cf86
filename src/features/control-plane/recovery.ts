// What to do about a member that is down. A removal cannot be undone, so it is offered last, and only when etcd and
// the member's host both say that it is gone.
import { shellWord } from '../../base/text.ts';
import { conditionOf } from '../../kube/objects/fields.ts';
import type { Node } from '../../kube/objects/hosts.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { isLeaderless, isSilent } from '../../topology/answers.ts';
import type { ControlPlane, Host } from '../../topology/host.ts';
import type { Member } from '../../topology/member.ts';
import { runsEtcd } from '../../topology/other-clusters.ts';
import { isDeleting } from '../../topology/removal.ts';
import { isHostless } from './health.ts';
import { accessRemedy, forgetRemedy, isRetired, namesOf, replaceCommand, restoreRemedy } from './messages.ts';
import { stalePeerUrl } from './peer-url.ts';

/** Long enough for a server that also updates its firmware. */
const REBOOT_MS = 3_600_000;
/** A kubelet takes up to a minute to replace a static pod, and reports nothing while its own API server is away. */
const RESTART_MS = 2 * 60_000;
/** Long enough for a host that nobody cordoned to reboot. */
const LOST_MS = 15 * 60_000;
const JOINING_MS = 10 * 60_000;
/** A Machine is made some time before its host starts. */
const PROVISIONING_MS = 3_600_000;

/** Someone cordoned its host, which went down a short while ago. */
export function isRebooting(plane: ControlPlane, member: Member, now: number): boolean {
  const host = hostOfMember(plane, member);
  if (!host?.node?.spec.unschedulable || isDeleting(host)) return false;
  const failures = unreadySince(host.node, host.etcdPod);
  return failures.length > 0 && failures.every((since) => now - since < REBOOT_MS);
}

/** It is retired, and has not been away for longer than a reboot takes. */
export function isAwayAsPlanned(host: Host | undefined, now: number): boolean {
  return isRetired(host) && !hasFailedLong(host, host.etcdPod, now);
}

/** Whatever fails on this host began to a moment ago, as in an upgrade, or the host is only just starting. */
export function isRestarting(plane: ControlPlane, host: Host | undefined, now: number): boolean {
  if (host && mayBeNewMachine(plane, host, now)) return true;
  if (!host?.node || host.member?.name === '') return false;
  const failures = unreadySince(host.node, host.etcdPod, host.apiServer?.pod);
  // Pods that still look Ready have failed since their kubelet's last report. Files, though, may be saved far apart.
  if (failures.length === 0) return isFirstHand(plane) && host.etcdPod !== undefined;
  return failures.every((since) => now - since < RESTART_MS);
}

/** Its Node, or that pod of it, has not been Ready for longer than a reboot takes. */
export function hasFailedLong({ node }: Host, pod: Pod | undefined, now: number): boolean {
  const failures = unreadySince(node, pod);
  if (node?.spec.unschedulable) return failures.some((since) => now - since >= REBOOT_MS);
  return failures.some((since) => Number.isNaN(since) || now - since >= LOST_MS);
}

/** There is evidence enough to advise removing it. */
export function isLost(plane: ControlPlane, member: Member, now: number): boolean {
  const host = hostOfMember(plane, member);
  if (!host || !plane.listed || !isSilent(member) || (plane.spare ?? -1) < 0) return false;
  if (isDeleting(host)) return true;
  if (mayBeNewMachine(plane, host, now)) return false;
  if (!host.node) return hasLostNode(plane, host);
  return !stalePeerUrl(host) && hasFailedLong(host, host.etcdPod, now);
}

/** A host registers its Node before it adds its member. */
export function isJoining({ node, machine }: Host, now: number): boolean {
  return now - Date.parse((node ?? machine)?.metadata.creationTimestamp ?? '') < JOINING_MS;
}

/** A new Machine gets its addresses and its Node only after its member has joined, so this member may be that one's. */
export function mayBeNewMachine({ hosts }: ControlPlane, host: Host, now: number): boolean {
  const isNew = ({ machine }: Host): boolean => {
    if (!machine || machine.status.nodeRef || machine.metadata.deletionTimestamp) return false;
    return now - Date.parse(machine.metadata.creationTimestamp ?? '') < PROVISIONING_MS;
  };
  if (host.machine) return isNew(host);
  return hosts.some((other) => isNew(other) && !other.member && !other.node);
}

/** etcd's list shows that it has none. A member that no host claims could be its own, under another name. */
export function hasNoMember(plane: ControlPlane, host: Host, now: number): boolean {
  return (
    plane.listed &&
    !host.member &&
    host.node !== undefined &&
    !isJoining(host, now) &&
    // A working etcd there may be of the right cluster, and the saved list of the wrong one.
    (isFirstHand(plane) || !runsEtcd(host)) &&
    !plane.hosts.some((other) => isHostless(plane, other))
  );
}

/** Its Node was deleted, and not merely left out of a save: a deleted Node's pods go with it. */
function hasLostNode(plane: ControlPlane, host: Host): boolean {
  if (host.node || !plane.hosts.some(({ node }) => node)) return false;
  if (isFirstHand(plane)) return true;
  // The Machine that the save lacks may be this member's, and not have its Node yet.
  if (plane.hosts.filter(({ machine }) => machine).length < (plane.kcp?.status.replicas ?? 0)) return false;
  return !host.etcdPod && !host.apiServer?.pod && plane.hosts.some(({ etcdPod }) => etcdPod);
}

/** The harmless steps, then the removal of those that are lost. */
export function recoveryOf(plane: ControlPlane, down: readonly Member[], now: number): string {
  const rebooting = down.filter((member) => isRebooting(plane, member, now));
  const retired = down.map((member) => hostOfMember(plane, member)).filter(isRetired);
  const failed = down.filter(
    (member) => !rebooting.includes(member) && !isAwayAsPlanned(hostOfMember(plane, member), now),
  );
  const restarting = failed.filter((member) => isRestarting(plane, hostOfMember(plane, member), now));
  const patience = restarting.length > 0 ? `If ${namesOf(plane, restarting)} is only restarting, wait. ` : '';
  const lost = failed.filter((member) => isLost(plane, member, now));
  const looks = failed.flatMap((member) => lookAt(hostOfMember(plane, member)) ?? []);
  return [
    rebooting.length > 0 &&
      `Wait for ${namesOf(plane, rebooting)}: a cordoned host that has just gone down is rebooting.`,
    failed.length > 0 &&
      `${patience}Bring ${namesOf(plane, failed)} back.${looks.length > 0 ? ' To see what is wrong:' : ''}`,
    ...looks,
    retired.length > 0 && restoreRemedy(retired.map(({ name }) => name)),
    failed.length > 0 && plane.source !== 'etcd' && `Remove nothing on this evidence. ${accessRemedy(plane)}`,
    lost.length > 0 && `Only if ${namesOf(plane, lost)} cannot come back:`,
    ...new Set(lost.map((member) => replaceCommand(plane, member))),
  ]
    .filter(Boolean)
    .join('\n');
}

/** For a member that has no Node. */
export function strayRemedy(plane: ControlPlane, host: Host, now: number): string {
  const { member, name } = host;
  const register = `If ${name} is to stay, restart its kubelet so that it registers again.`;
  if (member?.remembered) return `${register} ${forgetRemedy(plane, [member])}`;
  if (member && plane.listed && (isFirstHand(plane) ? hasLostNode(plane, host) : isLost(plane, member, now))) {
    return `${register} Only if it is gone for good:\n${replaceCommand(plane, member)}`;
  }
  return plane.view.saved
    ? `${register} The save may only lack that Node:\nkubectl get nodes -o yaml > nodes.yaml`
    : register;
}

/** Whether etcd itself shows that it has no quorum. Silence alone may be a firewall's, or a wrong certificate's. */
export function isQuorumLossProven(plane: ControlPlane): boolean {
  const etcd = plane.view.evidence.controlPlane?.etcd;
  return plane.source === 'etcd' && (etcd?.at !== undefined || isLeaderless(etcd));
}

export function quorumRecovery(plane: ControlPlane, now: number): string {
  const down = plane.voters.filter((voter) => voter.down);
  const stopped = down.filter(({ status }) => !status);
  const first = recoveryOf(plane, stopped, now) || 'Let the members reach each other at their peer URLs.';
  if (!isQuorumLossProven(plane) || down.some((member) => isRebooting(plane, member, now))) return first;
  return `${first}\nOnly if too few can come back, restore etcd from a snapshot: no removal can help.`;
}

/** The guard read this cluster itself, so what is absent from it is missing. */
function isFirstHand({ view }: ControlPlane): boolean {
  return !view.saved || view.evidence.controlPlane?.etcd?.at !== undefined;
}

export function hostOfMember({ hosts }: ControlPlane, member: Member): Host | undefined {
  return hosts.find((host) => host.member === member);
}

/** When each stopped being Ready, for those that did. NaN where its condition does not say. */
function unreadySince(...objects: (Node | Pod | undefined)[]): number[] {
  return objects.flatMap((object) => {
    const ready = object && conditionOf(object.status.conditions, 'Ready');
    return ready && ready.status !== 'True' ? Date.parse(ready.lastTransitionTime ?? '') : [];
  });
}

/** A pod's log comes through its kubelet. */
function lookAt(host: Host | undefined): string | undefined {
  if (!host?.node) return undefined;
  const { node, etcdPod } = host;
  if (!etcdPod || conditionOf(node.status.conditions, 'Ready')?.status !== 'True') {
    return `kubectl describe node ${shellWord(node.metadata.name)}`;
  }
  const { namespace, name } = etcdPod.metadata;
  return `kubectl -n ${shellWord(namespace)} logs ${shellWord(name)} --tail=50`;
}
