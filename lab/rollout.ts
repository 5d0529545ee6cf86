import { ApiTraffic, type TrafficOptions, type TrafficResult } from './api-traffic.ts';
import type { ClusterApi } from './cluster-api/cluster-api.ts';
import { hooksOf, type Machine, PRE_DRAIN_HOOK, PRE_TERMINATE_HOOK } from './cluster-api/objects.ts';
import type { Guard } from './guard.ts';
import type { Lab } from './lab.ts';
import { sleep, until } from './wait.ts';

/** The first release under which KCP waits for other hooks. The lab's own programs may be older. */
export const HOOK_VERSION = 'v1.31.4';
/** An upgrade from it that leaves etcd's release alone. */
export const NEXT_VERSION = 'v1.32.3';

/** Starts a guard beside the Machines. With `retire`, resolves once it has put its hook on each of them. */
export async function guardControlPlane(capi: ClusterApi, retire: boolean, settings: object = {}): Promise<Guard> {
  const lab = capi.options.management ?? capi.workload;
  const guard = await lab.startGuard({
    config: { controlPlane: { retire, helperImage: 'kube-interlock:lab', ...settings } },
    optional: ['workload-clusters', ...(retire ? ['retire'] : [])],
  });
  if (retire) {
    await until("the guard's hook on every Machine", async () =>
      (await capi.machines()).every((machine) => guardHooks(machine).length > 0),
    );
  }
  return guard;
}

export function guardHooks(machine: Machine): string[] {
  const hooks = [PRE_DRAIN_HOOK, PRE_TERMINATE_HOOK].flatMap((prefix) => hooksOf(machine, prefix));
  return hooks.filter((hook) => hook.includes('interlock'));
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

/** Replaces every host, under one stream of requests for each of the routes. `start` is tried until it succeeds. */
export async function rollOut(
  capi: ClusterApi,
  routes: TrafficOptions[] = [{}],
  start: () => Promise<void> = () => capi.startRollout(),
): Promise<{ durationMs: number; traffic: TrafficResult[] }> {
  const streams = await Promise.all(routes.map((route) => ApiTraffic.start(capi.workload, route)));
  const startedAt = Date.now();
  await until('the rollout to be admitted', () => start().then(() => true));
  await capi.untilSettled(600_000);
  const durationMs = Date.now() - startedAt;
  // The last host can still be in rotation after its Machine has gone.
  await capi.workload.controlPlane.untilInRotation();
  await sleep(1000);
  return { durationMs, traffic: await Promise.all(streams.map((stream) => stream.stop())) };
}
