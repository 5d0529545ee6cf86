import { createHash } from 'node:crypto';
import type { KubeObject } from './objects/fields.ts';

/** The name of both webhook configurations, and of the guard's namespace, ServiceAccount and field manager. */
export const GUARD_NAME = 'kube-interlock';

/** On both webhook configurations: where the guard that filled them keeps its state. */
export const HOME_NAMESPACE = 'kube-interlock.dev/namespace';

/** On everything that the guard creates. */
export const OWN_LABELS = { 'app.kubernetes.io/managed-by': GUARD_NAME };

/** The annotations that users write. */
export const PROTECT = 'kube-interlock.dev/protect';
export const SETTLE = 'kube-interlock.dev/settle';
export const LAST_BACKEND = 'kube-interlock.dev/last-backend';
export const SURGE = 'kube-interlock.dev/surge';
export const CLUSTER_MODE = 'kube-interlock.dev/mode';
export const CLUSTER_API_ADDRESS = 'kube-interlock.dev/api-address';
export const OVERRIDE_REASON = 'kube-interlock.dev/override-reason';
export const OVERRIDE_UNTIL = 'kube-interlock.dev/override-until';
export const OVERRIDE_BY = 'kube-interlock.dev/override-by';

export const PREFIX = 'kube-interlock.dev/';

/** What the guard itself writes under that prefix. */
const OWN_KEYS = new Set(
  `address-repair asked audit borrowing certificate-expires cordon-refused drained hold host image in-rotation managed modes
   namespace no-sleep nudge override-by reservation retired retirement retirement-state roll self-test template
   unreadable-secrets`
    .split(/\s+/)
    .map((name) => PREFIX + name),
);

/** Someone wrote this key for the guard, though perhaps not as the guard reads it. */
export function isUserKey(key: string): boolean {
  return /^[\w.-]*interlock[\w.-]*\//.test(key) && !OWN_KEYS.has(key);
}

export function isMarked({ metadata }: KubeObject): boolean {
  return Object.keys(metadata.annotations).some(isUserKey) || Object.keys(metadata.labels).some(isUserKey);
}

/** The prefixes of Cluster API's deletion hooks, and the guard's own two. */
export const PRE_DRAIN = 'pre-drain.delete.hook.machine.cluster.x-k8s.io/';
export const PRE_TERMINATE = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/';
export const OWN_HOOKS = [PRE_DRAIN + GUARD_NAME, PRE_TERMINATE + GUARD_NAME];

/** The label on every pod that the guard holds, or that has its old readiness gate, so that it can find them all again. */
export const MANAGED = 'kube-interlock.dev/managed';

/** The label on the guard's own dry run, which each webhook answers with a warning to show that it was called. */
export const SELF_TEST = 'kube-interlock.dev/self-test';

export function selfTestEcho(phase: 'validate' | 'mutate'): string {
  return `kube-interlock self-test: ${phase}`;
}

/** The name of a pod that belongs to a Node, whose own name may already be as long as a name can be. */
export function nameAfter(prefix: string, node: string): string {
  return prefix + (prefix.length + node.length <= 253 ? node : createHash('sha256').update(node).digest('hex'));
}
