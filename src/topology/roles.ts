// Which objects belong to a control plane, by the marks of every distribution.
import type { KubeObject } from '../kube/objects/fields.ts';
import type { AnyMachine, Node } from '../kube/objects/hosts.ts';
import type { ClusterView, Derivation } from '../kube/view.ts';
import type { Distribution } from './distributions/distribution.ts';
import { DISTRIBUTIONS } from './distributions/index.ts';
import { kubeadm } from './distributions/kubeadm.ts';

const API_SERVER_ROLES = ['node-role.kubernetes.io/control-plane', 'node-role.kubernetes.io/master'];
export const NODE_ROLES = [...new Set([...API_SERVER_ROLES, ...DISTRIBUTIONS.flatMap((one) => one.nodeRoles ?? [])])];
export const CONTROL_PLANE_MACHINE = 'cluster.x-k8s.io/control-plane';
/** Besides Cluster API's. */
export const MACHINE_APIS = DISTRIBUTIONS.flatMap((one) => one.machines ?? []);
export const REMOVAL_ANNOTATIONS = DISTRIBUTIONS.flatMap((one) => one.removalAnnotation ?? []);

export const CONTROL_PLANE_NODES: Derivation<Node[]> = {
  kinds: ['Node'],
  compute: (view) => view.list('Node').filter(isControlPlaneNode),
};

export function distributionOf(view: ClusterView): Distribution {
  const nodes = view.derive(CONTROL_PLANE_NODES);
  return DISTRIBUTIONS.find((one) => one.recognises(view, nodes)) ?? kubeadm;
}

export function isControlPlaneNode(node: KubeObject): boolean {
  return hasRole(node, NODE_ROLES);
}

/** Other control-plane Nodes hold only a member. */
export function runsApiServer(node: Node | undefined): boolean {
  return node !== undefined && hasRole(node, API_SERVER_ROLES);
}

function hasRole({ metadata: { labels } }: KubeObject, roles: readonly string[]): boolean {
  return roles.some((role) => role in labels && labels[role] !== 'false');
}

export function isControlPlaneMachine({ metadata: { labels } }: KubeObject): boolean {
  return (
    CONTROL_PLANE_MACHINE in labels ||
    MACHINE_APIS.some(({ roleLabel, roles }) => roles.includes(labels[roleLabel] ?? ''))
  );
}

/** Deleting it removes its member. */
export function hasCleanupHook(machine: AnyMachine): boolean {
  return DISTRIBUTIONS.some((one) => one.removesMemberOf?.(machine));
}

/** It is annotated to have its member removed. */
export function asksMemberRemoval({ metadata }: KubeObject): boolean {
  return REMOVAL_ANNOTATIONS.some((key) => metadata.annotations[key]?.toLowerCase() === 'true');
}
