import { afterEach, expect, test } from 'vitest';
import { sleep, until } from '../../lab/cluster/index.ts';
import { hostWithoutReplica, useCluster } from './support.ts';

const cluster = useCluster();

afterEach(() => cluster.recover());

const drain = (name, timeout, options) =>
  cluster.kubectl(['drain', name, '--ignore-daemonsets', `--timeout=${timeout}`], options);
const guardPods = () =>
  cluster.api.list('Pod', { namespace: 'kube-interlock', labelSelector: 'app.kubernetes.io/component=guard-pod' });
const untilGuarded = () =>
  until(
    'three running guard pods',
    async () => (await guardPods()).filter((pod) => pod.status.phase === 'Running').length === 3,
  );

test('with one host dead, the drain of a healthy one fails and says why, and the dead one drains', async () => {
  await untilGuarded();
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
  await untilGuarded();
  const ended = [];
  const drains = ['cp-1', 'cp-2'].map(async (name) => ({ ...(await drain(name, '100s')), place: ended.push(name) }));

  await Promise.race(drains);
  await sleep(6000);
  expect(ended).toHaveLength(1);
  await cluster.must(['uncordon', ended[0]]);

  expect((await Promise.all(drains)).map(({ code }) => code)).toEqual([0, 0]);
  expect((await cluster.api.get('Node', ended[1])).spec.unschedulable).toBe(true);
});
