import type { V1Pod } from '@kubernetes/client-node';
import { readFileSync, renameSync } from 'node:fs';
import { parse, stringify } from 'yaml';
import { sleep, until } from '../wait.ts';
import type { Cluster } from './cluster.ts';
import type { Host } from './host.ts';

type Flags = Record<string, string | undefined>;

const MANIFEST = '/etc/kubernetes/manifests/kube-apiserver.yaml';

/** Restarts these hosts' API servers at once, with these flags, or without those that are undefined, unless it has them. */
export async function setApiServerFlags(cluster: Cluster, hosts: readonly Host[], flags: Flags): Promise<void> {
  await Promise.all(hosts.map((host) => restartWith(cluster, host, flags)));
  await cluster.untilWhole();
  // For haproxy's checks.
  await sleep(4000);
}

async function restartWith(cluster: Cluster, host: Host, flags: Flags): Promise<void> {
  const pod = parse(readFileSync(host.path(MANIFEST), 'utf8')) as V1Pod;
  const { command = [] } = pod.spec?.containers[0] ?? {};
  const added = Object.entries(flags).flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
  const kept = command.filter((word) => !Object.keys(flags).some((name) => word.startsWith(`--${name}=`)));
  const wanted = [...kept, ...added];
  if (wanted.toSorted().join() === command.toSorted().join()) return;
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
  await until('its mirror pod', mirrored, 180_000);
}
