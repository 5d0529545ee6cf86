import type { Change, HostRemoval } from '../kube/change.ts';
import { isKind } from '../kube/kinds.ts';
import { conditionOf, type KubeObject } from '../kube/objects/fields.ts';
import type { AnyMachine, Node } from '../kube/objects/hosts.ts';
import type { Pod } from '../kube/objects/workloads.ts';
import { COLLECTORS } from '../kube/system-users.ts';
import type { ClusterView } from '../kube/view.ts';
import { isSilent } from './answers.ts';
import { DISTRIBUTIONS } from './distributions/index.ts';
import type { ControlPlane, Host } from './host.ts';
import { type ClusterRef, clusterRefOf, controlPlaneIn, controlPlaneOfCluster, kcpOf, ownCluster } from './locate.ts';
import { hasCleanupHook, isControlPlaneMachine, isControlPlaneNode } from './roles.ts';

/** The removal of one control-plane host. */
export interface Removal {
  step: HostRemoval['step'];
  /** `plane.view` is the cluster that loses the host. */
  plane: ControlPlane;
  host: Host;
  /** What becomes of its member: it is removed, or it is down and still a voter. */
  effect: 'removed' | 'down';
  /** A cordon or drain where no host can go down safely, or a one-replica rollout could never drain: rules only warn. */
  onlyWarn: boolean;
}

const DELETE_FOR_MOVE = 'clusterctl.cluster.x-k8s.io/delete-for-move';

/**
 * What a change does to a control plane. Undefined if no rule has a say: for a worker, for the later steps of a
 * removal that was admitted, and while the whole cluster is being deleted or moved.
 */
export function removalOf(view: ClusterView, change: Change): Removal | undefined {
  if (change.type !== 'remove-host' || COLLECTORS.includes(change.actor.username)) return undefined;
  if (change.step !== 'delete-machine') {
    // A workload cluster's guard sees no Machines. Their deletion cannot be taken back, so a refusal would only wedge it.
    return change.byClusterApi ? undefined : ofNode(view, change.step, change.node);
  }
  const { machine } = change;
  if (!isControlPlaneMachine(machine) || machine.metadata.deletionTimestamp) return undefined;
  if (DISTRIBUTIONS.some((one) => one.hasRemovedMemberOf?.(machine, change.actor))) return undefined;
  const cluster = isKind(machine, 'Machine') ? clusterRefOf(view, machine) : undefined;
  if (DELETE_FOR_MOVE in machine.metadata.annotations || (cluster && isDismantled(view, cluster))) return undefined;
  const plane = cluster ? controlPlaneOfCluster(view, cluster) : controlPlaneIn(view);
  if (cluster && !isInitialized(plane) && !machine.status.nodeRef) return undefined;
  return { step: change.step, plane, host: hostOf(plane, machine), effect: effectOf(machine), onlyWarn: false };
}

export function effectOf(machine: AnyMachine): Removal['effect'] {
  return hasCleanupHook(machine) ? 'removed' : 'down';
}

export function hostOf({ hosts }: ControlPlane, machine: AnyMachine): Host {
  const { name } = machine.metadata;
  const nodeName = machine.status.nodeRef?.name;
  const addresses = machine.status.addresses.map(({ address }) => address);
  return (
    hosts.find((host) => host.machine?.metadata.name === name) ??
    hosts.find((host) => host.name === nodeName) ??
    hosts.find((host) => !host.machine && host.addresses.some((address) => addresses.includes(address))) ?? {
      name: nodeName ?? name,
      addresses,
      machine,
    }
  );
}

/** The whole cluster is being deleted, or moved to another management cluster. */
export function isDismantled(view: ClusterView, cluster: ClusterRef): boolean {
  const owners = [
    view.get('Cluster', cluster.namespace, cluster.name),
    kcpOf(view, cluster),
    view.get('Namespace', '', cluster.namespace),
  ];
  return owners.some((owner) => owner && isGoing(owner));
}

export function isGoing({ metadata }: KubeObject): boolean {
  return metadata.deletionTimestamp !== undefined || DELETE_FOR_MOVE in metadata.annotations;
}

/** Until its first host is up, a cluster has nothing to lose and cannot be read. */
export function isInitialized({ kcp, hosts }: ControlPlane): boolean {
  const reported = kcp?.status.initialized ?? kcp?.status.initialization.controlPlaneInitialized;
  return reported === true || hosts.some(({ machine, node, member }) => node ?? member ?? machine?.status.nodeRef);
}

export function isDeleting({ machine, node }: Host): boolean {
  return (machine?.metadata.deletionTimestamp ?? node?.metadata.deletionTimestamp) !== undefined;
}

/** Its Node is not Ready, and etcd's clients or its own pod show that its member has stopped too. */
function isDead({ member, node, etcdPod, apiServer }: Host): boolean {
  const isUnready = (object: Node | Pod | undefined): boolean => {
    const ready = conditionOf(object?.status.conditions ?? [], 'Ready');
    return ready !== undefined && ready.status !== 'True';
  };
  if (!member?.down || member.status || apiServer?.probe?.ready) return false;
  return isUnready(node) && (isSilent(member) || isUnready(etcdPod));
}

/** Taking a dead host down changes nothing. Deleting it does: its copy of the data may be needed. */
export function costsNothing({ host, step }: Removal): boolean {
  return (step === 'cordon' || step === 'drain' || step === 'power-off') && isDead(host);
}

function ofNode(view: ClusterView, step: Removal['step'], node: Node): Removal | undefined {
  const { name } = node.metadata;
  const plane = controlPlaneIn(view);
  const addresses = node.status.addresses.map(({ address }) => address);
  const known = plane.hosts.find((one) => one.name === name);
  if (!known && !isControlPlaneNode(node)) return undefined;
  const host = known ??
    plane.hosts.find((one) => !one.node && one.addresses.some((address) => addresses.includes(address))) ?? {
      name,
      addresses,
      node,
    };
  const own = ownCluster(view);
  if (own && isDismantled(view, own)) return undefined;
  if (isDeleting(host) && step !== 'power-off') return undefined;
  const removesMember = step === 'remove-member' || (step === 'delete-node' && plane.distribution.removalAnnotation);
  const effect = removesMember ? 'removed' : 'down';
  if (step === 'delete-node' && isAfterMember(plane, host, effect)) return undefined;
  return { step, plane, host, effect, onlyWarn: (step === 'cordon' || step === 'drain') && !canSpareHost(plane) };
}

/** With one or two hosts none can go down safely, even while all are well. */
export function canSpareHost({ external, voters, hosts }: ControlPlane): boolean {
  return (external || voters.length === 0 ? hosts.length : voters.length) > 2;
}

/**
 * Cluster API deletes the Node last and gives up after 10 s, so a refusal would orphan it. Only etcd can say at once
 * that the member is gone: the pods of a host that was just shut down still look Ready.
 */
function isAfterMember(plane: ControlPlane, host: Host, effect: Removal['effect']): boolean {
  if (plane.external) return false;
  if (effect !== 'down') return false;
  const isListCurrent = plane.listed && !plane.record;
  return (plane.listed && !host.member) || (!isListCurrent && host.node?.spec.unschedulable === true);
}
