import { causeOf } from '../../../base/errors.ts';
import { backoff, Bell, sleep } from '../../../base/waiting.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { clusterRefOf } from '../../../topology/locate.ts';
import { clusterOf, controlPlaneOf } from '../../../topology/ownership.ts';
import { isDismantled, isGoing } from '../../../topology/removal.ts';
import { hasCleanupHook, hasOwnHook, PRE_DRAIN, PRE_TERMINATE } from '../../../topology/roles.ts';
import { waitsForHooks } from '../../../topology/versions.ts';
import { CLUSTER_MODE, GUARD_NAME } from '../../../kube/marks.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { Config } from '../../../config/config.ts';
import { modeOf } from '../../../config/mode.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { dropHook, setHook } from './progress.ts';
import { Retirements } from './retirement.ts';

const KINDS = ['Machine', 'Cluster', 'KubeadmControlPlane'] as const;
const WRITES_AT_ONCE = 8;
/** A change of configuration rings no bell. */
const RECHECK_MS = 2000;

/** The hook that this Machine should carry, if any. */
export function wantedHook(view: ClusterView, config: Config, machine: Machine): string | undefined {
  const [cluster, kcp, ref] = [clusterOf(view, machine), controlPlaneOf(view, machine), clusterRefOf(view, machine)];
  const mode = modeOf(config, 'apiserver-rotation', cluster?.metadata.annotations[CLUSTER_MODE]);
  if (!config.controlPlane.retire || mode !== 'enforce' || !cluster || !kcp || !ref) return undefined;
  const { etcd } = kcp.spec.kubeadmConfigSpec.clusterConfiguration;
  if (isDismantled(view, ref) || etcd.external.endpoints.length > 0 || !hasCleanupHook(machine)) return undefined;
  // `clusterctl move` pauses the Cluster first, and would carry the hook to where no guard may run.
  if (cluster.spec.paused && !isGoing(machine)) return undefined;
  return (waitsForHooks(kcp) ? PRE_TERMINATE : PRE_DRAIN) + GUARD_NAME;
}

/** Keeps the hook on the Machines that should have it and off all others, and sees each deleting one through it. */
export async function tendHooks(runtime: Runtime, signal: AbortSignal): Promise<void> {
  const { cluster, config, log } = runtime;
  const retirements = new Retirements(runtime);
  const bell = new Bell();
  const stopListening = cluster.onChange(KINDS, bell.ring);
  const working = new Map<string, Promise<void>>();
  const failures = new Map<string, number>();

  const start = (machine: Machine, work: () => Promise<void>): void => {
    const { uid } = machine.metadata;
    const attempt = async (): Promise<void> => {
      try {
        await work();
        failures.delete(uid);
        // Long enough for the watch to show what was written.
        await sleep(250, signal);
      } catch (error) {
        const count = failures.get(uid) ?? 0;
        failures.set(uid, count + 1);
        const remedy = hasStatus(error, 403) ? 'Apply manifests/optional/retire.yaml.' : undefined;
        if (!signal.aborted)
          log.warn({ object: nameOf(machine), cause: causeOf(error), remedy }, 'the hook failed; retrying');
        await sleep(backoff(count + 2, 30_000), signal);
      }
      working.delete(uid);
      bell.ring();
    };
    working.set(uid, attempt());
  };

  while (!signal.aborted) {
    const { view } = cluster;
    const machines = KINDS.every((kind) => view.covers(kind)) ? view.list('Machine') : [];
    for (const machine of machines.filter(({ metadata }) => !working.has(metadata.uid))) {
      const wanted = wantedHook(view, config(), machine);
      if (machine.metadata.deletionTimestamp) {
        if (!hasOwnHook(machine)) continue;
        start(machine, () => (wanted ? retirements.advance(machine, signal) : retirements.abandon(machine)));
      } else if (working.size - failures.size < WRITES_AT_ONCE) {
        if (wanted && !(wanted in machine.metadata.annotations))
          start(machine, () => setHook(runtime.client, machine, wanted));
        if (!wanted && hasOwnHook(machine)) start(machine, () => dropHook(runtime.client, machine));
      }
    }
    for (const uid of failures.keys())
      if (!working.has(uid) && !machines.some(({ metadata }) => metadata.uid === uid)) failures.delete(uid);
    await bell.wait(RECHECK_MS, signal);
  }
  stopListening();
  await Promise.all(working.values());
}
