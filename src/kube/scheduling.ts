import { isTrue } from './objects/fields.ts';
import type { Node } from './objects/hosts.ts';
import type { ClusterView, Derivation } from './view.ts';

const OPEN_NODES: Derivation<string[]> = {
  kinds: ['Node'],
  compute: (view) =>
    view
      .list('Node')
      .filter(isOpen)
      .map(({ metadata }) => metadata.name),
};

/** Ready and not cordoned. */
export function isOpen({ spec, status }: Node): boolean {
  return !spec.unschedulable && isTrue(status.conditions, 'Ready');
}

/** The cluster autoscaler and Karpenter taint a Node that they drain, in place of a cordon. */
export const DRAIN_TAINTS = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted'];

export function isBeingDrained(view: ClusterView, name: string | undefined): boolean {
  const spec = view.get('Node', '', name ?? '')?.spec;
  return (
    spec !== undefined && (spec.unschedulable === true || spec.taints.some(({ key }) => DRAIN_TAINTS.includes(key)))
  );
}

/** Whether another Node is open. Taints, affinity and room are not looked at. */
export function hasOtherNode(view: ClusterView, name: string | undefined): boolean {
  return view.derive(OPEN_NODES).some((other) => other !== name);
}
