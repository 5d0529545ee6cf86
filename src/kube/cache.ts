import type { Logger } from 'pino';
import { groupBy } from '../base/collections.ts';
import { causeOf } from '../base/errors.ts';
import type { Clock } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { hasStatus } from './api/errors.ts';
import { Controller } from './controller.ts';
import { Informer, type InformerOptions } from './informer.ts';
import type { Kind } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import { type Planner, type Query, scopeId } from './query.ts';
import { gapFor, isGap } from './read.ts';
import { apiServerUrls } from './routing.ts';
import { Store } from './store.ts';

/** The kinds that decide what else to watch. */
const PLANNING_KINDS: readonly Kind[] = [
  'CustomResourceDefinition',
  'Namespace',
  'Service',
  'Ingress',
  'HTTPRoute',
  'Deployment',
  'APIService',
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'DaemonSet',
  'ClusterVersion',
];

/** Each of these has one watch of the whole cluster, however many namespaces it is wanted in. */
const SHARED_KINDS: readonly Kind[] = [
  'Pod',
  'Endpoints',
  'EndpointSlice',
  'ReplicaSet',
  'Deployment',
  'StatefulSet',
  'DaemonSet',
  'PodDisruptionBudget',
  'PersistentVolumeClaim',
];

/** Without `object`, a list came in: that of `namespace`, or of all. */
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
    const isSettled = ({ filled, error, query }: Informer): boolean =>
      filled || hasStatus(error, 404) || isGap(query, error);
    return this.#planned && [...this.#informers.values()].every(isSettled);
  }

  /** The age in milliseconds of the least current watch. */
  get age(): number {
    return Math.max(0, ...[...this.#informers.values()].map(({ age }) => age));
  }

  /** Calls `listener` after each change to one of `kinds`, until `signal` aborts or the returned function is called. */
  onChange(kinds: readonly Kind[], listener: CacheListener, signal?: AbortSignal): () => void {
    const entry = { kinds, listener };
    const stop = (): void => {
      this.#listeners.delete(entry);
    };
    this.#listeners.add(entry);
    signal?.addEventListener('abort', stop, { once: true });
    return stop;
  }

  #follow(queries: Query[]): void {
    const wanted = groupBy(queries, (query) => `${scopeId(watchedFor(query))} ${query.labelSelector ?? ''}`);
    for (const [id, informer] of this.#informers) {
      if (wanted.has(id)) continue;
      informer.stop();
      this.#informers.delete(id);
    }
    for (const [id, parts] of wanted) {
      const informer = this.#informers.get(id);
      if (informer) informer.retarget(parts);
      else if (parts[0]) this.#informers.set(id, this.#start(watchedFor(parts[0]), parts));
    }
    this.#planned = true;
    this.#noteGaps();
  }

  #start(query: Query, parts: Query[]): Informer {
    const { client, now, log } = this.options;
    let failing = false;
    const options: InformerOptions = {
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
    };
    return new Informer(query, options, parts);
  }

  #changed({ kind, ...query }: Query, object?: KubeObject): void {
    const namespace = object?.metadata.namespace ?? query.namespace;
    if (PLANNING_KINDS.includes(kind)) {
      this.#planned = false;
      // A Deployment changes with each of its pods, and seldom in a way that matters here.
      this.controller.enqueue('', object?.kind === 'Deployment' ? 1000 : 0);
    }
    const isEndpoints = kind === 'Endpoints' || kind === 'EndpointSlice';
    const mayBeInDefault = namespace === undefined || namespace === 'default';
    if (isEndpoints && mayBeInDefault) {
      const servers = apiServerUrls(this.view);
      if (servers.length > 0) this.options.client.fallBackTo(servers);
    }
    for (const { kinds, listener } of this.#listeners) {
      if (kinds.includes(kind)) listener(namespace, object);
    }
  }

  #noteGaps(): void {
    const failed = [...this.#informers.values()].filter(({ error }) => error !== undefined && !hasStatus(error, 404));
    this.view.gaps.splice(0, Infinity, ...failed.map(({ query, error }) => gapFor(query, error)));
  }
}

function watchedFor(query: Query): Query {
  return SHARED_KINDS.includes(query.kind) && !query.labelSelector ? { kind: query.kind } : query;
}
