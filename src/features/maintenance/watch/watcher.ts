import type { Logger } from 'pino';
import { follow } from '../../../audit/follow.ts';
import { causeOf, InputError } from '../../../base/errors.ts';
import { compare } from '../../../base/text.ts';
import { sleep } from '../../../base/waiting.ts';
import type { Config } from '../../../config/config.ts';
import { type Features, watchesOf } from '../../../engine/features.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { Cache } from '../../../kube/cache.ts';
import type { Kind } from '../../../kube/kinds.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import { apiServerUrls, routesOf } from '../../../kube/routing.ts';
import { homeIn } from '../../../topology/home.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { allProtected } from '../../pods/index.ts';
import { Happenings } from './happenings.ts';
import { OUTLIVES_SECONDS } from './in-cluster/objects.ts';
import { ServiceProbe } from './in-cluster/service-probe.ts';
import { apiServerTarget, type Probe, Probes } from './probes.ts';
import { type Receipt, resultOf, ROUND_MS, TIMEOUT_MS, timeOf } from './receipt.ts';
import { type Sample, Tally } from './tally.ts';

/** Each round sends every target one request on a new connection, and one on a reused one. */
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
  /** Whether to send requests through the protected Services, from pods in the cluster. */
  probe: 'required' | 'if-possible' | 'off';
  /** For those pods, in place of the guard's. */
  image?: string;
  defaultNamespace: string;
  log: Logger;
}

