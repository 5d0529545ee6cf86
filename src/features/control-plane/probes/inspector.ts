import { causeOf } from '../../../base/errors.ts';
import { Flights, until } from '../../../base/flights.ts';
import { within } from '../../../base/waiting.ts';
import type { Settings } from '../../../config/config.ts';
import type { Planner } from '../../../kube/query.ts';
import { snapshot } from '../../../kube/read.ts';
import { Store } from '../../../kube/store.ts';
import { SecretWithheld } from '../../../topology/cluster-secrets.ts';
import type { ApiServerProbe } from '../../../topology/evidence.ts';
import {
  type ClusterRef,
  controlPlaneIn,
  controlPlaneOfCluster,
  ownCluster,
  workloadKey,
} from '../../../topology/locate.ts';
import { GRANT_SECRETS } from '../../../topology/secret-access.ts';
import type { Sources } from '../../../topology/sources.ts';
import { etcdSettingsIn } from '../settings.ts';
import { probeApiServers } from './api-servers.ts';
import { EtcdProber, type EtcdTimeouts } from './etcd-prober.ts';

/** How long each part of a look may take. */
export interface Timeouts extends EtcdTimeouts {
  readMs: number;
  apiServerMs: number;
}

/** For one change. By default it fits the 2.5 s that a review has for its evidence, so no member is hashed and no etcdctl is run. */
export function reviewTimeouts(settings: Settings, own = false): Timeouts {
  const { timeout, certFile } = etcdSettingsIn(settings);
  // A firewall that drops the probe uses all of its time, so it gets more only where members' health rests on it.
  return {
    readMs: timeout + 900,
    answerMs: timeout,
    hashMs: 0,
    execMs: 0,
    apiServerMs: own && !certFile ? 1500 : 1000,
  };
}

export const SURVEY_TIMEOUTS: Timeouts = {
  readMs: 10_000,
  answerMs: 4000,
  hashMs: 30_000,
  execMs: 15_000,
  apiServerMs: 3000,
};

/** Reads workload clusters and probes control planes on demand. Nothing is watched, and no cluster waits for another. */
export class Inspector {
  readonly #etcd: EtcdProber;
  readonly #reads = new Flights<Store>();
  readonly #apiServers = new Flights<ApiServerProbe[]>();

  constructor(private readonly sources: Sources) {
    this.#etcd = new EtcdProber(sources);
  }

  /** Adds a workload cluster to `view.workloads`. One that cannot be read is added empty, with the cause. */
  async attach(
    view: Store,
    cluster: ClusterRef,
    planner: Planner,
    timeouts: Timeouts,
    signal: AbortSignal,
  ): Promise<void> {
    const { workloads, now } = this.sources;
    const key = workloadKey(cluster);
    const read = (): Promise<Store> =>
      within(timeouts.readMs, undefined, async (bounded) => {
        const client = await workloads.connect(cluster.namespace, cluster.name, bounded);
        return snapshot({ client, now }, planner, bounded);
      });
    try {
      const shared = await until(signal, this.#reads.next(`${key} ${timeouts.readMs}`, read));
      view.workloads.set(key, shared.fork());
    } catch (error) {
      const unread = new Store();
      const secretWithheld = error instanceof SecretWithheld || undefined;
      const remedy = secretWithheld
        ? GRANT_SECRETS
        : `Check the Secret ${key}-kubeconfig, and the way from here to that cluster's API address.`;
      unread.gaps.push({ what: `the workload cluster ${key}`, cause: causeOf(error), remedy });
      unread.evidence.controlPlane = { readFailure: causeOf(error), secretWithheld };
      view.workloads.set(key, unread);
    }
  }

  close(): void {
    this.#etcd.close();
  }

  /** Adds what etcd and the API servers say: those of a workload cluster that is attached, or else of `view` itself. */
  async probe(view: Store, workload: ClusterRef | undefined, timeouts: Timeouts, signal: AbortSignal): Promise<void> {
    const { client, workloads } = this.sources;
    const store = workload ? view.workloads.get(workloadKey(workload)) : view;
    if (!store || store.evidence.controlPlane?.readFailure) return;
    const plane = workload ? controlPlaneOfCluster(view, workload) : controlPlaneIn(view);
    const owner = { own: !workload, cluster: workload ?? ownCluster(view) };
    if (plane.hosts.length === 0) return;
    const urls = plane.hosts.flatMap(({ apiServer }) => apiServer?.url ?? []);
    const key = `${owner.cluster ? workloadKey(owner.cluster) : ''} ${timeouts.apiServerMs} ${urls.join()}`;
    const askApiServers = (): Promise<ApiServerProbe[]> =>
      within(timeouts.apiServerMs, undefined, async (bounded) => {
        const theirs = workload ? await workloads.connect(workload.namespace, workload.name, bounded) : client;
        return probeApiServers(theirs, urls, bounded);
      });
    const [etcd, apiServers] = await Promise.all([
      until(signal, this.#etcd.probe(plane, owner, timeouts)).catch(() => ({
        etcdFailure: 'etcd did not answer in time',
      })),
      until(signal, this.#apiServers.join(key, askApiServers)).catch(() => undefined),
    ]);
    store.evidence.controlPlane = { ...store.evidence.controlPlane, ...etcd, apiServers };
  }
}
