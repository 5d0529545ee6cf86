import type { Address } from '../../../base/address.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { snapshot } from '../../../kube/read.ts';
import { Store } from '../../../kube/store.ts';
import type { ClusterRef } from '../../../topology/locate.ts';
import type { Sources } from '../../../topology/sources.ts';
import { staleConsumers } from '../consumers.ts';
import { type AddressCopy, lastWriteOf } from '../copies.ts';
import { type AddressEvidence, type Probe, ADDRESSES } from '../evidence.ts';
import {
  addEvidence,
  authorityOf,
  consumersFailOn,
  probeSite,
  readConsumers,
  readKubeconfigSecret,
} from '../examine.ts';
import type { Prober } from '../prober.ts';
import { addressQueries } from '../queries.ts';
import { recordOn } from '../repair-record.ts';
import { addressSettingsIn } from '../settings.ts';
import { isSilent, type Site, siteOf, wantedAt } from '../site.ts';
import { isHostRefused } from './refusal-witness.ts';

/** How often pods that are known to be stale are looked at again. */
const RECHECK_MS = 300_000;
/** While a kube-proxy is restarted to be a witness: how often its log is read, and for how long. */
const ASK_AGAIN_MS = 1000;
const AWAIT_WITNESS_MS = 30_000;

export interface Observation {
  site: Site;
  /** Cluster API's Secret is in the management cluster, and every other copy in the cluster itself. */
  clientFor(copy: AddressCopy): KubeClient;
}

/** Looks at one cluster's copies again and again, and remembers what no single look shows. */
export class AddressObserver {
  /** The addresses that refuse the probe, and that no host could be asked about in the last look. */
  readonly unwitnessed = new Set<string>();

  readonly #failingSince = new Map<string, number>();
  readonly #witnessed = new Map<string, { failing: boolean | undefined; until: number }>();
  readonly #addresses = new Map<string, string>();
  readonly #formerly: Record<string, string> = {};
  /** What is read only when a copy changes, so that an idle guard sends the API server nothing. */
  #details:
    { fingerprint: string; until: number; stale: Pod[]; secret: AddressEvidence['kubeconfigSecret'] } | undefined;

  constructor(
    private readonly sources: Sources,
    private readonly prober: Prober,
    private readonly workload?: ClusterRef,
    private readonly to?: string,
  ) {}

  /** `home` is the guard's own cluster. */
  async look(home: Store, signal: AbortSignal): Promise<Observation> {
    const { sources, prober } = this;
    const workload = this.workload && { ...this.workload, management: home };
    const vantage = { settings: sources.config(), workload, to: this.to };
    let { client } = sources;
    let view = home.fork();
    if (this.workload) {
      client = await sources.workloads.connect(this.workload.namespace, this.workload.name, signal);
      // The Secret's own address may be the dead one.
      const declared = siteOf(new Store(), vantage).declared?.url;
      if (declared) client.fallBackTo([declared]);
      view = await snapshot({ client, now: sources.now }, addressQueries, signal);
    }
    this.#noteChanges(siteOf(view, vantage));
    await this.#addDetails(view, siteOf(view, vantage), client, signal);
    const site = siteOf(view, vantage);
    await probeSite(view, site, { prober, authority: await authorityOf(site, client), signal });
    this.#noteFailures(view);
    await this.#corroborate(view, site, client, signal);
    return { site, clientFor: ({ role }) => (role === 'secret' ? sources.client : client) };
  }

  /** How long every probe of this address has failed. */
  failingFor(address: Address): number {
    return this.sources.now() - (this.#failingSince.get(keyOf(address)) ?? Infinity);
  }

  /** After a repair, or a look that failed. */
  forgetDetails(): void {
    this.#details = undefined;
  }

  #noteChanges({ copies }: Site): void {
    for (const { object, address } of copies) {
      const last = this.#addresses.get(nameOf(object));
      if (!address || last === address.url) continue;
      if (last) this.#formerly[nameOf(object)] = last;
      this.#addresses.set(nameOf(object), address.url);
    }
  }

