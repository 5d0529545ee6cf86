import { ApiTraffic, type TrafficOptions, type TrafficResult } from './api-traffic.ts';
import type { ClusterApi } from './cluster-api/cluster-api.ts';
import type { Guard } from './guard.ts';
import type { Lab } from './lab.ts';
import { sleep, until } from './wait.ts';

/** The first release under which KCP waits for other hooks. The lab's own programs may be older. */
export const HOOK_VERSION = 'v1.31.4';

/** This lab's kubelet runs no `exec`, so the guard reaches etcd with the Cluster's Secrets. */
export function guardControlPlane(lab: Lab): Promise<Guard> {
  const config = { controlPlane: { helperImage: 'kube-interlock:lab' } };
  return lab.startGuard({ config, optional: ['workload-clusters'] });
}

/** etcd drops a proposal that arrives while it hands leadership over, guard or no guard. Says if one may have. */
export function watchHandovers({ controlPlane }: Lab): (sentAt: number) => boolean {
  const handovers: { from: number; to: number }[] = [];
  const moveLeader = controlPlane.moveLeader.bind(controlPlane);
  controlPlane.moveLeader = async (host) => {
    const from = Date.now() - 1000;
    await moveLeader(host);
    handovers.push({ from, to: Date.now() });
  };
  return (sentAt) => handovers.some(({ from, to }) => from <= sentAt && sentAt <= to);
}

/** Replaces every host, under a stream of requests. */
export async function rollOut(
  capi: ClusterApi,
  route: TrafficOptions,
): Promise<TrafficResult & { durationMs: number }> {
  const traffic = await ApiTraffic.start(capi.workload, route);
  const startedAt = Date.now();
  await until('the rollout to be admitted', () => capi.startRollout().then(() => true));
  await capi.untilSettled(600_000);
  const durationMs = Date.now() - startedAt;
  // The last host can still be in rotation after its Machine has gone.
  await capi.workload.controlPlane.untilInRotation();
  await sleep(1000);
  return { ...(await traffic.stop()), durationMs };
}
