import { causeOf } from '../../base/errors.ts';
import { sleep } from '../../base/waiting.ts';
import { divergenceOf } from '../../topology/agreement.ts';
import { type ControlPlane, memberName } from '../../topology/hosts.ts';
import { Inspector, THOROUGH } from '../../topology/inspector.ts';
import {
  type ClusterRef,
  controlPlaneIn,
  controlPlaneOfCluster,
  machinesOf,
  ownCluster,
  workloadClustersOf,
  workloadKey,
} from '../../topology/locate.ts';
import { freshHostQueries } from '../../topology/queries.ts';
import { CLUSTER_MODE, GUARD_NAME } from '../../kube/marks.ts';
import type { Mode } from '../../config/config.ts';
import { modeOf } from '../../config/mode.ts';
import { describeDivergence } from './divergence.ts';
import type { Runtime } from '../../engine/feature.ts';

/** However many workload clusters there are, the watch visits one a second at most. */
const SHORTEST_PAUSE_MS = 1000;
const REPEAT_AFTER_MS = 3_600_000;

/** Compares the members of each control plane in turn, and records a divergence when it appears or changes. */
export async function watchDivergence(runtime: Runtime, signal: AbortSignal): Promise<void> {
  const watch = new DivergenceWatch(runtime);
  const { cluster, config } = runtime;
  while (!signal.aborted) {
    const workloads = workloadClustersOf(cluster.view).filter((one) => machinesOf(cluster.view, one).length > 1);
    const targets = [undefined, ...workloads];
    for (const target of targets) {
      await sleep(Math.max(SHORTEST_PAUSE_MS, config().etcd.checkEvery / targets.length), signal);
      if (!signal.aborted && config().etcd.checkEvery > 0) void watch.visit(target, signal);
    }
  }
  watch.close();
}

class DivergenceWatch {
  readonly #inspector: Inspector;
  readonly #visiting = new Set<string>();
  readonly #reported = new Map<string, { odd: string; at: number }>();

  constructor(private readonly runtime: Runtime) {
    this.#inspector = new Inspector(runtime);
  }

  /** The guard's own cluster, unless a workload cluster is given. */
  async visit(workload: ClusterRef | undefined, signal: AbortSignal): Promise<void> {
    const { cluster, config, log } = this.runtime;
    const key = workload ? workloadKey(workload) : '';
    const ref = workload ?? ownCluster(cluster.view);
    const annotations = ref && cluster.view.get('Cluster', ref.namespace, ref.name)?.metadata.annotations;
    const mode = modeOf(config(), 'etcd-divergence', annotations?.[CLUSTER_MODE]);
    if (mode === 'off' || this.#visiting.has(key)) return;
    this.#visiting.add(key);
    try {
      const plane = await this.#look(workload, signal);
      if (plane && !plane.external && !signal.aborted) this.#report(key, plane, mode);
    } catch (error) {
      log.warn({ cluster: key || undefined, cause: causeOf(error) }, "could not compare etcd's members");
    } finally {
      this.#visiting.delete(key);
    }
  }

  close(): void {
    this.#inspector.close();
  }

  async #look(workload: ClusterRef | undefined, signal: AbortSignal): Promise<ControlPlane | undefined> {
    const view = this.runtime.cluster.view.fork();
    if (workload) {
      await this.#inspector.attach(view, workload, freshHostQueries, THOROUGH, signal);
      await this.#inspector.probeWorkload(view, workload, THOROUGH, signal);
      return controlPlaneOfCluster(view, workload);
    }
    if (controlPlaneIn(view).hosts.length < 2) return undefined;
    await this.#inspector.probeOwn(view, THOROUGH, signal);
    return controlPlaneIn(view);
  }

  #report(key: string, plane: ControlPlane, mode: Mode): void {
    const { record, now } = this.runtime;
    const divergence = divergenceOf(plane);
    if (!divergence) return void (plane.spare !== undefined && this.#reported.delete(key));
    const odd = divergence.odd.map((member) => memberName(plane, member));
    const last = this.#reported.get(key);
    if (last?.odd === odd.join() && now() - last.at < REPEAT_AFTER_MS) return;
    const [host] = plane.hosts.filter(({ member }) => member && divergence.odd.includes(member));
    // A workload cluster's Nodes are not here to carry an Event.
    const carriers = [host, ...plane.hosts].map((one) => one?.machine ?? (key ? undefined : one?.node));
    const object = (host ? carriers[0] : undefined) ?? plane.kcp ?? carriers.find(Boolean);
    if (!object) return;
    this.#reported.set(key, { odd: odd.join(), at: now() });
    const { message, remedy } = describeDivergence(plane, divergence);
    record({
      rule: 'etcd-divergence',
      verdict: 'deny',
      outcome: mode === 'audit' ? 'observed' : 'warned',
      mode,
      user: GUARD_NAME,
      action: 'compare',
      object,
      message: `${message} ${remedy}`,
      evidence: { odd },
    });
  }
}
