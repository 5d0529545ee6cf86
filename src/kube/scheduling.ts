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

const CORDON_TAINT = 'node.kubernetes.io/unschedulable';

/** The taints that would keep pods away even if it were not cordoned. */
export function ownTaintsOf({ spec }: Node): Node['spec']['taints'] {
  return spec.taints.filter(({ key }) => key !== CORDON_TAINT);
}

/** For how long it has been cordoned. 0 if it is not, or does not show since when. */
export function cordonedFor({ spec }: Node, now: number): number {
  const since = spec.taints.find(({ key }) => key === CORDON_TAINT)?.timeAdded;
  return spec.unschedulable && since ? now - Date.parse(since) : 0;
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
