// One cluster serves every test, in this order, and the last one deletes it.
import { beforeAll, describe, expect, test } from 'vitest';
import { HEALTH_CHECK, KINDS } from '../../lab/cluster/capi/objects.ts';
import { Workload } from '../../lab/cluster/capi/workload.ts';
import { outputOf, until } from '../../lab/cluster/index.ts';
import { sleep } from '../../lab/wait.ts';
import { ALL_TESTS } from '../support/slow.ts';
import {
  avoidable,
  BLOCK_MOVE,
  isHooked,
  OLD,
  progressOf,
  upgradeUnderTraffic,
  useManagement,
  withQuorumKept,
} from './support.ts';

describe.runIf(ALL_TESTS)('a workload cluster of three hosts', () => {
  const management = useManagement();
  let cluster;
  beforeAll(async () => {
    cluster = await Workload.create(management, { ...OLD, hosts: 3 });
  });

  const find = async (test) => (await cluster.machines()).find(test);
  const isDeleting = ({ metadata }) => metadata.deletionTimestamp;
  const untilNoHook = () => until('no Machine to have the hook', async () => !(await find(isHooked)), 60_000);

  test('goes from 1.33 to 1.34, and no client notices', async () => {
    await untilNoHook();
    expect(avoidable(await upgradeUnderTraffic(cluster, 'Three hosts'))).toEqual([]);
  });

  test('with a guard in each cluster, a dead host is remediated, and the others are held meanwhile', async () => {
    await cluster.guard.install();
    await management.api.apply(HEALTH_CHECK);
    // A hook from the upgrade's last moments would pass for one that the dead host causes.
    await untilNoHook();
    const [dead, ...others] = await cluster.machines();
    await withQuorumKept(cluster, async () => {
      await cluster.hostOf(dead).stop();
      const held = await until(
        'the hook on the other Machines',
        async () => {
          const hooked = (await cluster.machines()).filter((machine) => isHooked(machine) && !isDeleting(machine));
          return hooked.length === 2 && hooked;
        },
        120_000,
      );
      expect(held.map(({ metadata }) => metadata.name)).toEqual(others.map(({ metadata }) => metadata.name));
      expect(held[0].metadata.annotations).toHaveProperty([BLOCK_MOVE]);
      await cluster.untilSettled([dead]);
    });
    await untilNoHook();
  });

  describe('one rollout', () => {
    let before;

    test('is refused while another host is cordoned, and resumes soon after the uncordon', async () => {
      before = await cluster.machines();
      const cordoned = cluster.hostOf(before[2]).name;
      await until('the cordon', async () => (await cluster.kubectl(['cordon', cordoned])).code === 0, 60_000);
      await cluster.rollOut();
      const refusals = ['get', 'events', '--field-selector=reason=FailedScaleDown', '--output=jsonpath={..message}'];
      await until('a refusal', async () => (await management.must(refusals)).includes('is cordoned'), 300_000);
      // Long enough for its backoff to have grown past the time that is allowed.
      await sleep(100_000);
      expect(await find(isDeleting)).toBeUndefined();

      await cluster.must(['uncordon', cordoned]);
      const repairedAt = Date.now();
      await until('a deletion', () => find(isDeleting), 600_000);
      console.log(`The rollout resumed ${Math.round((Date.now() - repairedAt) / 1000)} s after the repair.`);
    });

    test('outlives a guard that is killed during a retirement', async () => {
      await withQuorumKept(cluster, async () => {
        const leaving = await until('a retirement', () => find((one) => /^Retiring/.test(progressOf(one))), 180_000);
        await management.guard.kill();
        await sleep(20_000);
        expect(await management.api.get(KINDS.machine, `default/${leaving.metadata.name}`)).toSatisfy(isHooked);
        await management.guard.revive();
        const isGone = async () => !(await find(({ metadata }) => metadata.name === leaving.metadata.name));
        await until('the Machine to go', isGone, 180_000);
      });
    });

    test('ends although a host dies while another is being deleted', async () => {
      await withQuorumKept(cluster, async () => {
        await until('the next deletion', () => find(isDeleting), 300_000);
        const isOld = ({ metadata }) => before.some((old) => old.metadata.name === metadata.name);
        await cluster.hostOf(await find((one) => isOld(one) && !isDeleting(one))).stop();
        await cluster.untilSettled(before);
      });
      await untilNoHook();
      const { findings } = JSON.parse((await management.interlock(['check', '-o', 'json'])).stdout);
      expect(findings.filter(({ severity }) => severity === 'error')).toEqual([]);
    });
  });

  test('scales from three hosts to one', async () => {
    await withQuorumKept(cluster, async () => {
      await until(
        'the scaling',
        async () => outputOf(await management.kubectl(['scale', 'kcp', 'prod', '--replicas=1'])),
        60_000,
      );
      await cluster.untilSettled();
    });
    expect(await cluster.machines()).toHaveLength(1);
  });

  test('is deleted', async () => {
    await cluster.delete();
    expect(cluster.hosts()).toEqual([]);
  });
});
