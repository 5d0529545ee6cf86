import { addressQueries } from '../features/api-address/queries.ts';
import { controlPlaneQueries } from '../topology/queries.ts';
import { KINDS, resourceOf } from '../kube/kinds.ts';
import { podQueries } from '../features/pods/queries.ts';
import { merged, type Query } from '../kube/query.ts';
import type { ClusterView } from '../kube/view.ts';

/** Everything that the rules read of the guard's own cluster. */
export function plan(view: ClusterView): Query[] {
  const wanted: Query[] = [
    { kind: 'CustomResourceDefinition' },
    { kind: 'Namespace' },
    { kind: 'Node' },
    ...podQueries(view),
    ...controlPlaneQueries(view),
    ...addressQueries(view),
  ];
  return merged(wanted).filter((query) => mayBeServed(view, query));
}

function mayBeServed(view: ClusterView, { kind }: Query): boolean {
  if (!KINDS[kind].custom || !view.covers('CustomResourceDefinition')) return true;
  return view.get('CustomResourceDefinition', '', resourceOf(kind)) !== undefined;
}
