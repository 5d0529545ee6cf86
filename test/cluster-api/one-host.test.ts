import { beforeAll, expect, test } from 'vitest';
import { Workload } from '../../lab/cluster/capi/workload.ts';
import { outputOf, until } from '../../lab/cluster/index.ts';
import { slow } from '../support/slow.ts';
import { avoidable, isHooked, OLD, upgradeUnderTraffic, useManagement } from './support.ts';

const management = useManagement();
let cluster;
beforeAll(async () => {
  cluster = await Workload.create(management, { ...OLD, hosts: 1 });
});

const statusOf = async () => JSON.parse(outputOf(await management.interlock(['status', '-o', 'json']))).clusters;

slow('without the value that grants its Secrets, the guard says that it cannot act, and stops nothing', async () => {
  await management.guard.install();
  try {
    const [{ limit }] = await until('status to say so', async () => {
      const clusters = await statusOf();
      return clusters[0].limit && clusters;
    });
    expect(limit.remedy).toContain('workloadClusters.enabled');
    expect((await management.interlock(['check'])).stdout).toContain('may not read the kubeconfig Secret of prod');
    const notes = await management.run('helm', ['get', 'notes', 'kube-interlock', '--namespace=kube-interlock']);
    expect(notes.stdout).toContain('their rollouts are not guarded');
    const upgrade = ['patch', 'kcp', 'prod', '--type=merge', '--patch={"spec":{"version":"v1.34.3"}}'];
    expect(await management.kubectl([...upgrade, '--dry-run=server'])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('workloadClusters.enabled'),
    });
  } finally {
    await management.installGuard();
  }
});

test('a cluster of one host goes from 1.33 to 1.34, and no client notices', async () => {
  const shown = until('status to show the rollout', async () => (await statusOf())[0].rollout, 120_000);

  expect(avoidable(await upgradeUnderTraffic(cluster, 'One host'))).toEqual([]);

  expect(await shown).toMatchObject({ version: 'v1.34.3', wanted: 1 });
  expect(await statusOf()).toEqual([{ cluster: 'cluster/default/prod', selfHosted: false, mode: 'enforce' }]);
  await until('no Machine to have the hook', async () => !(await cluster.machines()).some(isHooked));
});

test('a rollout with no shutdown delay gets a warning, whose patch adds one', async () => {
  const pause = (change) => management.must(['annotate', 'kcp', 'prod', `cluster.x-k8s.io/paused${change}`]);
  const flags = ['get', 'kcp', 'prod', '--output=jsonpath={.spec.kubeadmConfigSpec.clusterConfiguration.apiServer}'];
  await pause('=');
  const apiServer = { extraArgs: [{ name: 'v', value: '2' }] };
  const warning = await cluster.change({ kubeadmConfigSpec: { clusterConfiguration: { apiServer } } });

  outputOf(await management.run('bash', ['-c', /kubectl .*/.exec(warning)[0]]));

  expect(JSON.parse(await management.must(flags)).extraArgs).toEqual([
    ...apiServer.extraArgs,
    { name: 'shutdown-delay-duration', value: '10s' },
  ]);
  const asBefore = { extraArgs: [{ name: 'shutdown-delay-duration', value: '10s' }] };
  await cluster.change({ kubeadmConfigSpec: { clusterConfiguration: { apiServer: asBefore } } });
  await pause('-');
});

test('the last Machine goes only with its Cluster', async () => {
  const [{ metadata }] = await cluster.machines();
  const refusal = await management.kubectl(['delete', 'machine', metadata.name, '--wait=false']);
  expect(refusal).toMatchObject({ code: 1, stderr: expect.stringContaining('holds the only etcd member') });

  await cluster.delete();
  expect(cluster.hosts()).toEqual([]);
});
