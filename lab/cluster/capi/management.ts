import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Admin } from '../admin.ts';
import { Guard } from '../guard.ts';
import { Host } from '../host.ts';
import { ALL_HOST_NAMES, INSIDE } from '../layout.ts';

export const PROVIDER_LOG = join(INSIDE.state, 'provider.log');

export function runningHosts(): Host[] {
  return ALL_HOST_NAMES.map((name) => new Host(name)).filter((host) => host.running);
}

/** The management cluster. It holds no state of its own, so every test file can make one. */
export class Management extends Admin {
  readonly guard = new Guard(this, runningHosts);

  constructor() {
    super(INSIDE.managementKubeconfig);
  }

  /** With the one value that workload clusters need. */
  installGuard(): Promise<void> {
    return this.guard.install({ workloadClusters: { enabled: true } });
  }

  /** What to read after a failure. */
  async diagnostics(): Promise<string> {
    const controller = ['--namespace=capi-kubeadm-control-plane-system', '--selector=cluster.x-k8s.io/provider'];
    const parts = await Promise.all([
      this.show('get', 'pods', '--all-namespaces'),
      this.show('get', 'machines'),
      this.show('logs', ...controller, '--tail=10'),
      this.guard.logs(),
    ]);
    return [...parts, readFileSync(PROVIDER_LOG, { encoding: 'utf8', flag: 'a+' }).slice(-3000)].join('\n\n');
  }
}
