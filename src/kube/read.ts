import pLimit from 'p-limit';
import { groupBy } from '../base/collections.ts';
import { causeOf } from '../base/errors.ts';
import type { Clock } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { hasStatus } from './api/errors.ts';
import { list } from './api/list.ts';
import { KINDS, resourceOf } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import { filterId, listsFor, type Planner, type Query, scopeId } from './query.ts';
import { Store } from './store.ts';
import type { ClusterView, Gap } from './view.ts';

export interface Reader {
  client: KubeClient;
  now: Clock;
}

/**
 * Lists `queries` once, into `store`, and resolves with whether all were read. A kind that is not served is empty. A
 * missing permission becomes a gap. Any other failure rejects, and leaves the store as it was.
 */
export async function readInto(
  store: Store,
  { client, now }: Reader,
  queries: readonly Query[],
  signal?: AbortSignal,
): Promise<boolean> {
  const at = now();
  const read = async (query: Query): Promise<{ query: Query; objects?: KubeObject[]; gap?: Gap }> => {
    try {
      return { query, objects: (await list(client, query, signal)).objects };
    } catch (error) {
      if (hasStatus(error, 404)) return { query, objects: [] };
      if (isGap(query, error)) return { query, gap: gapFor(query, error) };
      throw error;
    }
  };
  const byKind = groupBy(queries, ({ kind }) => kind);
  const limit = pLimit(8);
  const lists = [...byKind.values()].flatMap(listsFor);
  const results = await Promise.all(lists.map((query) => limit(read, query)));
  for (const { query, objects, gap } of results) {
    // A list that is not one of the queries stands in for all those of its kind.
    const answered = queries.includes(query) ? [query] : (byKind.get(query.kind) ?? []);
    if (gap) store.gaps.push(gap);
    else for (const scope of answered) store.cover(scope, { at });
    for (const object of objects ?? []) store.put(query.kind, object);
  }
  return results.every(({ gap }) => !gap);
}

/** Adds what `queries` find to `store`, which claims to cover no more than before. Any failure rejects. */
export async function readBeside(
  store: Store,
  { client }: Reader,
  queries: readonly Query[],
  signal?: AbortSignal,
): Promise<KubeObject[]> {
  const read = async (query: Query): Promise<KubeObject[]> => {
    const { objects } = await list(client, query, signal);
    for (const object of objects) store.put(query.kind, object);
    return objects;
  };
  const limit = pLimit(8);
  return (await Promise.all(queries.map((query) => limit(read, query)))).flat();
}

/** A cluster as it is now, with no watch: reads what `planner` asks for until it asks for nothing new. */
export async function snapshot(reader: Reader, planner: Planner, signal?: AbortSignal): Promise<Store> {
  const store = new Store();
  const done = new Set<string>();
  const idOf = (query: Query): string => `${scopeId(query)} ${filterId(query)}`;
  for (;;) {
    const queries = planner(store).filter((query) => !done.has(idOf(query)));
    if (queries.length === 0) return store;
    for (const query of queries) done.add(idOf(query));
    await readInto(store, reader, queries, signal);
  }
}

/** For a caller that would take what it could not read for absent. */
export function requireNoGaps({ gaps }: ClusterView): void {
  const [gap] = gaps;
  if (gap) throw new Error(`could not read ${gap.what}: ${gap.cause}`);
}

/** A missing permission, or a custom kind whose conversion webhook is down: the rest is still worth reading. */
export function isGap({ kind }: Query, error: unknown): boolean {
  return hasStatus(error, 403) || (KINDS[kind].custom === true && hasStatus(error, 500, 503));
}

export function gapFor({ kind, namespace, name }: Query, error: unknown): Gap {
  const what = `${resourceOf(kind)}${name ? `/${name}` : ''}${namespace ? ` in ${namespace}` : ''}`;
  return hasStatus(error, 403)
    ? { what, cause: 'permission denied', remedy: `Grant "list" on ${what}.` }
    : { what, cause: causeOf(error), remedy: 'Check the connection to the API server.' };
}
