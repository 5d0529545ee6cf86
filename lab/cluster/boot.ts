// Usage: tsx lab/cluster/boot.ts PRODUCT_TAG
// Runs in the sandbox before every command. It creates the cluster if there is none, and brings the guard up to date.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { build } from 'esbuild';
import { randomBytes } from 'node:crypto';
import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { outputOf, run } from '../process.ts';
import { messageOf } from '../wait.ts';
import { Balancer } from './balancer.ts';
import { Cluster } from './cluster.ts';
import { hostFiles, KUBEADM_CONFIG, routeToPods } from './host-files.ts';
import { BRIDGE, Host } from './host.ts';
import { API_PORT, GATEWAY, HOST_NAMES, INSIDE } from './layout.ts';
import { NGINX_CONFIG, NGINX_CONFIG_FILE } from './pods/nginx.ts';

function progress(what: string): void {
  console.error(`${process.uptime().toFixed(0).padStart(4)} s  ${what}`);
}

async function create(productTag: string): Promise<void> {
  console.error('Starting three control-plane hosts and two workers with kubeadm.');
  const network = [`link add ${BRIDGE} up type bridge`, `address add ${GATEWAY}/24 dev ${BRIDGE}`];
  outputOf(await run('ip', ['-batch', '-'], { input: [...network, ...HOST_NAMES.map(routeToPods), ''].join('\n') }));
  await Balancer.forApi(API_PORT);

  const version = outputOf(await run('kubeadm', ['version', '-o', 'short'])).trim();
  const hex = (bytes: number): string => randomBytes(bytes).toString('hex');
  const secrets = { token: `${hex(3)}.${hex(8)}`, certificateKey: hex(32) };
  const powerOn = async (host: Host): Promise<void> => {
    for (const [file, content] of Object.entries(hostFiles(host.name, version, secrets))) host.write(file, content);
    await host.start();
    for (const set of ['all', host.isControlPlane ? 'control-plane' : 'workers']) {
      const folder = join(INSIDE.images, set);
      for (const archive of readdirSync(folder)) await host.importImage(join(folder, archive));
    }
  };

  const first = new Host('cp-1');
  const others = HOST_NAMES.filter((name) => name !== first.name).map((name) => new Host(name));
  await powerOn(first);
  await Promise.all([kubeadm(first, 'init', '--upload-certs'), ...others.map(powerOn)]);
  copyFileSync(first.path('/etc/kubernetes/admin.conf'), INSIDE.kubeconfig);

  const cluster = new Cluster();
  await adaptCorefile(cluster);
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
  const command = ['kubeadm', action, `--config=${KUBEADM_CONFIG}`, ...flags];
  const { code, stderr } = await host.run(command, { timeoutMs: 240_000 });
  if (code === 0) return progress(`kubeadm ${action} on ${host.name}`);
  const kubelet = readFileSync(host.path('/var/log/kubelet.log'), 'utf8').split('\n').slice(-30).join('\n');
  throw new Error(`kubeadm ${action} failed on ${host.name}:\n${stderr}\nIts kubelet's last lines:\n${kubelet}`);
}

/** conda-forge's CoreDNS is older than the cache plugin's `disable`. */
async function adaptCorefile({ api }: Cluster): Promise<void> {
  const config = await api.get<V1ConfigMap>('ConfigMap', 'kube-system/coredns');
  const Corefile = config?.data?.Corefile?.replace(/^ *disable .*\n/gm, '');
  await api.patch('ConfigMap', 'kube-system/coredns', { data: { Corefile } });
}

async function bundlePodPrograms(): Promise<void> {
  const entryPoints = ['client', 'server'].map((name) => fileURLToPath(new URL(`pods/${name}.ts`, import.meta.url)));
  const outExtension = { '.js': '.mjs' };
  await build({ entryPoints, outdir: INSIDE.shared, outExtension, bundle: true, format: 'esm', platform: 'node' });
  writeFileSync(NGINX_CONFIG_FILE, NGINX_CONFIG);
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
