import pLimit from 'p-limit';
import { sameAddress } from '../../base/address.ts';
import { causeOf } from '../../base/errors.ts';
import { within } from '../../base/waiting.ts';
import type { Gatherer } from '../../engine/feature.ts';
import type { KubeClient } from '../../kube/api/client.ts';
import type { Question, Write } from '../../kube/change.ts';
import type { Store } from '../../kube/store.ts';
import { clusterConcerned, type ClusterRef, isSelfHosted, workloadKey } from '../../topology/locate.ts';
import { removalOf } from '../../topology/removal.ts';
import type { Sources } from '../../topology/sources.ts';
import { ADDRESSES } from './evidence.ts';
import {
  addEvidence,
  authorityOf,
  consumersFailOn,
  probeInto,
  probeSite,
  readConsumers,
  readKubeconfigSecret,
} from './examine.ts';
import { Prober } from './prober.ts';
import { checkSignatures } from './signatures.ts';
import { isSilent, type Site, siteOf } from './site.ts';
import { copiesWritten, droppedNames } from './writes.ts';

/** Long enough for one write's mutating and validating reviews to share a probe. */
const REUSE_MS = 1000;
/** A host's removal is not kept waiting for an address that times out. */
const REMOVAL_PROBE_MS = 500;
const WORKLOAD_SURVEY_MS = 10_000;

/** One cluster to examine. `view` is a fork of its own. */
interface Place {
  view: Store;
  client(signal: AbortSignal): Promise<KubeClient>;
  site(): Site;
}

export class AddressGatherer implements Gatherer {
  readonly #prober: Prober;

  constructor(private readonly sources: Sources) {
    this.#prober = new Prober(sources.now, REUSE_MS);
  }

  async gather(view: Store, question: Question, signal: AbortSignal): Promise<void> {
    try {
      if (question.type === 'survey') await this.#surveyAll(view, signal);
      if (question.type === 'write') await this.#forWrite(view, question, signal);
      if (question.type === 'remove-host' && removalOf(view, question)) {
        const cluster = clusterConcerned(view, question);
        const place = cluster ? this.#placeOf(view, cluster) : this.#home(view);
        if (place) await within(REMOVAL_PROBE_MS, signal, (soon) => this.#forRemoval(place, soon));
      }
    } catch (error) {
      noteGap(view, error);
    }
  }

  async #forWrite(view: Store, write: Write, signal: AbortSignal): Promise<void> {
    const { before, after } = copiesWritten(write);
    const dropped = droppedNames(view, write);
    const place = dropped && this.#placeOf(view, dropped.cluster.metadata);
    if (place) return readKubeconfigSecret(place.view, this.sources.client, dropped.cluster, signal);
    if (!after?.address || after.indirect || sameAddress(before?.address, after.address)) return;
    // A kubeconfig Secret is for another cluster, whose CA only the Secret knows.
    const authority =
      after.role === 'secret'
        ? (after.authority ?? '')
        : await authorityOf(this.#home(view).site(), this.sources.client);
    await probeInto(view, [after.address], { prober: this.#prober, authority, signal });
  }

  async #forRemoval(place: Place, signal: AbortSignal): Promise<void> {
    const { cluster } = place.site();
    // The other copies still count if the Secret cannot be read in time.
    const secret = cluster && readKubeconfigSecret(place.view, this.sources.client, cluster, signal);
    await Promise.all([secret?.catch(() => undefined), this.#probe(place, signal)]);
  }

  async #surveyAll(view: Store, signal: AbortSignal): Promise<void> {
    const limit = pLimit(8);
    const surveys = view
      .list('Cluster')
      .flatMap(({ metadata }) => this.#workload(view, metadata) ?? [])
      .map((place) => limit(() => within(WORKLOAD_SURVEY_MS, signal, (soon) => this.#survey(place, soon))));
    await Promise.all([this.#survey(this.#home(view), signal), ...surveys]);
  }

  async #survey(place: Place, signal: AbortSignal): Promise<void> {
    const { view } = place;
    const { cluster, copies } = place.site();
    const read = async (work: (client: KubeClient) => Promise<void>): Promise<void> =>
      place
        .client(signal)
        .then(work)
        .catch((error) => noteGap(view, error));
    await Promise.all([
      cluster &&
        readKubeconfigSecret(view, this.sources.client, cluster, signal).catch((error) => noteGap(view, error)),
      ...copies.map((copy) => read((client) => readConsumers(view, client, copy, signal))),
      copies.some(({ role }) => role === 'cluster-info') &&
        read(async (client) =>
          addEvidence(view, { signatures: await checkSignatures(client, this.sources.now(), signal) }),
        ),
    ]);
    await this.#probe(place, signal);
    await read(async (client) => {
      const corroborated: Record<string, boolean> = {};
      for (const { url } of ADDRESSES.in(view)?.probes.filter((probe) => isSilent(view, probe)) ?? []) {
        corroborated[url] = await consumersFailOn(url, place.site(), client, signal);
      }
      addEvidence(view, { corroborated });
    });
  }

  async #probe(place: Place, signal: AbortSignal): Promise<void> {
    const site = place.site();
    const authority = await authorityOf(site, await place.client(signal).catch(() => undefined));
    await probeSite(place.view, site, { prober: this.#prober, authority, signal });
  }

  #home(view: Store): Place {
    const { client, config } = this.sources;
    return { view, client: () => Promise.resolve(client), site: () => siteOf(view, { settings: config() }) };
  }

  /** Nothing, for a workload cluster that was not read. */
  #placeOf(management: Store, cluster: ClusterRef): Place | undefined {
    return isSelfHosted(management, cluster) ? this.#home(management) : this.#workload(management, cluster);
  }

  #workload(management: Store, { namespace, name }: ClusterRef): Place | undefined {
    const key = workloadKey({ namespace, name });
    const view = management.workloads.get(key)?.fork();
    if (!view) return undefined;
    management.workloads.set(key, view);
    return {
      view,
      client: (signal) => this.sources.workloads.connect(namespace, name, signal),
      site: () => siteOf(view, { settings: this.sources.config(), workload: { management, namespace, name } }),
    };
  }
}

function noteGap(view: Store, error: unknown): void {
  const cause = causeOf(error);
  if (view.gaps.some((gap) => gap.cause === cause)) return;
  view.gaps.push({
    what: 'the copies of the API address',
    cause,
    remedy: 'Check the connection and the permissions.',
  });
}
