import type { Actor } from '../../kube/change.ts';
import { COLLECTORS, CONTROLLER_MANAGER, controllerUser } from '../../kube/system-users.ts';

export const KUBELETS = 'system:nodes';

/** These delete a pod because it, its node, its owner or its namespace is going anyway. Delay only does harm. */
export const NEVER_HELD = [
  'system:kube-scheduler',
  ...['kube-scheduler', 'pod-garbage-collector', 'node-controller'].map(controllerUser),
  ...COLLECTORS,
];

export const REPLICA_SET_CONTROLLER = controllerUser('replicaset-controller');

const OWNERS = [
  CONTROLLER_MANAGER,
  REPLICA_SET_CONTROLLER,
  ...['replication', 'statefulset', 'daemon-set', 'job'].map((kind) => controllerUser(`${kind}-controller`)),
];

export function isNeverHeld({ username, groups }: Actor): boolean {
  return groups.includes(KUBELETS) || username.startsWith('system:node:') || NEVER_HELD.includes(username);
}

/** A workload's own controller, scaling down or rolling out. It has already decided how many pods there should be. */
export function isOwner({ username }: Actor): boolean {
  return OWNERS.includes(username);
}
