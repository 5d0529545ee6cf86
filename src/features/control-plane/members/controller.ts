import type { Runtime } from '../../../engine/feature.ts';
import { Controller, type Result } from '../../../kube/controller.ts';
import type { ClusterRef } from '../../../topology/locate.ts';
import { etcdSettingsIn } from '../settings.ts';
import { comparedWorkloads, roundMsOf, SHORTEST_PAUSE_MS } from './rounds.ts';
import { OWN_CLUSTER, Visitor } from './visitor.ts';

/** The key that queues the next workload cluster, whose own key is `NAMESPACE/NAME`. */
const NEXT_WORKLOAD = 'next';

/** Asks each control plane's etcd in turn, keeps what reviews need of the answers, and reports a divergence. */
export function membersController(runtime: Runtime, onDiverged: (cluster: ClusterRef) => void): Controller {
  const visitor = new Visitor(runtime, onDiverged);
  let turn = 0;

  function queueNextWorkload(): Result {
    const workloads = comparedWorkloads(runtime);
    if (etcdSettingsIn(runtime.config()).checkEvery > 0 && workloads.length > 0) {
      controller.enqueue(workloads[turn % workloads.length]);
      turn++;
    }
    return { requeueAfter: roundMsOf(runtime) / Math.max(1, workloads.length) };
  }

  const controller: Controller = new Controller({
    name: 'etcd-divergence',
    workers: 32,
    watch(enqueue, signal) {
      signal.addEventListener('abort', () => visitor.close());
      enqueue(OWN_CLUSTER);
      enqueue(NEXT_WORKLOAD, Math.max(SHORTEST_PAUSE_MS, etcdSettingsIn(runtime.config()).checkEvery));
    },
    async reconcile(key, signal) {
      if (key === NEXT_WORKLOAD) return queueNextWorkload();
      if (key === OWN_CLUSTER) {
        await visitor.visitOwn(signal);
        return { requeueAfter: SHORTEST_PAUSE_MS };
      }
      return visitor.visitWorkload(key, signal);
    },
  });
  return controller;
}
