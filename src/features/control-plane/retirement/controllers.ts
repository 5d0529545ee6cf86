import type { Config } from '../../../config/config.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { policyFor } from '../../../engine/policy.ts';
import { Controller } from '../../../kube/controller.ts';
import { GUARD_NAME, PRE_DRAIN, PRE_TERMINATE } from '../../../kube/marks.ts';
import type { KubeObject } from '../../../kube/objects/fields.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { clusterOf, controlPlaneOf } from '../../../topology/ownership.ts';
import { isDismantled, isGoing } from '../../../topology/removal.ts';
import { hasCleanupHook } from '../../../topology/roles.ts';
import { waitsForHooks } from '../../../topology/versions.ts';
import { dropHook, hasOwnHook, setHook } from './progress.ts';
import { RetirementReconciler, STEP_PAUSE_MS } from './retirement.ts';

const KINDS = ['Machine', 'Cluster', 'KubeadmControlPlane'] as const;
/** No watch shows a change of configuration. */
const RESYNC_MS = 2000;

/** The hook that this Machine should carry, if any. */
export function wantedHook(view: ClusterView, config: Config, now: number, machine: Machine): string | undefined {
  if (!config.controlPlane.retire || !policyFor(view, config, now, machine).enforces('apiserver-rotation'))
    return undefined;
  const [cluster, kcp] = [clusterOf(view, machine), controlPlaneOf(view, machine)];
  if (!cluster || !kcp || isDismantled(view, cluster.metadata)) return undefined;
  const { etcd } = kcp.spec.kubeadmConfigSpec.clusterConfiguration;
  if (etcd.external.endpoints.length > 0 || !hasCleanupHook(machine)) return undefined;
  // `clusterctl move` pauses the Cluster first, and would carry the hook to where no guard may run.
  if (cluster.spec.paused && !isGoing(machine)) return undefined;
  return (waitsForHooks(kcp) ? PRE_TERMINATE : PRE_DRAIN) + GUARD_NAME;
}

/** Keeps the hook on the Machines that should have it, and off all others. The empty key looks for those to change. */
export function hookController(runtime: Runtime): Controller {
  const { cluster: cache, client } = runtime;
  const isOutdated = (machine: Machine): boolean => {
    if (machine.metadata.deletionTimestamp || !isFilled(cache.view)) return false;
    const hook = hookFor(runtime, machine);
    return hook ? !(hook in machine.metadata.annotations) : hasOwnHook(machine);
  };
  const controller: Controller = new Controller({
    name: 'machine-hooks',
    workers: 8,
    longestBackoffMs: 30_000,
    watch(enqueue, signal) {
      cache.onChange(KINDS, () => enqueue('', 100), signal);
      enqueue();
    },
    async reconcile(key) {
      if (key === '') {
        for (const machine of cache.view.list('Machine').filter(isOutdated)) controller.enqueue(keyOf(machine));
        return { requeueAfter: RESYNC_MS };
      }
      const machine = machineAt(cache.view, key);
      if (!machine || !isOutdated(machine)) return undefined;
      const hook = hookFor(runtime, machine);
      return hook ? setHook(client, machine, hook) : dropHook(client, machine);
    },
  });
  return controller;
}

/** Sees each deleting Machine through the hook. A step can take seconds, so these have a queue of their own. */
export function retirementController(runtime: Runtime): Controller {
  const { cluster: cache } = runtime;
  const reconciler = new RetirementReconciler(runtime);
  const isRetiring = (machine: KubeObject): boolean =>
    Boolean(machine.metadata.deletionTimestamp) && hasOwnHook(machine);
  return new Controller({
    name: 'retirement',
    workers: 64,
    longestBackoffMs: 30_000,
    watch(enqueue, signal) {
      const add = (machines: KubeObject[]): void =>
        machines.filter(isRetiring).forEach((one) => enqueue(keyOf(one), STEP_PAUSE_MS));
      cache.onChange(['Machine'], (_, machine) => add(machine ? [machine] : cache.view.list('Machine')), signal);
      add(cache.view.list('Machine'));
    },
    async reconcile(key, signal) {
      const machine = machineAt(cache.view, key);
      if (!machine || !isRetiring(machine)) return undefined;
      if (!isFilled(cache.view)) return { requeueAfter: RESYNC_MS };
      return hookFor(runtime, machine) ? reconciler.advance(machine, signal) : reconciler.abandon(machine);
    },
  });
}

function hookFor({ cluster, config, now }: Runtime, machine: Machine): string | undefined {
  return wantedHook(cluster.view, config(), now(), machine);
}

function isFilled(view: ClusterView): boolean {
  return KINDS.every((kind) => view.covers(kind));
}

function keyOf({ metadata }: KubeObject): string {
  return `${metadata.namespace}/${metadata.name}`;
}

function machineAt(view: ClusterView, key: string): Machine | undefined {
  const [namespace = '', name = ''] = key.split('/');
  return view.get('Machine', namespace, name);
}
