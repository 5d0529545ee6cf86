// Usage: npm run -s measure:maintenance guarded|unguarded > pages.tar
// Upgrades a new cluster and reboots every Node, by the guides or as one would with no guard, under an independent
// load. Prints the figures of docs/contributing/figures.md on stderr, and the receipts' pages on stdout.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, renameSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Cluster } from './cluster.ts';
import { deployWorkloads } from './full-load.ts';
import { blocksOf, pasteUnderLoad } from './guide.ts';
import { CONTROL_PLANE_NAMES, HOST_NAMES, UPGRADE } from './layout.ts';
import { rollingUpdate } from './maintenance.ts';

const cluster = new Cluster();
const version = UPGRADE.to.slice(1);

function watched(script: string): string {
  return `interlock watch --probe --image ${cluster.guard.image} --report receipt.html -- bash -ec '${script}' || [ $? = 1 ]\n`;
}

/** Between a drain and an uncordon, waiting for the kubelet to report something new. */
function onEveryNode(command: string, field: 'bootID' | 'kubeletVersion'): string {
  return `for node in ${HOST_NAMES.join(' ')}; do
    reported() { kubectl get node $node --output jsonpath={.status.nodeInfo.${field}}; }
    until before=$(reported); do sleep 1; done
    until kubectl drain $node --ignore-daemonsets; do sleep 1; done
    ${command} $node
    until now=$(reported) && [ $now != $before ]; do sleep 1; done
    until kubectl wait node/$node --for=condition=Ready && kubectl uncordon $node; do sleep 1; done
    for app in deployment/deployment statefulset/statefulset deployment/aggregated; do
      until kubectl rollout status --namespace \${app#*/} $app; do sleep 1; done
    done
  done`;
}

const controlPlane = `for host in ${CONTROL_PLANE_NAMES.join(' ')}; do examples/upgrade-control-plane.sh ${version} $host; done`;
const ARMS: Record<string, string[]> = {
  guarded: [...blocksOf('upgrade.md'), ...blocksOf('patch.md').slice(0, 1)],
  unguarded: [
    watched(onEveryNode('examples/patch-and-reboot.sh', 'bootID')),
    watched(controlPlane),
    watched(onEveryNode(`examples/upgrade-kubelet.sh ${version}`, 'kubeletVersion')),
  ],
};

const [arm = ''] = process.argv.slice(2);
const steps = ARMS[arm];
if (!steps) throw new Error('Say guarded or unguarded.');
const apps = await deployWorkloads(cluster);
if (arm === 'unguarded') {
  await cluster.guard.uninstall();
  // Their pods still have the guard's sleep.
  await rollingUpdate(cluster, apps, 0);
}
const pages = mkdtempSync(join(tmpdir(), 'pages-'));
for (const [index, commands] of steps.entries()) {
  await cluster.untilWhole();
  const { code, stdout } = await pasteUnderLoad(cluster, apps, commands);
  if (code !== 0) throw new Error(stdout);
  if (existsSync('receipt.html')) renameSync('receipt.html', join(pages, `${arm}-${index + 1}.html`));
}
execFileSync('tar', ['--create', '--directory', pages, '.'], { stdio: 'inherit' });
