import type { Clock } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { list, selectorsOf } from './api/list.ts';
import { apiPath } from './api/paths.ts';
import { KINDS, parseMetadata, parseObject } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import { filterId, listsFor, type Query, scopeId, union } from './query.ts';
import { type ListWatch, Reflector, type WatchEvent } from './reflector.ts';
import type { Freshness, Store } from './store.ts';

export interface InformerOptions {
  client: KubeClient;
  store: Store;
  now: Clock;
  /** An object came, changed or went. Without one, a list came in. */
  onChange: (object?: KubeObject) => void;
  /** A list or watch failed and will be tried again. */
  onError: (error: unknown) => void;
  /** The shortest life of a watch request. */
  watchSeconds?: number;
}

interface Position {
  apiVersion: string;
  resourceVersion: string;
}

/**
 * Keeps a store current with one watch, of `query`. It lists and keeps only the `parts` of that, which may change as
 * it runs. Two informers of one store must not overlap.
 */
export class Informer {
  /** Why the last attempt failed, until one succeeds. */
  error: unknown;

  readonly #freshness: Freshness = { at: 0 };
  readonly #held = new Set<string>();
  /** By `scopeId`. */
  #listed = new Map<string, Query>();
  #wanted: readonly Query[];
  #keep: Query['keep'];
  #running = new AbortController();
  /** Set while it watches. */
  #position: Position | undefined;

  constructor(
    readonly query: Query,
    private readonly options: InformerOptions,
    parts: readonly Query[] = [query],
  ) {
    this.#wanted = parts;
    this.reconnect();
  }

  /** Whether what it holds is what is wanted. */
  get filled(): boolean {
    return this.#wanted.length === this.#listed.size && this.#unlisted().length === 0;
  }

  /** Milliseconds since it was last known to be current; 0 before its first list. */
  get age(): number {
    return this.#listed.size > 0 ? this.options.now() - this.#freshness.at : 0;
  }

  /** Only the parts that are new are listed. The old objects stay in view until then. */
  retarget(parts: readonly Query[]): void {
    this.#wanted = parts;
    if (this.#position && !this.filled) this.reconnect();
  }

  /** Opens a new watch, from where the last one got to. */
  reconnect(): void {
    const { client, now, watchSeconds, onError } = this.options;
    this.#running.abort();
    this.#running = new AbortController();
    const { signal } = this.#running;
    let resumable = this.#position;
    const source: ListWatch = {
      selectors: selectorsOf(this.query),
      list: () => this.#list(resumable, signal).finally(() => (resumable = undefined)),
      onEvent: (event) => this.#apply(event),
      onCurrent: (resourceVersion) => {
        this.#freshness.at = now();
        if (this.#position) this.#position.resourceVersion = resourceVersion;
      },
      onError: (error) => {
        this.#position = undefined;
        this.error = error;
        onError(error);
      },
    };
    void new Reflector(client, source, watchSeconds).run(signal);
  }

  stop(): void {
    this.#running.abort();
    this.#position = undefined;
    this.#replace([], [], []);
  }

  #unlisted(): Query[] {
    return this.#wanted.filter((query) => {
      const listed = this.#listed.get(scopeId(query));
      return !listed || filterId(listed) !== filterId(query);
    });
  }

  /** The watch goes on from before the earliest list, so it may repeat a change but misses none. */
  async #list(from: Position | undefined, signal: AbortSignal): ReturnType<ListWatch['list']> {
    const { client, now, onChange } = this.options;
    this.#position = undefined;
    let position = from;
    while (!position || !this.filled) {
      const wanted = this.#wanted;
      const due = position ? this.#unlisted() : wanted;
      const listings = [];
      for (const query of listsFor(due)) listings.push(await list(client, query, signal));
      signal.throwIfAborted();
      if (!position) {
        this.#freshness.at = now();
        const [earliest] = listings;
        if (earliest) position = { apiVersion: earliest.apiVersion, resourceVersion: earliest.resourceVersion };
      }
      const objects = listings.flatMap((listing) => listing.objects);
      this.#replace(wanted, due, objects);
      this.error = undefined;
      onChange();
    }
    this.#position = position;
    const path = apiPath(position.apiVersion, KINDS[this.query.kind].plural, this.query.namespace);
    return { path, resourceVersion: position.resourceVersion };
  }

  #apply({ type, object }: WatchEvent): void {
    const { kind } = this.query;
    const head = parseMetadata(kind, object, this.#position?.apiVersion ?? '');
    const kept = type !== 'DELETED' && this.#keep?.test(head);
    if (!kept && !this.#held.has(keyOf(head))) return;
    const whole = parseObject(kind, object);
    if (kept) this.#put(whole);
    else this.#remove(keyOf(head));
    this.options.onChange(whole);
  }

  /** Of what it held, only the parts that are still wanted and were not listed again stay. */
  #replace(wanted: readonly Query[], due: readonly Query[], objects: KubeObject[]): void {
    const { store } = this.options;
    const { kind } = this.query;
    const listedAgain = new Set(due);
    const untouched = wanted.filter((query) => !listedAgain.has(query));
    const staying = union(kind, untouched).keep;
    for (const key of this.#held) {
      const object = store.get(kind, ...partsOf(key));
      if (!object || !staying?.test(object)) this.#remove(key);
    }
    for (const object of objects) this.#put(object);
    for (const query of this.#listed.values()) store.uncover(query);
    for (const query of wanted) store.cover(query, this.#freshness);
    this.#listed = new Map(wanted.map((query) => [scopeId(query), query]));
    this.#keep = union(kind, wanted).keep;
  }

  #put(object: KubeObject): void {
    this.#held.add(keyOf(object));
    this.options.store.put(this.query.kind, object);
  }

  #remove(key: string): void {
    this.#held.delete(key);
    this.options.store.remove(this.query.kind, ...partsOf(key));
  }
}

export function keyOf({ metadata }: KubeObject): string {
  return `${metadata.namespace}/${metadata.name}`;
}

export function partsOf(key: string): [namespace: string, name: string] {
  const [namespace = '', name = ''] = key.split('/');
  return [namespace, name];
}
