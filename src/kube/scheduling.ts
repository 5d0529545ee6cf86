import { isTrue } from './objects/fields.ts';
import type { ClusterView, Derivation } from './view.ts';

const OPEN_NODES: Derivation<string[]> = {
  kinds: ['Node'],
  compute: (view) =>
    view
      .list('Node')
      .filter(({ spec, status }) => !spec.unschedulable && isTrue(status.conditions, 'Ready'))
      .map(({ metadata }) => metadata.name),
};

/** Whether another Node is Ready and not cordoned. Taints, affinity and room are not looked at. */
export function hasOtherNode(view: ClusterView, name: string | undefined): boolean {
  return view.derive(OPEN_NODES).some((other) => other !== name);
}
