import type { Logger } from 'pino';
import { follow } from '../../../audit/follow.ts';
import { causeOf } from '../../../base/errors.ts';
import { compare } from '../../../base/text.ts';
import { sleep } from '../../../base/waiting.ts';
import type { Config } from '../../../config/config.ts';
import { type Features, watchesOf } from '../../../engine/features.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { Cache } from '../../../kube/cache.ts';
import type { Kind } from '../../../kube/kinds.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import { routesOf } from '../../../kube/routing.ts';
import { homeIn } from '../../../topology/home.ts';
import { allProtected } from '../../pods/index.ts';
import { Happenings } from './happenings.ts';
import { Probes } from './probes.ts';
import { type Receipt, timeOf } from './receipt.ts';
import { type Sample, Tally } from './tally.ts';

/** Each round sends every target one request on a new connection, and one on a reused one. */
const ROUND_MS = 200;
const MOST_REQUESTS_A_SECOND = 80;
const FILL_WITHIN_MS = 60_000;
/** For the last removal's effects, and the guard's last decisions. */
const AFTERMATH_MS = 2000;

/** The kinds that decide what is protected, and those that show what happens. */
const KINDS: readonly Kind[] = [
  ...(['CustomResourceDefinition', 'Namespace', 'Service', 'APIService', 'Ingress', 'HTTPRoute'] as const),
  ...(['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration', 'ClusterVersion'] as const),
  ...(['Node', 'Pod', 'Endpoints', 'EndpointSlice'] as const),
];

export interface WatcherOptions {
  client: KubeClient;
  features: Features;
  config: Config;
  urls: readonly URL[];
  log: Logger;
}

/** Probes a cluster and follows what happens in it, until it is stopped. It only reads. */
export class Watcher {
  readonly #cache: Cache;
  readonly #probes: Probes;
  readonly #happenings = new Happenings();
  readonly #tallies = new Map<string, Tally>();
  readonly #inFlight = new Set<Promise<void>>();
  readonly #gaps: string[] = [];
  readonly #stopping = new AbortController();
  /** The API server's time when the watch began, and this machine's steady clock from there. */
  #origin = 0;
  #startedAt = 0;
  #requests = 0;
  #changed = true;

  constructor(private readonly options: WatcherOptions) {
    const { client, features, config, urls } = options;
    this.#cache = new Cache({
      client,
      now: client.now,
      log: this.options.log,
      planner: (view) => watchesOf(features, view, config).filter(({ kind }) => KINDS.includes(kind)),
    });
    this.#probes = new Probes(client, urls);
  }

  get tallies(): Tally[] {
    return [...this.#tallies.values()];
  }

  get requests(): number {
    return this.#requests;
  }

  /** Resolves once every target has been asked, so that what fails already is known. */
  async start(): Promise<void> {
    const { client } = this.options;
    const { signal } = this.#stopping;
    const cache = this.#cache;
    void cache.controller.run(signal, { log: this.options.log });
    for (const deadline = performance.now() + FILL_WITHIN_MS; !cache.filled && performance.now() < deadline;)
      await sleep(50);
    this.#origin = client.now() - performance.now();
    this.#startedAt = this.#now();
    this.#gaps.push(...cache.view.gaps.map(({ what, cause }) => `${what}: ${cause}`));
    cache.onChange(['Node', 'Pod', 'Endpoints', 'EndpointSlice'], () => (this.#changed = true), signal);
    // A Service can be without a backend for less than a round.
    cache.onChange(['Endpoints', 'EndpointSlice'], (namespace) => this.#lookAtServices(namespace), signal);
    void this.#followDecisions(signal);

    const pauseMs = this.#round();
    await Promise.all(this.#inFlight);
    void this.#keepProbing(pauseMs, signal);
  }

  async finish(): Promise<Omit<Receipt, 'cluster' | 'command'>> {
    await sleep(AFTERMATH_MS);
    this.#stopping.abort();
    const end = this.#now();
    await Promise.all(this.#inFlight);
    const tallies = this.tallies.sort((a, b) => compare(a.target, b.target));
    for (const tally of tallies) tally.explain(this.#happenings.before, Infinity);
    return {
      from: timeOf(this.#startedAt),
      to: timeOf(end),
      requests: this.#requests,
      targets: tallies.map((tally) => tally.receipt(end)),
      happenings: this.#happenings.list(),
      gaps: this.#gaps,
    };
  }

  close(): void {
    this.#stopping.abort();
    this.#probes.close();
  }

  async #keepProbing(firstPauseMs: number, signal: AbortSignal): Promise<void> {
    await sleep(firstPauseMs, signal);
    while (!signal.aborted) await sleep(this.#round(), signal);
  }

  /** Returns how long to wait before the next one. */
  #round(): number {
    const { view } = this.#cache;
    const at = this.#now();
    if (this.#changed) this.#happenings.observe(view, at);
    this.#changed = false;
    const probes = this.#probes.all(view);
    for (const probe of probes) {
      for (const connection of ['new', 'reused'] as const) {
        this.#requests++;
        const sending: Promise<void> = probe
          .send(connection)
          .then((failure) => (failure === null ? undefined : this.#add(probe.target, { at, connection, failure })))
          .finally(() => this.#inFlight.delete(sending));
        this.#inFlight.add(sending);
      }
    }
    const asked = new Set([...probes.map(({ target }) => target), ...this.#lookAtServices()]);
    for (const tally of this.#tallies.values()) {
      if (!asked.has(tally.target)) tally.pause(at);
      tally.explain(this.#happenings.before, at);
    }
    return Math.max(ROUND_MS, (2000 * probes.length) / MOST_REQUESTS_A_SECOND);
  }

  /** Returns the targets that it looked at. */
  #lookAtServices(only?: string): string[] {
    const { view } = this.#cache;
    return allProtected(view, this.options.config).flatMap(({ service }) => {
      const { namespace, name } = service.metadata;
      if ((only ?? namespace) !== namespace || !view.covers('EndpointSlice', namespace)) return [];
      const failure = routesOf(view, namespace, name).length > 0 ? undefined : 'it has no ready endpoint';
      this.#add(nameOf(service), { at: this.#now(), failure });
      return nameOf(service);
    });
  }

  #add(target: string, sample: Sample): void {
    const tally = this.#tallies.get(target) ?? new Tally(target);
    this.#tallies.set(target, tally);
    tally.add(sample);
  }

  async #followDecisions(signal: AbortSignal): Promise<void> {
    const follower: Parameters<typeof follow>[2] = {
      onEntries: (entries) =>
        entries
          .filter(({ lastAt }) => Date.parse(lastAt) >= this.#startedAt)
          .forEach((one) => this.#happenings.decided(one)),
      onLoss: () => undefined,
    };
    await follow(this.options.client, homeIn(this.#cache.view), follower, signal).catch((error: unknown) => {
      if (!signal.aborted) this.#gaps.push(`the guard's decisions: ${causeOf(error)}`);
    });
  }

  #now(): number {
    return Math.round(this.#origin + performance.now());
  }
}
