import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { until } from '../../lab/cluster/index.ts';
import { INSIDE } from '../../lab/cluster/layout.ts';
import { REPOSITORY } from '../../lab/paths.ts';
import { expectSchema } from '../support/schemas.ts';
import { slow } from '../support/slow.ts';
import { deployForTest, useCluster } from './support.ts';

const cluster = useCluster();

const RESTART = [process.execPath, '--import=tsx', join(REPOSITORY, 'lab/cluster/power.ts'), 'reboot'];

const leftOfProbe = () =>
  cluster.must(['get', 'jobs,daemonsets,pods', '-A', '-l', 'app.kubernetes.io/component=probe', '-o', 'name']);

slow("the receipt shows what a DaemonSet's clients lose to a plain reboot, and the probe leaves nothing", async () => {
  const onHost = {
    nodeSelector: { 'kubernetes.io/hostname': 'cp-1' },
    tolerations: [{ operator: 'Exists' }],
  };
  const [agent, bystander, client] = await Promise.all([
    deployForTest(cluster, { name: 'agent', protect: true, kind: 'DaemonSet' }),
    deployForTest(cluster, { name: 'bystander', protect: true, replicas: 1, podSpec: onHost }),
    cluster.client('cp-1'),
  ]);
  const report = join(INSIDE.state, 'receipt.json');
  for (const app of [agent, bystander]) await until(`${app.name} to answer`, () => client.call(app.stream()));
  const loads = await Promise.all([agent, bystander].map((app) => client.load(app.stream('new', 10))));

  // One of the probe's own pods is on that worker.
  const command = ['sh', '-c', '"$@" && sleep 25', 'sh', ...RESTART, 'w-1'];
  const { code, stderr } = await cluster.interlock(['watch', '--probe', '--report', report, '--', ...command], {
    timeoutMs: 150_000,
  });
  const [lost, unharmed] = await Promise.all(loads.map((load) => load.stop()));

  expect(code, stderr).toBe(1);
  const { targets } = expectSchema('watch', JSON.parse(readFileSync(report, 'utf8')));
  const of = (app) => targets.find(({ target }) => target === `service/${app.reference}`);
  expect(lost.failed).toBeGreaterThan(0);
  expect(of(agent).connections.new.failed, stderr).toBeGreaterThan(0);
  expect(unharmed.failed).toBe(0);
  expect(of(bystander), stderr).toMatchObject({ failed: 0, outages: [] });
  expect(of(bystander).periods.map(({ state }) => state)).toEqual(['probed']);
  expect(await leftOfProbe()).toBe('');
});
