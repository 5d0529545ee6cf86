import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { HEALTH_CHECK } from '../../lab/cluster/capi/objects.ts';
import { Workload } from '../../lab/cluster/capi/workload.ts';
import { until } from '../../lab/cluster/index.ts';
import { ALL_TESTS } from '../support/slow.ts';
import { isHooked, OLD, upgradeUnderTraffic, useManagement, withQuorumKept } from './support.ts';

describe.runIf(ALL_TESTS)('with a guard that died while the cluster was healthy', () => {
  const management = useManagement();
  let cluster;
  beforeAll(async () => {
    cluster = await Workload.create(management, { ...OLD, hosts: 3 });
    await until('no Machine to have the hook', async () => !(await cluster.machines()).some(isHooked), 60_000);
    await management.guard.kill();
  });
  afterAll(() => management.guard.revive());

  test('a rollout finishes, as if there were none', async () => {
    await upgradeUnderTraffic(cluster, 'Three hosts, no guard running');
  });

  test('a dead host is remediated', async () => {
    await management.api.apply(HEALTH_CHECK);
    const [dead] = await cluster.machines();
    await withQuorumKept(cluster, async () => {
      await cluster.hostOf(dead).stop();
      await cluster.untilSettled([dead]);
    });
  });

  test('the Cluster is deleted', async () => {
    await cluster.delete();
    expect(cluster.hosts()).toEqual([]);
  });
});
