// How each distribution marks the parts of its control plane.
import { isKind } from '../kube/kinds.ts';
import { GUARD_NAME } from '../kube/marks.ts';
import { type Container, flagOf } from '../kube/objects/containers.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import type { Machine, Node, OpenShiftMachine } from '../kube/objects/hosts.ts';
import type { Pod } from '../kube/objects/workloads.ts';

export type AnyMachine = Machine | OpenShiftMachine;

export const CONTROL_PLANE_ROLE = 'node-role.kubernetes.io/control-plane';
export const ETCD_ROLE = 'node-role.kubernetes.io/etcd';
export const NODE_ROLES = [CONTROL_PLANE_ROLE, 'node-role.kubernetes.io/master', ETCD_ROLE];
export const CONTROL_PLANE_MACHINE = 'cluster.x-k8s.io/control-plane';
export const OPENSHIFT_ROLE = 'machine.openshift.io/cluster-api-machine-role';

export const PRE_DRAIN = 'pre-drain.delete.hook.machine.cluster.x-k8s.io/';
export const PRE_TERMINATE = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/';
/** The hooks in which a control-plane provider removes the Machine's member. */
export const CLEANUP_HOOKS = [`${PRE_TERMINATE}kcp-cleanup`, `${PRE_TERMINATE}rke2-cleanup`];

export const OWN_HOOKS = [PRE_DRAIN + GUARD_NAME, PRE_TERMINATE + GUARD_NAME];

export const OPENSHIFT_ETCD = 'openshift-etcd';
export const OPENSHIFT_API_SERVER = 'openshift-kube-apiserver';

export function isControlPlaneNode({ metadata }: KubeObject): boolean {
  return NODE_ROLES.some((role) => role in metadata.labels && metadata.labels[role] !== 'false');
}

export function isControlPlaneMachine({ metadata: { labels } }: KubeObject): boolean {
  return CONTROL_PLANE_MACHINE in labels || labels[OPENSHIFT_ROLE] === 'master';
}

export function isEtcdPod({ metadata: { namespace, labels } }: KubeObject): boolean {
  return namespace === OPENSHIFT_ETCD ? labels.app === 'etcd' : labels.component === 'etcd';
}

export function isApiServerPod({ metadata: { namespace, name, labels } }: KubeObject): boolean {
  if (namespace !== OPENSHIFT_API_SERVER) return labels.component === 'kube-apiserver';
  return labels.app === OPENSHIFT_API_SERVER || /^kube-apiserver-(?!guard-|startup-monitor-)/.test(name);
}

/** k3s and RKE2 remove the member of a deleted Node. */
export function isRancher(node: Node | undefined): boolean {
  return /\+(k3s|rke2)/.test(node?.status.nodeInfo.kubeletVersion ?? '');
}

export function hasCleanupHook(machine: AnyMachine): boolean {
  if (isKind(machine, 'OpenShiftMachine')) {
    return machine.spec.lifecycleHooks.preDrain.some(({ name }) => name === 'EtcdQuorumOperator');
  }
  return CLEANUP_HOOKS.some((hook) => hook in (machine as KubeObject).metadata.annotations);
}

/** On OpenShift it is not the pod's first container. */
export function mainContainer(pod: Pod | undefined, name: 'etcd' | 'kube-apiserver'): Container | undefined {
  return pod?.spec.containers.find((container) => container.name === name) ?? pod?.spec.containers[0];
}

export function apiServerFlag(pod: Pod | undefined, flag: string): string | undefined {
  const container = mainContainer(pod, 'kube-apiserver');
  return container && flagOf(container, flag);
}

export function hasOwnHook({ metadata }: KubeObject): boolean {
  return OWN_HOOKS.some((hook) => hook in metadata.annotations);
}
