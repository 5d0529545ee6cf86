// Usage: tsx lab/cluster/capi/boot.ts PRODUCT_TAG
// Runs in the sandbox before every command. It creates the management cluster if there is none, and updates the guard.
import { spawn } from 'node:child_process';
import { copyFileSync, existsSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { outputOf, run } from '../../process.ts';
import { messageOf } from '../../wait.ts';
import { Balancer } from '../balancer.ts';
import { initConfig, KUBEADM_CONFIG } from '../host-files.ts';
import { Host } from '../host.ts';
import { API_PORT, CONTROL_PLANE_POOL, INSIDE } from '../layout.ts';
import { adaptCorefile, bundlePodPrograms, createNetwork, installHost, progress } from '../set-up.ts';
import { CONTROLLER_IMAGES, installClusterApi } from './components.ts';
import { Management, PROVIDER_LOG } from './management.ts';

async function create(): Promise<void> {
  console.error("Starting a management cluster of one host, with Cluster API's controllers.");
  await createNetwork();
  await Balancer.forApi(API_PORT, { hosts: CONTROL_PLANE_POOL });

  const host = new Host('management');
  const version = outputOf(await run('kubeadm', ['version', '-o', 'short'])).trim();
  host.write(KUBEADM_CONFIG, initConfig(host.name, version));
  await installHost(host, [join(INSIDE.images, 'control-plane'), CONTROLLER_IMAGES]);
  await host.kubeadm('init');
  copyFileSync(host.path('/etc/kubernetes/admin.conf'), INSIDE.managementKubeconfig);
  progress('kubeadm init');

  const management = new Management();
  await adaptCorefile(management.api);
  await management.must(['taint', 'node', host.name, 'node-role.kubernetes.io/control-plane-']);
  await installClusterApi(management);
  startProvider();
  progress('Cluster API is installed');
}

function startProvider(): void {
  const log = openSync(PROVIDER_LOG, 'a');
  const program = fileURLToPath(new URL('provider.ts', import.meta.url));
  spawn('tsx', [program], { cwd: '/', stdio: ['ignore', log, log], detached: true }).unref();
}

try {
  const [productTag = ''] = process.argv.slice(2);
  await bundlePodPrograms();
  if (!existsSync(INSIDE.managementKubeconfig)) await create();
  const management = new Management();
  if (await management.guard.importImage(productTag)) await management.installGuard();
} catch (error) {
  console.error(messageOf(error));
  if (existsSync(INSIDE.managementKubeconfig)) console.error(await new Management().diagnostics());
  process.exit(1);
}
