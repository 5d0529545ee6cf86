import { mayEnforce } from '../../../engine/installation/check.ts';
import type { Context } from '../../../engine/rule.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { hasOtherNode } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { holdOf, isDetached } from '../holds.ts';
import { nextStep } from './step.ts';

/** Whether evicting it makes the guard start a replacement, after which the eviction goes through. */
export function isReplacedFirst(view: ClusterView, pod: Pod, context: Context): boolean {
  if (!mayEnforce(view, 'last-backend') || !hasOtherNode(view, pod.spec.nodeName)) return false;
  const { namespace, name } = pod.metadata;
  const actor = { username: 'can-remove', groups: [] };
  const step = nextStep(view, { type: 'remove-pod', by: 'question', namespace, name, actor }, context);
  return (step.type === 'replace' || step.type === 'surge') && (step.detach || isDetached(step.hold));
}

/**
 * Whether the guard itself gets this pod's eviction past a budget or a missing controller. A withdrawn pod may have no
 * controller for the moment, and is on its way out.
 */
export function isEvictionAssisted(view: ClusterView, pod: Pod, context: Context): boolean {
  return holdOf(pod)?.withdrawnBy !== undefined || isReplacedFirst(view, pod, context);
}
