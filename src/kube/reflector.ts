import { backoff, type Clock, sleep } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { hasStatus } from './api/errors.ts';
import { list, selectorsOf } from './api/list.ts';
import { apiPath } from './api/paths.ts';
import { watch, type WatchEvent } from './api/watch.ts';
import { type Kind, KINDS, parseMetadata, parseObject } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import { filterId, listsFor, type Query, scopeId, union } from './query.ts';
import type { Freshness, Store } from './store.ts';

export interface ReflectorOptions {
  client: KubeClient;
  store: Store;
  now: Clock;
  /** An object in this namespace changed. With no namespace, a list came in. */
  onChange: (namespace?: string) => void;
  /** A list or watch failed and will be tried again. */
  onError: (error: unknown) => void;
  /** The shortest life of a watch request. */
  watchSeconds?: number;
}

/**
 * Keeps a store current with one watch, of `query`. It lists and keeps only the `parts` of that, which may change as
 * it runs. Two Reflectors of one store must not overlap.
 */
export class Reflector {
  /** Why the last attempt failed, until one succeeds. */
  error: unknown;

  readonly #running = new AbortController();
  readonly #freshness: Freshness = { at: 0 };
  /** By `scopeId`. */
  readonly #listed = new Map<string, Query>();
  readonly #held = new Set<string>();
  #wanted: readonly Query[];
  #watching = new AbortController();
  #position: { apiVersion: string; resourceVersion: string } | undefined;

  constructor(
    readonly query: Query,
    private readonly options: ReflectorOptions,
    parts: readonly Query[] = [query],
  ) {
    this.#wanted = parts;
    void this.#run(this.#running.signal);
  }

  /** Whether all that is wanted has been listed. */
  get filled(): boolean {
    return this.#unlisted().length === 0;
  }

  /** Milliseconds since it was last known to be current; 0 before its first list. */
  get age(): number {
    return this.#listed.size > 0 ? this.options.now() - this.#freshness.at : 0;
  }

  /** Only the parts that are new are listed. The old objects stay in view until then. */
  retarget(parts: readonly Query[]): void {
    this.#wanted = parts;
    if (this.#behind) this.#watching.abort();
  }

  /** Opens a new watch from where the last one got to. */
  reconnect(): void {
    this.#watching.abort();
  }

  stop(): void {
    this.#running.abort();
    this.#watching.abort();
    this.#replace([], [], []);
  }

  get #behind(): boolean {
    return !this.filled || this.#wanted.length !== this.#listed.size;
  }

  #unlisted(): Query[] {
    return this.#wanted.filter((query) => {
      const listed = this.#listed.get(scopeId(query));
      return !listed || filterId(listed) !== filterId(query);
    });
  }

  async #run(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      const interrupted = (this.#watching = new AbortController()).signal;
      try {
        await this.#watch(await this.#list(signal), interrupted);
        failures = 0;
        // A server that is shutting down ends each watch at once.
        await sleep(20, signal);
      } catch (error) {
        if (signal.aborted) return;
        this.#position = undefined;
        // 410: the history since our version was compacted. That is routine, and a new list is the cure.
        if (!hasStatus(error, 410)) {
          this.error = error;
          this.options.onError(error);
        }
        await sleep(backoff(failures++, 5000), signal);
      }
    }
  }

  /** The watch goes on from before the earliest list, so it may repeat a change but misses none. */
  async #list(signal: AbortSignal): Promise<Query> {
    const wanted = this.#wanted;
    const due = this.#position ? this.#unlisted() : wanted;
    const objects: KubeObject[][] = [];
    let position = this.#position;
    for (const query of listsFor(due)) {
      const { objects: found, ...at } = await list(this.options.client, query, signal);
      objects.push(found);
      position ??= at;
    }
    signal.throwIfAborted();
    if (!this.#position) this.#freshness.at = this.options.now();
    this.#position = position;
    if (due.length > 0 || wanted.length !== this.#listed.size) {
      this.#replace(wanted, due, objects.flat());
      this.error = undefined;
      this.options.onChange();
    }
    return union(this.query.kind, wanted);
  }

  async #watch({ kind, keep }: Query, interrupted: AbortSignal): Promise<void> {
    const { client, now, watchSeconds: seconds = 30 } = this.options;
    const position = this.#position;
    if (!position || interrupted.aborted || this.#behind) return;
    const { apiVersion, resourceVersion: from } = position;
    const onEvent = ({ type, object }: WatchEvent): void => {
      this.#freshness.at = now();
      position.resourceVersion = object.metadata?.resourceVersion ?? position.resourceVersion;
      if (type === 'BOOKMARK') return;
      const head = parseMetadata(kind, object, apiVersion);
      const kept = type !== 'DELETED' && keep?.test(head);
      if (kept) this.#put(kind, parseObject(kind, object));
      if (kept || this.#remove(kind, keyOf(head))) this.options.onChange(head.metadata.namespace);
    };
    const path = apiPath(apiVersion, KINDS[kind].plural, this.query.namespace);
    try {
      await watch(client, { path, selectors: selectorsOf(this.query), from, seconds }, onEvent, interrupted);
      this.#freshness.at = now();
    } catch (error) {
      if (!interrupted.aborted) throw error;
    }
  }

  /** Of what it held, only the parts that are still wanted and were not listed again stay. */
  #replace(wanted: readonly Query[], due: readonly Query[], objects: KubeObject[]): void {
    const { store } = this.options;
    const { kind } = this.query;
    const listedAgain = new Set(due);
    const staying = union(
      kind,
      wanted.filter((query) => !listedAgain.has(query)),
    ).keep;
    for (const key of this.#held) {
      const object = store.get(kind, ...partsOf(key));
      if (!object || !staying?.test(object)) this.#remove(kind, key);
    }
    for (const object of objects) this.#put(kind, object);
    for (const query of this.#listed.values()) store.uncover(query);
    this.#listed.clear();
    for (const query of wanted) {
      this.#listed.set(scopeId(query), query);
      store.cover(query, this.#freshness);
    }
  }

  #put(kind: Kind, object: KubeObject): void {
    this.#held.add(keyOf(object));
    this.options.store.put(kind, object);
  }

  #remove(kind: Kind, key: string): boolean {
    const held = this.#held.delete(key);
    if (held) this.options.store.remove(kind, ...partsOf(key));
    return held;
  }
}

export function keyOf({ metadata }: { metadata: { namespace: string; name: string } }): string {
  return `${metadata.namespace}/${metadata.name}`;
}

export function partsOf(key: string): [namespace: string, name: string] {
  const [namespace = '', name = ''] = key.split('/');
  return [namespace, name];
}
