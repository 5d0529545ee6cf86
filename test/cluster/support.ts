import { beforeAll, beforeEach, onTestFinished } from 'vitest';
import { Comparison } from '../../lab/cluster/compare.ts';
import { Cluster } from '../../lab/cluster/index.ts';

/** The one cluster, whole and with the default install when the file begins. A failed test shows its state. */
export function useCluster() {
  const cluster = new Cluster();
  beforeAll(async () => {
    await cluster.recover();
    await cluster.guard.install();
  });
  beforeEach(({ onTestFailed }) => onTestFailed(async () => console.error(await cluster.diagnostics()), 60_000));
  return cluster;
}

/** An application that lasts for the running test. */
export async function deployForTest(cluster, options) {
  const app = await cluster.deploy({ ...options, name: `${options.name}-${crypto.randomUUID().slice(0, 4)}` });
  onTestFinished(() => app.remove());
  return app;
}

export async function compareForTest(cluster, arms, options) {
  const comparison = await Comparison.deploy(cluster, arms, options);
  onTestFinished(() => comparison.remove());
  return comparison;
}

/** The errors and warnings of `interlock check`. */
export async function problems(cluster, ...flags) {
  const { stdout } = await cluster.interlock(['check', '-o', 'json', ...flags]);
  return JSON.parse(stdout).findings.filter(({ severity }) => severity !== 'info');
}
