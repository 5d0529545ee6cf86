// Usage: tsx lab/cluster/boot.ts PRODUCT_TAG
// Runs in the sandbox before every command. It creates the cluster if there is none, and brings the guard up to date.
import { randomBytes } from 'node:crypto';
import { copyFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf, run } from '../process.ts';
import { messageOf } from '../wait.ts';
import { Balancer } from './balancer.ts';
import { Cluster } from './cluster.ts';
import { initConfig, joinConfig, KUBEADM_CONFIG } from './host-files.ts';
import { Host } from './host.ts';
import { API_PORT, HOST_NAMES, INSIDE, UPGRADE } from './layout.ts';
import { adaptCorefile, bundlePodPrograms, createNetwork, giveRelease, installHost, progress } from './set-up.ts';

async function create(productTag: string): Promise<void> {
  console.error('Starting three control-plane hosts and two workers with kubeadm.');
  await createNetwork();
  await Balancer.forApi(API_PORT);

  const isForUpgrade = existsSync(INSIDE.releases);
  const version = outputOf(await run('kubeadm', ['version', '-o', 'short'])).trim();
  const hex = (bytes: number): string => randomBytes(bytes).toString('hex');
  const secrets = { token: `${hex(3)}.${hex(8)}`, certificateKey: hex(32) };
  const powerOn = async (host: Host): Promise<void> => {
    // An upgrade would leave a pinned image as it is.
    const init = isForUpgrade
      ? initConfig(host.name, UPGRADE.from, secrets, {})
      : initConfig(host.name, version, secrets);
    host.write(KUBEADM_CONFIG, host.name === 'cp-1' ? init : joinConfig(host.name, secrets));
    const usual = [join(INSIDE.images, host.isControlPlane ? 'control-plane' : 'workers')];
    const next = host.isControlPlane ? [join(INSIDE.releases, UPGRADE.to, 'control-plane')] : [];
    await installHost(host, isForUpgrade ? [...giveRelease(host, UPGRADE.from), ...next] : usual);
  };

  const first = new Host('cp-1');
  const others = HOST_NAMES.filter((name) => name !== first.name).map((name) => new Host(name));
  await powerOn(first);
  await Promise.all([kubeadm(first, 'init', '--upload-certs'), ...others.map(powerOn)]);
  copyFileSync(first.path('/etc/kubernetes/admin.conf'), INSIDE.kubeconfig);

  const cluster = new Cluster();
  await adaptCorefile(cluster.api);
  const joinControlPlane = async (): Promise<void> => {
    // etcd takes one learner at a time.
    for (const host of cluster.controlPlane.slice(1)) await kubeadm(host, 'join');
  };
  await Promise.all([
    joinControlPlane(),
    ...cluster.workers.map((host) => kubeadm(host, 'join')),
    cluster.guard.importImage(productTag),
  ]);
  await cluster.untilWhole();
  progress('every Node and system pod is ready');
  await cluster.guard.install();
  progress('the chart is installed');
}

async function kubeadm(host: Host, action: 'init' | 'join', ...flags: string[]): Promise<void> {
  await host.kubeadm(action, ...flags);
  progress(`kubeadm ${action} on ${host.name}`);
}

async function update(productTag: string): Promise<void> {
  const { guard } = new Cluster();
  if (await guard.importImage(productTag)) await guard.install();
}

try {
  const [productTag = ''] = process.argv.slice(2);
  await bundlePodPrograms();
  await (existsSync(INSIDE.kubeconfig) ? update(productTag) : create(productTag));
} catch (error) {
  console.error(messageOf(error));
  if (existsSync(INSIDE.kubeconfig)) console.error(await new Cluster().diagnostics());
  process.exit(1);
}
