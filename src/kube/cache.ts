import type { Logger } from 'pino';
import { causeOf } from '../base/errors.ts';
import { Bell, type Clock } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { hasStatus } from './api/errors.ts';
import { Feed } from './informer.ts';
import type { Kind } from './kinds.ts';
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

  readonly #feeds = new Map<string, Feed>();
  readonly #listeners = new Set<(kind: Kind, namespace: string | undefined) => void>();
  readonly #replan = new Bell();
  #planned = false;

  constructor(private readonly options: LiveOptions) {}

  /** Every planned list is in, or was refused: what is missing then will not come by waiting. */
  get filled(): boolean {
    return (
      this.#planned &&
      [...this.#feeds.values()].every(
        (feed) => feed.filled || hasStatus(feed.error, 404) || isGap(feed.query, feed.error),
      )
    );
  }

  /** The age in milliseconds of the least current watch. */
  get age(): number {
    const now = this.options.now();
    const ages = [...this.#feeds.values()].map(({ query }) => this.view.ageOf(query.kind, query.namespace ?? '', now));
    return Math.max(0, ...ages.filter(Number.isFinite));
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
    for (const feed of this.#feeds.values()) feed.stop();
  }

  #follow(queries: Query[]): void {
    const wanted = new Map(queries.map((query) => [scopeId(query), query]));
    for (const [id, feed] of this.#feeds) {
      if (wanted.has(id)) continue;
      feed.stop();
      this.#feeds.delete(id);
    }
    for (const [id, query] of wanted) {
      const feed = this.#feeds.get(id);
      if (!feed) this.#feeds.set(id, this.#start(query));
      else if (filterId(feed.query) !== filterId(query)) feed.retarget(query);
    }
    this.#planned = true;
    this.#noteGaps();
  }

  #start(query: Query): Feed {
    const { client, now, log } = this.options;
    let failing = false;
    return new Feed(query, {
      client,
      now,
      store: this.view,
      onChange: () => {
        if (failing) {
          failing = false;
          log.info({ watch: scopeId(query) }, 'watch restored');
          this.#noteGaps();
        }
        this.#changed(query);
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

  #changed({ kind, namespace }: Query): void {
    if (PLANNING_KINDS.includes(kind)) {
      this.#planned = false;
      this.#replan.ring();
    }
    if (namespace === 'default' && (kind === 'Endpoints' || kind === 'EndpointSlice')) {
      const servers = apiServerUrls(this.view);
      if (servers.length > 0) this.options.client.fallBackTo(servers);
    }
    for (const listener of this.#listeners) listener(kind, namespace);
  }

  #noteGaps(): void {
    const failed = [...this.#feeds.values()].filter(({ error }) => error !== undefined && !hasStatus(error, 404));
    this.view.gaps.splice(0, Infinity, ...failed.map(({ query, error }) => gapFor(query, error)));
  }
}
