import { groupBy } from '../base/collections.ts';
import { type Kind, KINDS, resourceOf } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import type { Scope } from './store.ts';
import type { ClusterView } from './view.ts';

/** Objects to list or watch. The view then covers the whole scope, though it holds only what the filters let in. */
export interface Query extends Scope {
  kind: Kind;
  labelSelector?: string;
  /** Only for `readBeside`. */
  fieldSelector?: string;
  /** List from the API server's cache, unpaged. For a selector that picks a few of many, which etcd would scan whole. */
  fromCache?: true;
  /** A filter on metadata that the API server cannot apply. Two filters with one `id` must agree. */
  keep?: { id: string; test(object: KubeObject): boolean };
}

/** The queries that a view calls for, given what it shows so far. It is asked again as the view changes. */
export type Planner = (view: ClusterView) => Query[];

/** Up to here, a list for each namespace is cheaper than reading through the whole cluster. */
const MOST_NAMESPACES_LISTED = 16;

export function scopeId({ kind, namespace, name }: Scope): string {
  return `${kind}/${namespace ?? ''}/${name ?? ''}`;
}

export function filterId({ labelSelector, keep }: Query): string {
  return `${labelSelector ?? ''}|${keep?.id ?? ''}`;
}

/** One query for each scope, letting in whatever any query for that scope wants. */
export function merged(queries: readonly Query[]): Query[] {
  const byScope = new Map<string, Query>();
  for (const query of queries) {
    const other = byScope.get(scopeId(query));
    byScope.set(scopeId(query), other ? either(other, query) : query);
  }
  return [...byScope.values()];
}

function either(first: Query, second: Query): Query {
  const [a, b] = [first.keep, second.keep];
  return {
    ...first,
    labelSelector: first.labelSelector === second.labelSelector ? first.labelSelector : undefined,
    keep: a && b && { id: `${a.id}|${b.id}`, test: (object) => a.test(object) || b.test(object) },
  };
}

/** False once the view shows that the kind's definition is not installed. */
export function mayBeServed(view: ClusterView, kind: Kind): boolean {
  if (!KINDS[kind].custom || !view.covers('CustomResourceDefinition')) return true;
  return view.get('CustomResourceDefinition', '', resourceOf(kind)) !== undefined;
}

/** One query of a whole kind that keeps what any of these would. Their label selectors are not applied. */
export function union(kind: Kind, queries: readonly Query[]): Query {
  const byNamespace = groupBy(queries, ({ namespace }) => namespace ?? '');
  const test = (object: KubeObject): boolean =>
    [object.metadata.namespace, ''].some((namespace) =>
      byNamespace
        .get(namespace)
        ?.some(
          ({ name, keep }) => (name ?? object.metadata.name) === object.metadata.name && (keep?.test(object) ?? true),
        ),
    );
  return { kind, keep: { id: 'union', test } };
}

/** The lists that answer these queries of one kind: one for each, or one in all when they are many. */
export function listsFor(queries: readonly Query[]): readonly Query[] {
  const [first] = queries;
  const many = new Set(queries.map(({ namespace }) => namespace)).size > MOST_NAMESPACES_LISTED;
  return first && many && !queries.some(({ labelSelector }) => labelSelector) ? [union(first.kind, queries)] : queries;
}
