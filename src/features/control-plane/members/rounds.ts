// The leader visits each control plane's etcd once in a round.
import type { Runtime } from '../../../engine/feature.ts';
import { machinesOf, workloadClustersOf, workloadKey } from '../../../topology/locate.ts';
import { etcdSettingsIn } from '../settings.ts';

/** However many workload clusters there are, one a second is visited at most. */
export const SHORTEST_PAUSE_MS = 1000;

/** The keys of the workload clusters that have members to compare. */
export function comparedWorkloads({ cluster: { view } }: Runtime): string[] {
  return workloadClustersOf(view)
    .filter((cluster) => machinesOf(view, cluster).length > 1)
    .map(workloadKey);
}

export function roundMsOf(runtime: Runtime): number {
  const { checkEvery } = etcdSettingsIn(runtime.config());
  const visits = Math.max(1, comparedWorkloads(runtime).length);
  return Math.max(checkEvery, visits * SHORTEST_PAUSE_MS);
}
