// Usage: npm run demo [-- drain | rollout | address | all | cluster]
import { fileURLToPath } from 'node:url';
import { runInCluster } from '../cluster/machine/launch.ts';
import { LabUnavailable } from '../programs.ts';
import { insideSandbox, runInSandbox } from '../sandbox.ts';
import { messageOf } from '../wait.ts';
import { addressDemo } from './address.ts';
import { drainDemo } from './drain.ts';
import { say } from './output.ts';
import { kubeProxyLacks, type Part, runParts } from './parts.ts';
import { rolloutDemo } from './rollout.ts';
import { savedClustersDemo } from './saved-clusters.ts';

const PARTS: Part[] = [
  { name: 'drain', run: drainDemo },
  { name: 'rollout', run: rolloutDemo },
  { name: 'address', run: addressDemo, lacks: kubeProxyLacks },
];

async function main(names: string[]): Promise<number> {
  if (names.includes('cluster')) {
    if (names.length === 1) return runInCluster(['tsx', 'lab/demo/cluster.ts']);
    console.error('The cluster demo needs root and a cluster of its own. Run it alone.');
    return 2;
  }
  const choices = [...PARTS.map(({ name }) => name), 'all'];
  const unknown = names.find((name) => !choices.includes(name));
  if (unknown !== undefined) {
    console.error(`There is no demo ${JSON.stringify(unknown)}. Choose from: ${choices.join(', ')}, cluster.`);
    return 2;
  }
  if (!insideSandbox()) return enterSandbox(names);

  const all = names.length === 0 || names.includes('all');
  const failed = await runParts(PARTS.filter(({ name }) => all || names.includes(name)));
  if (failed.length === 0) return 0;
  console.error(`\nThe guard did not do what it should in: ${failed.join(', ')}.`);
  return 1;
}

async function enterSandbox(names: string[]): Promise<number> {
  try {
    return await runInSandbox(['tsx', fileURLToPath(import.meta.url), ...names]);
  } catch (error) {
    if (!(error instanceof LabUnavailable)) throw error;
    say(`No control plane can start on this machine. ${error.message}`);
    return (await savedClustersDemo()) ? 0 : 1;
  }
}

process.exitCode = await main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(messageOf(error));
  return 1;
});
