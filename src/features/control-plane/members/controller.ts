import type { Runtime } from '../../../engine/feature.ts';
import { observation } from '../../../engine/policy.ts';
import { differInHash } from '../../../etcd/divergence.ts';
import { Controller, type Result } from '../../../kube/controller.ts';
import { partsOf } from '../../../kube/informer.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import {
  type ClusterRef,
  controlPlaneIn,
  controlPlaneOfCluster,
  machinesOf,
  ownCluster,
  workloadClustersOf,
  workloadKey,
} from '../../../topology/locate.ts';
import { freshHostQueries } from '../../../topology/queries.ts';
import { Inspector, SURVEY_TIMEOUTS } from '../probes/inspector.ts';
import { etcdSettingsIn } from '../settings.ts';
import { recordHashes } from './hash-record.ts';
import { recordOfAnswers, recordOfVotersSeen, writeMemberRecord } from './record.ts';
import { DivergenceReporter, type Reporting } from './reporter.ts';

/** However many workload clusters there are, one a second is visited at most. */
const SHORTEST_PAUSE_MS = 1000;
/** How often the guard's own etcd is asked for its members while `etcd.checkEvery` is off. */
const LIST_EVERY_MS = 20_000;
/** etcd's last answer is kept through failures for this long: `exec` is likeliest to fail when a host has just died. */
const ANSWER_LASTS_MS = 2 * 60_000;
/** A record of hashes outlives two rounds of visits by this much, which covers a change of leader. */
const RECORD_MARGIN_MS = 60_000;
/** The key of the guard's own cluster. A workload cluster's is `NAMESPACE/NAME`, and the empty key picks the next. */
const OWN = 'own';

/** Asks each control plane's etcd in turn, keeps what reviews need of the answers, and reports a divergence. */
export function membersController(runtime: Runtime, onDiverged: (cluster: ClusterRef) => void): Controller {
  const visitor = new Visitor(runtime, onDiverged);
  let turn = 0;
  const pickWorkload = (): Result => {
    const workloads = comparedWorkloads(runtime);
    if (etcdSettingsIn(runtime.config()).checkEvery > 0 && workloads.length > 0) {
      controller.enqueue(workloads[turn++ % workloads.length]);
    }
    return { requeueAfter: roundMsOf(runtime) / Math.max(1, workloads.length) };
  };
  const controller: Controller = new Controller({
    name: 'etcd-divergence',
    workers: 32,
    watch(enqueue, signal) {
      signal.addEventListener('abort', () => visitor.close());
      enqueue(OWN);
      enqueue('', Math.max(SHORTEST_PAUSE_MS, etcdSettingsIn(runtime.config()).checkEvery));
    },
    async reconcile(key, signal) {
      if (key === '') return pickWorkload();
      if (key !== OWN) return visitor.visitWorkload(key, signal);
      await visitor.visitOwn(signal);
      return { requeueAfter: SHORTEST_PAUSE_MS };
    },
  });
  return controller;
}

function comparedWorkloads({ cluster: { view } }: Runtime): string[] {
  return workloadClustersOf(view)
    .filter((cluster) => machinesOf(view, cluster).length > 1)
    .map(workloadKey);
}

function roundMsOf(runtime: Runtime): number {
  return Math.max(
    SHORTEST_PAUSE_MS * comparedWorkloads(runtime).length,
    etcdSettingsIn(runtime.config()).checkEvery,
    SHORTEST_PAUSE_MS,
  );
}

class Visitor {
  readonly #inspector: Inspector;
  readonly #reporter: DivergenceReporter;
  readonly #withHashRecord = new Set<string>();
  /** Of the guard's own etcd: when it was last asked, and which hosts there were then. */
  #asked = { at: -Infinity, hosts: '' };
  #answeredAt: number;

  constructor(
    private readonly runtime: Runtime,
    private readonly onDiverged: (cluster: ClusterRef) => void,
  ) {
    this.#inspector = new Inspector(runtime);
    this.#reporter = new DivergenceReporter(runtime);
    // An earlier leader may have had an answer a moment ago.
    this.#answeredAt = runtime.now() - 1;
  }

