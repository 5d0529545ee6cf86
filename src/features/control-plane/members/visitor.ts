import type { Runtime } from '../../../engine/feature.ts';
import { observation } from '../../../engine/policy.ts';
import { differInHash } from '../../../etcd/divergence.ts';
import { partsOf } from '../../../kube/informer.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import {
  type ClusterRef,
  controlPlaneIn,
  controlPlaneOfCluster,
  ownCluster,
  workloadKey,
} from '../../../topology/locate.ts';
import { freshHostQueries } from '../../../topology/queries.ts';
import { Inspector, SURVEY_TIMEOUTS } from '../probes/inspector.ts';
import { etcdSettingsIn } from '../settings.ts';
import { recordHashes } from './hash-record.ts';
import { recordOfAnswers, recordOfVotersSeen, writeMemberRecord } from './record.ts';
import { DivergenceReporter, type Reporting } from './reporter.ts';
import { roundMsOf } from './rounds.ts';

/** The key of the guard's own cluster. */
export const OWN_CLUSTER = 'own';

/** How often the guard's own etcd is asked for its members while `etcd.checkEvery` is off. */
const LIST_EVERY_MS = 20_000;
/** etcd's last answer is kept through failures for this long: `exec` is likeliest to fail when a host has just died. */
const ANSWER_LASTS_MS = 2 * 60_000;
/** A record of hashes outlives two rounds of visits by this much, which covers a change of leader. */
const RECORD_MARGIN_MS = 60_000;

/** Probes one control plane's etcd, compares its members, and records what it finds. */
export class Visitor {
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
    const hosts = fingerprintOfHosts(plane);
    const everyMs = etcdSettingsIn(config()).checkEvery || LIST_EVERY_MS;
    if (now() - this.#asked.at >= everyMs || hosts !== this.#asked.hosts) {
      this.#asked = { at: now(), hosts };
      return this.#askOwn(signal);
    }

    const didAnswerLastTime = this.#answeredAt >= this.#asked.at;
    const isEarlierAnswerKept = plane.record?.source === 'etcd' && now() - this.#answeredAt < ANSWER_LASTS_MS;
    if (didAnswerLastTime || isEarlierAnswerKept) return;
    await writeMemberRecord(this.runtime, recordOfVotersSeen(plane), signal);
  }

  async #askOwn(signal: AbortSignal): Promise<void> {
    const { cluster: cache, config, now } = this.runtime;
    const isComparing = etcdSettingsIn(config()).checkEvery > 0;
    const observed = isComparing ? this.#observationOf(ownCluster(cache.view)) : undefined;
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

  /** How a divergence in this Cluster is reported. Undefined where the rule is off. */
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
    const key = workload ? workloadKey(workload) : OWN_CLUSTER;
    const hashes = view.evidence.controlPlane?.etcd?.hashes;
    if (!hashes) return;
    if (differInHash(hashes)) {
      this.#withHashRecord.add(key);
      const until = this.runtime.now() + 2 * roundMsOf(this.runtime) + RECORD_MARGIN_MS;
      await recordHashes(this.runtime, workload, { hashes, until }, signal);
    } else if (this.#withHashRecord.has(key)) {
      await recordHashes(this.runtime, workload, undefined, signal);
      this.#withHashRecord.delete(key);
    }
  }
}

/** It changes when a Node or an etcd pod comes, goes or is replaced. */
function fingerprintOfHosts({ hosts }: ControlPlane): string {
  const objects = hosts.flatMap(({ node, etcdPod }) => [node, etcdPod]);
  return objects.map((object) => object?.metadata.uid).join('');
}