  async #addDetails(view: Store, { copies, cluster }: Site, client: KubeClient, signal: AbortSignal): Promise<void> {
    const { now } = this.sources;
    addEvidence(view, { formerly: { ...this.#formerly } });
    const fingerprint = JSON.stringify(
      copies.map((copy) => [copy.address, lastWriteOf(copy)?.time, recordOn(copy.object)]),
    );
    if (this.#details?.fingerprint === fingerprint && now() < this.#details.until) {
      for (const pod of this.#details.stale) view.put('Pod', pod);
      return addEvidence(view, { kubeconfigSecret: this.#details.secret });
    }
    if (cluster) await readKubeconfigSecret(view, this.sources.client, cluster, signal);
    for (const copy of copies) {
      await readConsumers(view, client, copy, signal);
      const name = nameOf(copy.object);
      const former = ADDRESSES.in(view)?.formerly?.[name];
      if (former && staleConsumers(view, copy).length > 0) this.#formerly[name] = former;
      else delete this.#formerly[name];
    }
    const stale = copies.flatMap((copy) => staleConsumers(view, copy));
    const until = stale.length > 0 || this.workload ? now() + RECHECK_MS : Infinity;
    this.#details = { fingerprint, until, stale, secret: ADDRESSES.in(view)?.kubeconfigSecret };
  }

  /** Pods are asked only about an address that would otherwise be replaced, and once in every `failingFor`. */
  async #corroborate(view: Store, site: Site, client: KubeClient, signal: AbortSignal): Promise<void> {
    const { config, now } = this.sources;
    const { failingFor } = addressSettingsIn(config());
    this.unwitnessed.clear();
    const hasReplacement = wantedAt(site) !== undefined;
    const failed = hasReplacement ? failingProbesIn(view).filter((probe) => this.failingFor(probe) >= failingFor) : [];
    for (const [url, { until }] of this.#witnessed) {
      if (!failed.some((probe) => probe.url === url) || now() >= until) this.#witnessed.delete(url);
    }
    for (const probe of failed.filter(({ url }) => !this.#witnessed.has(url))) {
      const failing = await this.#failsElsewhere(probe, site, client, signal);
      this.#witnessed.set(probe.url, { failing, until: now() + (failing === undefined ? ASK_AGAIN_MS : failingFor) });
    }
    const corroborated = [...this.#witnessed].map(([url, { failing }]) => [url, failing === true] as const);
    addEvidence(view, { corroborated: Object.fromEntries(corroborated) });
  }

  /** Undefined if there is no witness yet. */
  async #failsElsewhere(
    probe: Probe,
    site: Site,
    client: KubeClient,
    signal: AbortSignal,
  ): Promise<boolean | undefined> {
    if (await consumersFailOn(probe.url, site, client, signal)) return true;
    if (probe.result !== 'refused' || isSilent(site.view, probe) || this.workload) return false;
    const isRefused = await isHostRefused(probe.url, site, client, signal);
    if (isRefused !== undefined) return isRefused;
    const isAwaited = this.failingFor(probe) < addressSettingsIn(this.sources.config()).failingFor + AWAIT_WITNESS_MS;
    if (isAwaited) this.unwitnessed.add(probe.url);
    return isAwaited ? undefined : false;
  }

  #noteFailures(view: Store): void {
    const failing = failingProbesIn(view).map(keyOf);
    for (const key of this.#failingSince.keys()) if (!failing.includes(key)) this.#failingSince.delete(key);
    for (const key of failing) if (!this.#failingSince.has(key)) this.#failingSince.set(key, this.sources.now());
  }
}

function failingProbesIn(view: Store): Probe[] {
  const probes = ADDRESSES.in(view)?.probes ?? [];
  return probes.filter(({ result }) => result !== 'good');
}

function keyOf({ url, serverName = '' }: Address): string {
  return `${url} ${serverName}`;
}
