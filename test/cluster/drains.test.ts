import { afterEach, expect, onTestFinished, test } from 'vitest';
import { sleep } from '../../lab/cluster/index.ts';
import { slow } from '../support/slow.ts';
import { hostWithoutReplica, useCluster } from './support.ts';

const cluster = useCluster();

afterEach(() => cluster.recover());

const drain = (name, timeout, options) =>
  cluster.kubectl(['drain', name, '--ignore-daemonsets', `--timeout=${timeout}`], options);

slow('with one host dead, the drain of a healthy one fails and says why, and the dead one drains', async () => {
  await cluster.guard.untilHostsGuarded();
  const dead = await hostWithoutReplica(cluster);
  const [via, other] = cluster.controlPlane.filter((host) => host !== dead).map(({ name }) => name);
  await dead.stop();

  const { code, stderr } = await drain(other, '15s', { via });

  expect(code).toBe(1);
  expect(stderr).toMatch(new RegExp(`kube-interlock-guard-${other}.*will retry.*etcd-quorum.*${dead.name}`, 's'));
  expect((await cluster.apiAt(via).get('Node', other)).spec.unschedulable).toBeUndefined();
  const ownPod = '--pod-selector=app.kubernetes.io/component=guard-pod';
  await cluster.must(['drain', dead.name, ownPod, '--timeout=30s'], { via });
});

test('two drains that start together end one after the other', async () => {
  await cluster.guard.untilHostsGuarded();
  const ended = [];
  const drains = ['cp-1', 'cp-2'].map(async (name) => ({ ...(await drain(name, '100s')), place: ended.push(name) }));

  await Promise.race(drains);
  await sleep(6000);
  expect(ended).toHaveLength(1);
  await cluster.must(['uncordon', ended[0]]);

  expect((await Promise.all(drains)).map(({ code }) => code)).toEqual([0, 0]);
  await expect
    .poll(async () => (await cluster.api.get('Node', ended[1])).spec.unschedulable, { timeout: 5000 })
    .toBe(true);
});

slow(
  'with the guard dead, hosts drain one after another, a second is refused, and an override lifts that',
  async () => {
    await cluster.guard.untilHostsGuarded();
    onTestFinished(() => cluster.guard.revive());
    await cluster.guard.kill();

    for (const { name } of cluster.controlPlane) {
      expect(await drain(name, '60s')).toMatchObject({ code: 0 });
      await cluster.must(['uncordon', name]);
    }
    expect(await drain('cp-1', '60s')).toMatchObject({ code: 0 });
    expect(await drain('cp-2', '12s')).toMatchObject({ code: 1, stderr: expect.stringContaining('disruption budget') });
    expect(await cluster.interlock(['can-remove', 'node/cp-2'])).toMatchObject({
      code: 3,
      stdout: expect.stringContaining('PodDisruptionBudget kube-interlock/kube-interlock-hosts'),
    });

    onTestFinished(() => cluster.interlock(['override', 'node/cp-2', '--remove']));
    expect(await cluster.interlock(['override', 'node/cp-2', '--reason', 'the rack goes down'])).toMatchObject({
      code: 0,
    });
    expect(await drain('cp-2', '60s')).toMatchObject({ code: 0 });
  },
);
