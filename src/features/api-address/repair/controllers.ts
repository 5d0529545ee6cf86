import type { Runtime } from '../../../engine/feature.ts';
import { Controller } from '../../../kube/controller.ts';
import { CLUSTER_API_ADDRESS } from '../../../kube/marks.ts';
import type { Cluster } from '../../../kube/objects/hosts.ts';
import { isSelfHosted, workloadKey } from '../../../topology/locate.ts';
import { isGoing } from '../../../topology/removal.ts';
import type { Prober } from '../prober.ts';
import { addressSettingsIn } from '../settings.ts';
import { AddressReconciler } from './reconciler.ts';

const LEAST_PAUSE_MS = 500;
const MOST_PAUSE_MS = 10_000;
/** A look at a workload cluster costs it requests, since it is not watched. */
const WORKLOAD_SLOWDOWN = 3;
const WORKLOADS_AT_ONCE = 4;

export function ownAddressController(runtime: Runtime, prober: Prober): Controller {
  const { cluster, policyFor } = runtime;
  const reconciler = new AddressReconciler(runtime, prober);
  return new Controller({
    name: 'api-address',
    watch(enqueue, signal) {
      cluster.onChange(['ConfigMap'], () => enqueue(), signal);
      enqueue();
    },
    async reconcile(_, signal, progress) {
      if (!cluster.filled) return { requeueAfter: LEAST_PAUSE_MS };
      if (policyFor().modeOf('api-address') !== 'off') await reconciler.repairAll(signal, progress);
      return { requeueAfter: pauseOf(runtime) };
    },
  });
}

/** Only a workload cluster with a declared address can be repaired, so no other is looked at. One is repaired at a time. */
export function workloadAddressController(runtime: Runtime, prober: Prober): Controller {
  const { cluster: cache, policyFor } = runtime;
  const reconcilers = new Map<string, AddressReconciler>();
  const isDeclared = ({ metadata }: Cluster): boolean => Boolean(metadata.annotations[CLUSTER_API_ADDRESS]);
  const isLookedAt = (cluster: Cluster): boolean =>
    !cluster.spec.paused &&
    !isGoing(cluster) &&
    policyFor(cluster).modeOf('api-address') !== 'off' &&
    !isSelfHosted(cache.view, cluster.metadata);
  let repairing = false;
  return new Controller({
    name: 'workload-api-address',
    workers: WORKLOADS_AT_ONCE,
    longestBackoffMs: MOST_PAUSE_MS * WORKLOAD_SLOWDOWN,
    watch(enqueue, signal) {
      const addNew = (): void => {
        for (const {
          metadata: { namespace, name },
        } of cache.view.list('Cluster').filter(isDeclared)) {
          const key = workloadKey({ namespace, name });
          if (reconcilers.has(key)) continue;
          reconcilers.set(key, new AddressReconciler(runtime, prober, { namespace, name }));
          enqueue(key);
        }
      };
      cache.onChange(['Cluster'], addNew, signal);
      addNew();
    },
    async reconcile(key, signal, progress) {
      const [namespace = '', name = ''] = key.split('/');
      const [cluster, reconciler] = [cache.view.get('Cluster', namespace, name), reconcilers.get(key)];
      if (!cluster || !reconciler || !isDeclared(cluster)) {
        reconcilers.delete(key);
        return undefined;
      }
      if (!cache.filled) return { requeueAfter: LEAST_PAUSE_MS };
      // What was seen before a pause says nothing about how long an address has failed.
      if (!isLookedAt(cluster)) reconcilers.set(key, new AddressReconciler(runtime, prober, { namespace, name }));
      else if ((await reconciler.inspect(signal)) && !repairing) {
        repairing = true;
        await reconciler.repairAll(signal, progress).finally(() => (repairing = false));
      }
      return { requeueAfter: pauseOf(runtime) * WORKLOAD_SLOWDOWN };
    },
  });
}

/** Six rounds fit in `failingFor`, within limits, so that a failure that long has been seen again and again. */
function pauseOf({ config }: Runtime): number {
  return Math.min(MOST_PAUSE_MS, Math.max(LEAST_PAUSE_MS, addressSettingsIn(config()).failingFor / 6));
}
