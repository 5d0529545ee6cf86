import type { Clock } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { list, MOST_LEFT_OUT, selectorsOf } from './api/list.ts';
import { apiPath } from './api/paths.ts';
import { KINDS, parseObject } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import type { Query } from './query.ts';
import { type ListWatch, Reflector } from './reflector.ts';
import type { Freshness, Store } from './store.ts';

export interface InformerOptions {
  client: KubeClient;
  store: Store;
  now: Clock;
  /** An object came, changed or went. Without one, the whole list was replaced. */
  onChange: (object?: KubeObject) => void;
  /** A list or watch failed and will be tried again. */
  onError: (error: unknown) => void;
  /** The shortest life of a watch request. */
  watchSeconds?: number;
}

/** Keeps one query's objects current in a store. Two informers of one store must not overlap. */
export class Informer {
  /** Why the last attempt failed, until one succeeds. */
  error: unknown;
  /** Whether the current query has been listed. */
  filled = false;

  #query: Query;
  #running = new AbortController();
  #held = new Set<string>();
  readonly #freshness: Freshness = { at: 0 };

  constructor(
    query: Query,
    private readonly options: InformerOptions,
  ) {
    this.#query = query;
    void this.#run(this.#running.signal);
  }

  get query(): Query {
    return this.#query;
  }

  /** Changes the filters. The old objects stay in view until the new list is in. */
  retarget(query: Query): void {
    this.#running.abort();
    this.#running = new AbortController();
    this.#query = query;
    this.#freshness.leftOut = undefined;
    this.filled = false;
    void this.#run(this.#running.signal);
  }

  stop(): void {
    this.#running.abort();
    this.#replace([]);
    this.options.store.uncover(this.#query);
  }

  #run(signal: AbortSignal): Promise<void> {
    const { client, store, now, watchSeconds, onChange, onError } = this.options;
    const query = this.#query;
    const source: ListWatch = {
      selectors: selectorsOf(query),
      list: async () => {
        const { objects, leftOut, apiVersion, resourceVersion } = await list(client, query, signal);
        signal.throwIfAborted();
        this.#replace(objects);
        store.cover(query, Object.assign(this.#freshness, { at: now(), leftOut }));
        this.filled = true;
        this.error = undefined;
        onChange();
        return { path: apiPath(apiVersion, KINDS[query.kind].plural, query.namespace), resourceVersion };
      },
      onEvent: ({ type, object }) => this.#apply(parseObject(query.kind, object), type === 'DELETED'),
      onCurrent: () => (this.#freshness.at = now()),
      onError: (error) => onError((this.error = error)),
    };
    return new Reflector(client, source, watchSeconds).run(signal);
  }

  #apply(object: KubeObject, deleted: boolean): void {
    const { store, onChange } = this.options;
    const kept = !deleted && (this.#query.keep?.test(object) ?? true);
    const { leftOut } = this.#freshness;
    if (kept || deleted) leftOut?.delete(object.metadata.name);
    else if (leftOut && leftOut.size < MOST_LEFT_OUT) leftOut.add(object.metadata.name);
    if (kept) {
      this.#held.add(keyOf(object));
      store.put(this.#query.kind, object);
    } else if (this.#held.delete(keyOf(object))) {
      store.remove(this.#query.kind, object.metadata.namespace, object.metadata.name);
    } else {
      return;
    }
    onChange(object);
  }

  #replace(objects: KubeObject[]): void {
    const { store } = this.options;
    const held = new Set(objects.map(keyOf));
    for (const key of this.#held) {
      const [namespace = '', name = ''] = key.split('/');
      if (!held.has(key)) store.remove(this.#query.kind, namespace, name);
    }
    for (const object of objects) store.put(this.#query.kind, object);
    this.#held = held;
  }
}

function keyOf({ metadata }: KubeObject): string {
  return `${metadata.namespace}/${metadata.name}`;
}
