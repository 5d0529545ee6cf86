import type { Logger } from 'pino';
import { causeOf } from '../base/errors.ts';
import type { Clock } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { hasStatus } from './api/errors.ts';
import { Controller } from './controller.ts';
import { Informer } from './informer.ts';
import type { Kind } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import { filterId, type Planner, type Query, scopeId } from './query.ts';
import { gapFor, isGap } from './read.ts';
import { apiServerUrls } from './routing.ts';
import { Store } from './store.ts';

/** The kinds that decide what else to watch. */
const PLANNING_KINDS: readonly Kind[] = [
  'CustomResourceDefinition',
  'Service',
  'APIService',
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'DaemonSet',
  'ClusterVersion',
];

/** Without `object`, a whole list was replaced: that of `namespace`, or of all. */
export type CacheListener = (namespace: string | undefined, object: KubeObject | undefined) => void;

export interface CacheOptions {
  client: KubeClient;
  planner: Planner;
  now: Clock;
  log: Logger;
}

/** A view that watches keep current. The watches follow the plan, which follows the view. */
export class Cache {
  /** Fork it before adding evidence. */
  readonly view = new Store();
  /** Starts and stops the informers. Enqueue it when the plan may have changed. */
  readonly controller = new Controller({
    name: 'informers',
    watch: (enqueue, signal) => {
      signal.addEventListener('abort', () => this.#follow([]));
      enqueue();
    },
    reconcile: (_, signal) => {
      if (!signal.aborted) this.#follow(this.options.planner(this.view));
      return Promise.resolve({ requeueAfter: 10_000 });
    },
  });

  readonly #informers = new Map<string, Informer>();
  readonly #listeners = new Set<{ kinds: readonly Kind[]; listener: CacheListener }>();
  #planned = false;

  constructor(private readonly options: CacheOptions) {}

  /** Every planned list is in, or was refused: what is missing then will not come by waiting. */
  get filled(): boolean {
    return (
      this.#planned &&
      [...this.#informers.values()].every(
        (informer) => informer.filled || hasStatus(informer.error, 404) || isGap(informer.query, informer.error),
      )
    );
  }

  /** The age in milliseconds of the least current watch. */
  get age(): number {
    const now = this.options.now();
    const ages = [...this.#informers.values()].map(({ query }) =>
      this.view.ageOf(query.kind, query.namespace ?? '', now),
    );
    return Math.max(0, ...ages.filter(Number.isFinite));
  }

  /** Calls `listener` after each change to one of `kinds`, until `signal` aborts or the returned function is called. */
  onChange(kinds: readonly Kind[], listener: CacheListener, signal?: AbortSignal): () => void {
    const entry = { kinds, listener };
    const stop = (): void => void this.#listeners.delete(entry);
    this.#listeners.add(entry);
    signal?.addEventListener('abort', stop, { once: true });
    return stop;
  }

  #follow(queries: Query[]): void {
    const wanted = new Map(queries.map((query) => [scopeId(query), query]));
    for (const [id, informer] of this.#informers) {
      if (wanted.has(id)) continue;
      informer.stop();
      this.#informers.delete(id);
    }
    for (const [id, query] of wanted) {
      const informer = this.#informers.get(id);
      if (!informer) this.#informers.set(id, this.#start(query));
      else if (filterId(informer.query) !== filterId(query)) informer.retarget(query);
    }
    this.#planned = true;
    this.#noteGaps();
  }

  #start(query: Query): Informer {
    const { client, now, log } = this.options;
    let failing = false;
    return new Informer(query, {
      client,
      now,
      store: this.view,
      onChange: (object) => {
        if (failing) {
          failing = false;
          log.info({ watch: scopeId(query) }, 'watch restored');
          this.#noteGaps();
        }
        this.#changed(query, object);
      },
      onError: (error) => {
        // A custom kind is asked for before the definitions are in, so its absence is no failure.
        if (failing || hasStatus(error, 404)) return;
        failing = true;
        log.warn({ watch: scopeId(query), cause: causeOf(error) }, 'watch failed; retrying');
        this.#noteGaps();
      },
    });
  }

  #changed({ kind, namespace }: Query, object?: KubeObject): void {
    if (PLANNING_KINDS.includes(kind)) {
      this.#planned = false;
      this.controller.enqueue();
    }
    if (namespace === 'default' && (kind === 'Endpoints' || kind === 'EndpointSlice')) {
      const servers = apiServerUrls(this.view);
      if (servers.length > 0) this.options.client.fallBackTo(servers);
    }
    for (const { kinds, listener } of this.#listeners) {
      if (kinds.includes(kind)) listener(object?.metadata.namespace ?? namespace, object);
    }
  }

  #noteGaps(): void {
    const failed = [...this.#informers.values()].filter(({ error }) => error !== undefined && !hasStatus(error, 404));
    this.view.gaps.splice(0, Infinity, ...failed.map(({ query, error }) => gapFor(query, error)));
  }
}
