import { backoff, type Clock, sleep } from '../base/waiting.ts';
import { KINDS, parseObject } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import type { Query } from './query.ts';
import type { Freshness, Store } from './store.ts';
import type { KubeClient } from './api/client.ts';
import { hasStatus } from './api/errors.ts';
import { list, MOST_LEFT_OUT, selectorsOf } from './api/list.ts';
import { apiPath } from './api/paths.ts';
import { watch, type WatchEvent } from './api/watch.ts';

export interface FeedOptions {
  client: KubeClient;
  store: Store;
  now: Clock;
  /** The feed's objects changed, or it was filled. */
  onChange: () => void;
  /** A list or watch failed and will be tried again. */
  onError: (error: unknown) => void;
  /** The shortest life of a watch request. */
  watchSeconds?: number;
}

/** Keeps one query's objects current in a store, by list and watch. Two feeds of one store must not overlap. */
export class Feed {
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
    private readonly options: FeedOptions,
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

  async #run(signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      try {
        const { apiVersion, resourceVersion } = await this.#relist(signal);
        for (let from = resourceVersion; !signal.aborted; failures = 0) {
          from = await this.#watch(apiVersion, from, signal);
          // A server that is shutting down ends each watch at once.
          await sleep(20, signal);
        }
      } catch (error) {
        if (signal.aborted) return;
        // 410: the history since our version was compacted. That is routine, and a new list is the cure.
        if (!hasStatus(error, 410)) {
          this.error = error;
          this.options.onError(error);
        }
        await sleep(backoff(failures++, 5000), signal);
      }
    }
  }

  async #relist(signal: AbortSignal): Promise<{ apiVersion: string; resourceVersion: string }> {
    const { objects, leftOut, ...position } = await list(this.options.client, this.#query, signal);
    signal.throwIfAborted();
    this.#replace(objects);
    Object.assign(this.#freshness, { at: this.options.now(), leftOut });
    this.options.store.cover(this.#query, this.#freshness);
    this.filled = true;
    this.error = undefined;
    this.options.onChange();
    return position;
  }

  async #watch(apiVersion: string, from: string, signal: AbortSignal): Promise<string> {
    const { client, now, watchSeconds: seconds = 30 } = this.options;
    const { kind, namespace } = this.#query;
    const path = apiPath(apiVersion, KINDS[kind].plural, namespace);
    const onEvent = ({ type, object }: WatchEvent): void => {
      this.#freshness.at = now();
      if (type !== 'BOOKMARK') this.#apply(parseObject(kind, object), type === 'DELETED');
    };
    const position = await watch(client, { path, selectors: selectorsOf(this.#query), from, seconds }, onEvent, signal);
    this.#freshness.at = now();
    return position;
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
    onChange();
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
