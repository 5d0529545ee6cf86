import type { Logger } from 'pino';
import { groupBy } from '../base/collections.ts';
import { causeOf } from '../base/errors.ts';
import { Bell, type Clock } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { hasStatus } from './api/errors.ts';
import type { Kind } from './kinds.ts';
import { type Planner, type Query, scopeId } from './query.ts';
import { gapFor, isGap } from './read.ts';
import { Reflector } from './reflector.ts';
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

/** Each of these has one watch of the whole cluster, however many namespaces it is wanted in. */
const SHARED_KINDS: readonly Kind[] = [
  'Pod',
  'Endpoints',
  'EndpointSlice',
  'ReplicaSet',
  'Deployment',
  'DaemonSet',
  'PodDisruptionBudget',
  'PersistentVolumeClaim',
];

export interface LiveOptions {
  client: KubeClient;
  planner: Planner;
  now: Clock;
  log: Logger;
}

/** A view that watches keep current. The watches follow the plan, which follows the view. */
export class LiveCluster {
  /** Fork it before adding evidence. */
  readonly view = new Store();

  readonly #reflectors = new Map<string, Reflector>();
  readonly #listeners = new Set<(kind: Kind, namespace: string | undefined) => void>();
  readonly #replan = new Bell();
  #planned = false;

  constructor(private readonly options: LiveOptions) {}

  /** Every planned list is in, or was refused: what is missing then will not come by waiting. */
  get filled(): boolean {
    return (
      this.#planned &&
      [...this.#reflectors.values()].every(
        (reflector) => reflector.filled || hasStatus(reflector.error, 404) || isGap(reflector.query, reflector.error),
      )
    );
  }

  /** The age in milliseconds of the least current watch. */
  get age(): number {
    return Math.max(0, ...[...this.#reflectors.values()].map(({ age }) => age));
  }

  /** Calls `listener` after each change to one of `kinds`, until the returned function is called. */
  onChange(kinds: readonly Kind[], listener: (namespace: string | undefined) => void): () => void {
    const filtered = (kind: Kind, namespace: string | undefined): void => {
      if (kinds.includes(kind)) listener(namespace);
    };
    this.#listeners.add(filtered);
    return () => void this.#listeners.delete(filtered);
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#follow(this.options.planner(this.view));
      await this.#replan.wait(10_000, signal);
    }
    for (const reflector of this.#reflectors.values()) reflector.stop();
  }

  #follow(queries: Query[]): void {
    const wanted = groupBy(queries, (query) => watchId(watchedFor(query)));
    for (const [id, reflector] of this.#reflectors) {
      if (wanted.has(id)) continue;
      reflector.stop();
      this.#reflectors.delete(id);
    }
    for (const [id, parts] of wanted) {
      const reflector = this.#reflectors.get(id);
      if (reflector) reflector.retarget(parts);
      else if (parts[0]) this.#reflectors.set(id, this.#start(watchedFor(parts[0]), parts));
    }
    this.#planned = true;
    this.#noteGaps();
  }

  #start(query: Query, parts: Query[]): Reflector {
    const { client, now, log } = this.options;
    let failing = false;
    return new Reflector(
      query,
      {
        client,
        now,
        store: this.view,
        onChange: (namespace) => {
          if (failing) {
            failing = false;
            log.info({ watch: scopeId(query) }, 'watch restored');
            this.#noteGaps();
          }
          this.#changed(query.kind, namespace);
        },
        onError: (error) => {
          // A custom kind is asked for before the definitions are in, so its absence is no failure.
          if (failing || hasStatus(error, 404)) return;
          failing = true;
          log.warn({ watch: scopeId(query), cause: causeOf(error) }, 'watch failed; retrying');
          this.#noteGaps();
        },
      },
      parts,
    );
  }

  #changed(kind: Kind, namespace: string | undefined): void {
    if (PLANNING_KINDS.includes(kind)) {
      this.#planned = false;
      this.#replan.ring();
    }
    if ((namespace ?? 'default') === 'default' && (kind === 'Endpoints' || kind === 'EndpointSlice')) {
      const servers = apiServerUrls(this.view);
      if (servers.length > 0) this.options.client.fallBackTo(servers);
    }
    for (const listener of this.#listeners) listener(kind, namespace);
  }

  #noteGaps(): void {
    const failed = [...this.#reflectors.values()].filter(({ error }) => error !== undefined && !hasStatus(error, 404));
    this.view.gaps.splice(0, Infinity, ...failed.map(({ query, error }) => gapFor(query, error)));
  }
}

function watchedFor(query: Query): Query {
  return SHARED_KINDS.includes(query.kind) && !query.labelSelector ? { kind: query.kind } : query;
}

function watchId(query: Query): string {
  return `${scopeId(query)} ${query.labelSelector ?? ''}`;
}
