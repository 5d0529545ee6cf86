import type { Actor, PodRemoval } from '../../kube/change.ts';
import { COLLECTORS, controllerUser } from '../../kube/system-users.ts';

export type Removal = PodRemoval & { actor: Actor };

export const KUBELETS = 'system:nodes';

/** These remove a pod because it, its node, its owner or its namespace is going anyway. Delay only does harm. */
export const NEVER_HELD = [
  'system:kube-scheduler',
  ...['kube-scheduler', 'pod-garbage-collector', 'node-controller'].map(controllerUser),
  ...COLLECTORS,
];

/** The names of controllers, operators and kubelets. Some distributions call their administrator `system:admin`. */
export const PROGRAM_PREFIXES = ['system:serviceaccount:', 'system:node:', 'system:kube-'];

export function isNeverHeld({ username, groups }: Actor): boolean {
  return groups.includes(KUBELETS) || username.startsWith('system:node:') || NEVER_HELD.includes(username);
}

export function isPerson({ username }: Actor): boolean {
  return !PROGRAM_PREFIXES.some((prefix) => username.startsWith(prefix));
}

export function isEviction({ by }: PodRemoval): boolean {
  return by === 'eviction' || by === 'question';
}

/** After a 429 the descheduler goes on to the next pod, and returns only minutes later. */
export function movesOn({ requestedBy }: PodRemoval): boolean {
  return requestedBy === 'sigs.k8s.io/descheduler';
}
