import type { Runtime } from '../../engine/feature.ts';
import { observation } from '../../engine/policy.ts';
import { Controller, type Result } from '../../kube/controller.ts';
import { GUARD_NAME } from '../../kube/marks.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import { differInHash, type Divergence, divergenceOf } from '../../topology/agreement.ts';
import { type ControlPlane, type Host, memberName } from '../../topology/hosts.ts';
import { Inspector, SURVEY_TIMEOUTS } from '../../topology/inspector.ts';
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
import { recordHashes } from './divergence-record.ts';
import { describeDivergence } from './divergence.ts';

/** However many workload clusters there are, one a second is visited at most. */
const SHORTEST_PAUSE_MS = 1000;
const REPEAT_AFTER_MS = 3_600_000;
/** A record of hashes outlives two rounds of visits by this much, which covers a change of leader. */
const RECORD_MARGIN_MS = 60_000;
/** The key of the guard's own cluster. A workload cluster's is `NAMESPACE/NAME`, and the empty key picks the next. */
const OWN = 'own';

/** Compares the members of each control plane in turn, and records a divergence when it appears or changes. */
export function divergenceController(runtime: Runtime): Controller {
  const { cluster: cache, config, policyFor, record, now } = runtime;
  const inspector = new Inspector(runtime);
  const reported = new Map<string, { odd: string; at: number }>();
  const recorded = new Set<string>();
  let turn = 0;
  let roundMs = 0;

  const pickNext = (): Result => {
    const { checkEvery } = config().etcd;
    const workloads = workloadClustersOf(cache.view).filter((one) => machinesOf(cache.view, one).length > 1);
    const keys = [OWN, ...workloads.map(workloadKey)];
    if (checkEvery > 0) controller.enqueue(keys[turn++ % keys.length]);
    roundMs = Math.max(SHORTEST_PAUSE_MS * keys.length, checkEvery);
    return { requeueAfter: roundMs / keys.length };
  };

  const compareMembers = async (key: string, signal: AbortSignal): Promise<void> => {
    const [namespace = '', name] = key.split('/');
    const workload = name === undefined ? undefined : { namespace, name };
    const ref = workload ?? ownCluster(cache.view);
    const observed = observation(
      policyFor(ref && cache.view.get('Cluster', ref.namespace, ref.name)),
      'etcd-divergence',
    );
    const view = cache.view.fork();
    if (!observed || (!workload && controlPlaneIn(view).hosts.length < 2)) return;
    if (workload) await inspector.attach(view, workload, freshHostQueries, SURVEY_TIMEOUTS, signal);
    await inspector.probe(view, workload, SURVEY_TIMEOUTS, signal);
    const plane = workload ? controlPlaneOfCluster(view, workload) : controlPlaneIn(view);
    if (plane.external || signal.aborted) return;
    // In this order, so that reviews are already refusing when the Event appears.
    await shareHashes(key, workload, plane, signal).finally(() => report(key, plane, observed));
  };

  const shareHashes = async (
    key: string,
    workload: ClusterRef | undefined,
    { view }: ControlPlane,
    signal: AbortSignal,
  ): Promise<void> => {
    const hashes = view.evidence.controlPlane?.etcd?.hashes;
    if (hashes && differInHash(hashes)) {
      recorded.add(key);
      await recordHashes(runtime, workload, { hashes, until: now() + 2 * roundMs + RECORD_MARGIN_MS }, signal);
    } else if (hashes && recorded.has(key)) {
      await recordHashes(runtime, workload, undefined, signal);
      recorded.delete(key);
    }
  };

  const report = (key: string, plane: ControlPlane, observed: NonNullable<ReturnType<typeof observation>>): void => {
    const divergence = divergenceOf(plane);
    if (!divergence) return void (plane.spare !== undefined && reported.delete(key));
    const odd = divergence.odd.map((member) => memberName(plane, member));
    const last = reported.get(key);
    const object = carrierOf(plane, divergence, key === OWN);
    if (!object || (last?.odd === odd.join() && now() - last.at < REPEAT_AFTER_MS)) return;
    reported.set(key, { odd: odd.join(), at: now() });
    const { message, remedy } = describeDivergence(plane, divergence);
    const decision = { verdict: 'deny', user: GUARD_NAME, action: 'compare', object, evidence: { odd } } as const;
    record({ ...observed, ...decision, message: `${message} ${remedy}` });
  };

  const controller: Controller = new Controller({
    name: 'etcd-divergence',
    workers: 32,
    watch(enqueue, signal) {
      signal.addEventListener('abort', () => inspector.close());
      enqueue('', Math.max(SHORTEST_PAUSE_MS, config().etcd.checkEvery));
    },
    reconcile: async (key, signal) => (key === '' ? pickNext() : compareMembers(key, signal)),
  });
  return controller;
}

/** The object to carry the Event. A workload cluster's Nodes are not here. */
function carrierOf({ hosts, kcp }: ControlPlane, { odd }: Divergence, own: boolean): KubeObject | undefined {
  const objectOn = (host?: Host): KubeObject | undefined => host?.machine ?? (own ? host?.node : undefined);
  return (
    objectOn(hosts.find(({ member }) => member && odd.includes(member))) ?? kcp ?? hosts.map(objectOn).find(Boolean)
  );
}