  close(): void {
    this.#inspector.close();
  }

  async visitWorkload(key: string, signal: AbortSignal): Promise<void> {
    const [namespace, name] = partsOf(key);
    const workload = { namespace, name };
    const observed = this.#observationOf(workload);
    if (!observed) return;
    const view = this.runtime.cluster.view.fork();
    await this.#inspector.attach(view, workload, freshHostQueries, SURVEY_TIMEOUTS, signal);
    await this.#inspector.probe(view, workload, SURVEY_TIMEOUTS, signal);
    await this.#compare(controlPlaneOfCluster(view, workload), workload, observed, signal);
  }

  /** etcd is asked once in each round, and at once when a host comes or goes. */
  async visitOwn(signal: AbortSignal): Promise<void> {
    const { cluster: cache, config, now } = this.runtime;
    const plane = controlPlaneIn(cache.view);
    if (!cache.filled || plane.hosts.length < 2) return;
    const objects = plane.hosts.flatMap(({ node, etcdPod }) => [node, etcdPod]);
    const hosts = objects.map((object) => object?.metadata.uid).join('');
    const isDue = now() - this.#asked.at >= (etcdSettingsIn(config()).checkEvery || LIST_EVERY_MS);
    if (isDue || hosts !== this.#asked.hosts) {
      this.#asked = { at: now(), hosts };
      return this.#askOwn(signal);
    }
    const answeredLast = this.#answeredAt >= this.#asked.at;
    const keepsAnswer = plane.record?.source === 'etcd' && now() - this.#answeredAt < ANSWER_LASTS_MS;
    if (!answeredLast && !keepsAnswer) await writeMemberRecord(this.runtime, recordOfVotersSeen(plane), signal);
  }

  async #askOwn(signal: AbortSignal): Promise<void> {
    const { cluster: cache, config, now } = this.runtime;
    const observed = etcdSettingsIn(config()).checkEvery > 0 ? this.#observationOf(ownCluster(cache.view)) : undefined;
    const view = cache.view.fork();
    const timeouts = observed ? SURVEY_TIMEOUTS : { ...SURVEY_TIMEOUTS, hashMs: 0 };
    const before = controlPlaneIn(view);
    await this.#inspector.probe(view, undefined, timeouts, signal);
    const plane = controlPlaneIn(view);
    const answers = recordOfAnswers(plane, before);
    if (answers) {
      this.#answeredAt = now();
      await writeMemberRecord(this.runtime, answers, signal);
    }
    if (observed) await this.#compare(plane, undefined, observed, signal);
  }

  #observationOf(ref: ClusterRef | undefined): Reporting | undefined {
    const { cluster: cache, policyFor } = this.runtime;
    return observation(policyFor(ref && cache.view.get('Cluster', ref.namespace, ref.name)), 'etcd-divergence');
  }

  async #compare(
    plane: ControlPlane,
    workload: ClusterRef | undefined,
    observed: Reporting,
    signal: AbortSignal,
  ): Promise<void> {
    if (plane.external || signal.aborted) return;
    // In this order, so that reviews are already refusing when the Event appears.
    await this.#shareHashes(plane, workload, signal).finally(() => this.#reporter.report(plane, workload, observed));
    const cluster = workload ?? ownCluster(plane.view);
    if (cluster && divergenceOf(plane)) this.onDiverged(cluster);
  }

  async #shareHashes({ view }: ControlPlane, workload: ClusterRef | undefined, signal: AbortSignal): Promise<void> {
    const key = workload ? workloadKey(workload) : OWN;
    const hashes = view.evidence.controlPlane?.etcd?.hashes;
    if (hashes && differInHash(hashes)) {
      this.#withHashRecord.add(key);
      const until = this.runtime.now() + 2 * roundMsOf(this.runtime) + RECORD_MARGIN_MS;
      await recordHashes(this.runtime, workload, { hashes, until }, signal);
    } else if (hashes && this.#withHashRecord.has(key)) {
      await recordHashes(this.runtime, workload, undefined, signal);
      this.#withHashRecord.delete(key);
    }
  }
}
