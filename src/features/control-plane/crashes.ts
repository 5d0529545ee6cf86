// A static pod's restart count also grows with each reboot of its host, so the count alone shows no crash.
import type { Pod } from '../../kube/objects/workloads.ts';
import type { Host } from '../../topology/host.ts';
import { mainContainer } from '../../topology/static-pods.ts';

type ContainerStatus = Pod['status']['containerStatuses'][number];

const MANY_RESTARTS = 5;
/** A kubelet forgets a container's back-off once it has run this long. */
const SETTLED_MS = 10 * 60_000;

/** Its kubelet waits before it starts the API server again. */
export function isBackingOff({ apiServer }: Host): boolean {
  return statusOf(apiServer?.pod, 'kube-apiserver')?.state.waiting?.reason === 'CrashLoopBackOff';
}

/** How often its API server has restarted, if it keeps crashing. Between two crashes it runs, and may be Ready. */
export function crashesOf(host: Host, now: number): number | undefined {
  const status = statusOf(host.apiServer?.pod, 'kube-apiserver');
  const restarts = status?.restartCount ?? 0;
  if (isBackingOff(host)) return restarts;
  const { exitCode, finishedAt = '' } = status?.lastState?.terminated ?? {};
  const crashedAt = Date.parse(finishedAt);
  const hasJustCrashed = Boolean(exitCode) && now - crashedAt < SETTLED_MS;
  // An API server exits if its member does not answer, as is usual while a host starts.
  const memberStartedAt = Date.parse(statusOf(host.etcdPod, 'etcd')?.state.running?.startedAt ?? '');
  const awaitedMember = crashedAt - memberStartedAt < SETTLED_MS;
  return restarts >= MANY_RESTARTS && hasJustCrashed && !awaitedMember ? restarts : undefined;
}

function statusOf(pod: Pod | undefined, component: 'etcd' | 'kube-apiserver'): ContainerStatus | undefined {
  const container = mainContainer(pod, component);
  return pod?.status.containerStatuses.find(({ name }) => name === container?.name);
}
