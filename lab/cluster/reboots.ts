// Restarting control-plane hosts as an operator would, and what the API's clients see of it.
import type { V1Pod } from '@kubernetes/client-node';
import { readFileSync, renameSync } from 'node:fs';
import { parse, stringify } from 'yaml';
import { outputOf } from '../process.ts';
import { sleep, until } from '../wait.ts';
import type { Cluster } from './cluster.ts';
import type { Host } from './host.ts';
import { API_PORT, GATEWAY, KUBERNETES_SERVICE } from './layout.ts';
import { type StreamResult, WRITTEN } from './pods/protocol.ts';

export type Reboot = (cluster: Cluster, host: Host) => Promise<void>;

export const ROUTES = {
  service: { address: KUBERNETES_SERVICE, port: 443 },
  haproxy: { address: GATEWAY, port: API_PORT },
};
export type Route = keyof typeof ROUTES;

export interface ApiResult extends StreamResult {
  /** Acknowledged writes that are not there at the end. */
  lost: number;
}

const RATE = 10;
const DELAY_FLAG = '--shutdown-delay-duration=';
const MANIFEST = '/etc/kubernetes/manifests/kube-apiserver.yaml';
const PATIENCE = { timeoutMs: 240_000 };

export const plainReboot: Reboot = async (cluster, host) => {
  await drainHost(cluster, host);
  await host.restart();
  await cluster.untilWhole();
  await cluster.must(['uncordon', host.name]);
};

export const retiredReboot: Reboot = async (cluster, host) => {
  const node = `node/${host.name}`;
  await drainHost(cluster, host);
  outputOf(await cluster.interlock(['retire', node, '--image', cluster.guard.image], PATIENCE));
  await host.restart();
  outputOf(await cluster.interlock(['restore', node], PATIENCE));
};

async function drainHost(cluster: Cluster, { name }: Host): Promise<void> {
  await cluster.must(['drain', name, '--ignore-daemonsets', '--timeout=100s']);
}

/** Reads and writes from a pod on a worker, over each route, for as long as `work` takes. */
export async function underApiTraffic(cluster: Cluster, work: () => Promise<void>): Promise<Record<Route, ApiResult>> {
  const client = await cluster.client('w-1');
  const start = (route: Route): ReturnType<typeof client.load> =>
    client.load({ kind: 'api', ...ROUTES[route], rate: RATE, tls: cluster.tls });
  const [overService, overBalancer] = [await start('service'), await start('haproxy')];
  const stop = (): Promise<[StreamResult, StreamResult]> => Promise.all([overService.stop(), overBalancer.stop()]);
  await work().catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  const [service, haproxy] = await stop();
  const stored = await cluster.api.list('ConfigMap', { namespace: 'default', labelSelector: WRITTEN });
  const names = new Set(stored.map(({ metadata }) => metadata?.name));
  const withLosses = (result: StreamResult): ApiResult => ({
    ...result,
    lost: result.acknowledged?.filter((name) => !names.has(name)).length ?? 0,
  });
  return { service: withLosses(service), haproxy: withLosses(haproxy) };
}

/** Gives an API server that `--shutdown-delay-duration`, or none, and resolves once it runs with it. */
export async function setShutdownDelay(cluster: Cluster, host: Host, delay: string | undefined): Promise<void> {
  const pod = parse(readFileSync(host.path(MANIFEST), 'utf8')) as V1Pod;
  const { command = [] } = pod.spec?.containers[0] ?? {};
  const wanted = [...command.filter((word) => !word.startsWith(DELAY_FLAG)), ...(delay ? [DELAY_FLAG + delay] : [])];
  if (wanted.join() === command.join()) return;
  const [old] = await host.processes('kube-apiserver');
  command.splice(0, Infinity, ...wanted);
  host.write('/etc/kubernetes/draft', stringify(pod));
  renameSync(host.path('/etc/kubernetes/draft'), host.path(MANIFEST));
  const replaced = async (): Promise<boolean> => (await host.processes('kube-apiserver')).some((one) => one !== old);
  await until(`the API server of ${host.name} to restart`, replaced, 120_000);
  const mirrored = async (): Promise<boolean> => {
    const mirror = await cluster.api.get<V1Pod>('Pod', `kube-system/kube-apiserver-${host.name}`);
    return mirror?.spec?.containers[0]?.command?.join() === wanted.join();
  };
  await until('its mirror pod', mirrored, 120_000);
  await cluster.untilWhole();
  // For haproxy's checks.
  await sleep(4000);
}
