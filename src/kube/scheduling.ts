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

/** Whether another Node is open. Taints, affinity and room are not looked at. */
export function hasOtherNode(view: ClusterView, name: string | undefined): boolean {
  return view.derive(OPEN_NODES).some((other) => other !== name);
}