/** Probes a cluster and follows what happens in it, until it is stopped. It writes nothing but the probe's pods. */
export class Watcher {
  readonly #cache: Cache;
  readonly #probes: Probes;
  readonly #happenings = new Happenings();
  readonly #tallies = new Map<string, Tally>();
  readonly #inFlight = new Set<Promise<void>>();
  readonly #gaps: string[] = [];
  readonly #stopping = new AbortController();
  /** A cache that stops is emptied, and the pods' last results are judged by it after the watch has ended. */
  readonly #closing = new AbortController();
  /** The API server's time when the watch began, and this machine's steady clock from there. */
  #origin = 0;
  #startedAt = Infinity;
  #endedAt = Infinity;
  /** When an API server last answered. Without that, the watches may be silent because they are cut off. */
  #answeredAt = -Infinity;
  #serviceProbe: ServiceProbe | undefined;
  #isProbing = false;
  #everyMs = ROUND_MS;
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
    void cache.controller.run(this.#closing.signal, { log: this.options.log });
    for (const deadline = performance.now() + FILL_WITHIN_MS; !cache.filled && performance.now() < deadline;)
      await sleep(50);
    this.#origin = client.now() - performance.now();
    if (this.options.probe !== 'off') await this.#startServiceProbe();
    this.#startedAt = this.#now();
    if (cache.filled) this.#answeredAt = this.#startedAt;
    this.#gaps.push(...cache.view.gaps.map(({ what, cause }) => `${what}: ${cause}`));
    cache.onChange(['Node', 'Pod', 'Endpoints', 'EndpointSlice'], () => (this.#changed = true), signal);
    // A Service can be without a backend for less than a round.
    cache.onChange(['Endpoints', 'EndpointSlice'], (namespace) => this.#lookAtServices(namespace), signal);
    void this.#followDecisions(signal);

    const pauseMs = this.#round();
    await Promise.all(this.#inFlight);
    void this.#keepProbing(pauseMs, signal);
  }

  async finish(command?: Receipt['command']): Promise<Omit<Receipt, 'cluster'>> {
    await sleep(AFTERMATH_MS);
    this.#stopping.abort();
    const end = (this.#endedAt = this.#now());
    await Promise.all(this.#inFlight);
    const probe = this.#isProbing ? this.#serviceProbe : undefined;
    if (probe) this.#gaps.push(...(await probe.finish(end)));
    await this.#removeServiceProbe();
    const tallies = this.tallies.sort((a, b) => compare(a.target, b.target));
    for (const tally of tallies) tally.explain(this.#happenings.before, Infinity);
    const targets = tallies.map((tally) => tally.receipt(end, this.#startedAt));
    for (const one of targets) if (!one.connections) one.notProbed = probe?.whyNot(one.target);
    return {
      result: resultOf(targets, this.#probes.address, command),
      command,
      from: timeOf(this.#startedAt),
      to: timeOf(end),
      requests: this.#requests,
      targets,
      happenings: this.#happenings.list(),
      gaps: this.#gaps,
    };
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    this.#closing.abort();
    this.#probes.close();
    await this.#removeServiceProbe();
  }

  async #startServiceProbe(): Promise<void> {
    const onSample = (target: string, sample: Sample): void => {
      if (sample.at < this.#startedAt || sample.at > this.#endedAt) return;
      this.#requests++;
      this.#tallyOf(target).add(sample);
    };
    this.#stopping.signal.throwIfAborted();
    this.#serviceProbe = new ServiceProbe({
      ...this.options,
      view: this.#cache.view,
      now: () => this.#now(),
      onSample,
    });
    try {
      await this.#serviceProbe.start();
      this.#isProbing = true;
    } catch (error) {
      this.#stopping.signal.throwIfAborted();
      const problem = `the probe cannot start: ${causeOf(error)}`;
      if (this.options.probe === 'required') throw new InputError(problem);
      this.#gaps.push(`requests through the Services: ${problem}`);
      await this.#removeServiceProbe();
    }
  }

  async #removeServiceProbe(): Promise<void> {
    await this.#serviceProbe?.remove().catch((error: unknown) => {
      this.#gaps.push(`the probe's removal, which Kubernetes does within ${OUTLIVES_SECONDS} s: ${causeOf(error)}`);
    });
  }

  async #keepProbing(firstPauseMs: number, signal: AbortSignal): Promise<void> {
    await sleep(firstPauseMs, signal);
    while (!signal.aborted) await sleep(this.#round(), signal);
  }

  /** Returns how long to wait before the next one. */
  #round(): number {
    const { view } = this.#cache;
    const at = this.#now();
    if (this.#changed) {
      this.#happenings.observe(view, at);
      for (const { name, apiServer } of controlPlaneIn(view).hosts)
        if (apiServer?.url) this.#tallyOf(apiServerTarget(apiServer.url)).host = name;
    }
    this.#changed = false;
    const probes = this.#probes.all(view);
    const everyMs = Math.max(ROUND_MS, (2000 * probes.length) / MOST_REQUESTS_A_SECOND);
    this.#everyMs = everyMs;
    for (const probe of probes) {
      for (const connection of ['new', 'reused'] as const) {
        const sending: Promise<void> = this.#send(probe, { at, everyMs, connection }).finally(() =>
          this.#inFlight.delete(sending),
        );
        this.#inFlight.add(sending);
      }
    }
    const asked = new Set([...probes.map(({ target }) => target), ...this.#lookAtServices()]);
    const knowsRotation = this.#isViewLive && apiServerUrls(view).length > 0;
    for (const tally of this.#tallies.values()) {
      if (!asked.has(tally.target)) {
        tally.pause(at);
        if (knowsRotation && isApiServer(tally.target)) tally.outOfRotation(at, everyMs);
      }
      tally.explain(this.#happenings.before, at);
    }
    return everyMs;
  }

  async #send(probe: Probe, sample: Required<Pick<Sample, 'at' | 'everyMs' | 'connection'>>): Promise<void> {
    this.#requests++;
    const tally = this.#tallyOf(probe.target);
    const outcome = await probe.send(sample.connection);
    if (outcome === 'out-of-rotation') return tally.outOfRotation(sample.at, sample.everyMs);
    if (outcome.failure === undefined && isApiServer(probe.target)) this.#answeredAt = this.#now();
    tally.add({ ...sample, ...outcome });
  }

  get #isViewLive(): boolean {
    return this.#now() - this.#answeredAt <= this.#everyMs + TIMEOUT_MS;
  }

  /** Returns the targets that it looked at. */
  #lookAtServices(only?: string): string[] {
    const { view } = this.#cache;
    return allProtected(view, this.options.config).flatMap(({ service }) => {
      const { namespace, name } = service.metadata;
      if ((only ?? namespace) !== namespace || !view.covers('EndpointSlice', namespace)) return [];
      const failure = routesOf(view, namespace, name).length > 0 ? undefined : 'it has no ready endpoint';
      if (this.#isViewLive) this.#tallyOf(nameOf(service)).add({ at: this.#now(), everyMs: this.#everyMs, failure });
      return nameOf(service);
    });
  }

  #tallyOf(target: string): Tally {
    const tally = this.#tallies.get(target) ?? new Tally(target);
    this.#tallies.set(target, tally);
    return tally;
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

function isApiServer(target: string): boolean {
  return target.startsWith('apiserver/');
}
