import { expect, onTestFinished } from 'vitest';
import { Balancer, until } from '../../lab/cluster/index.ts';
import { slow } from '../support/slow.ts';
import { deployForTest, problems, useCluster } from './support.ts';

const cluster = useCluster();
const KUBE_PROXY = 'kube-system/kube-proxy';

const stored = () => cluster.api.get('ConfigMap', KUBE_PROXY);
const serverOf = ({ data }) => /server: (\S+)/.exec(data['kubeconfig.conf'])[1];
const proxies = () => cluster.api.list('Pod', { namespace: 'kube-system', labelSelector: 'k8s-app=kube-proxy' });
const startedAt = (pod) => Date.parse(pod.metadata.creationTimestamp);

async function pointKubeProxyAt(server) {
  const config = await stored();
  const kubeconfig = config.data['kubeconfig.conf'].replace(serverOf(config), server);
  await cluster.api.patch('ConfigMap', KUBE_PROXY, { data: { 'kubeconfig.conf': kubeconfig } });
  await cluster.must(['delete', 'pods', '--namespace=kube-system', '--selector=k8s-app=kube-proxy']);
  await cluster.must(['rollout', 'status', '--namespace=kube-system', 'daemonset/kube-proxy']);
}

slow("kube-proxy's address dies: the guard repairs it behind a canary, and a new Service is routed", async () => {
  const client = await cluster.client();
  const balancer = await Balancer.forApi(7443);
  onTestFinished(() => balancer.stop());
  const old = `https://${balancer.address}:${balancer.port}`;
  await pointKubeProxyAt(old);
  const before = await proxies();

  await balancer.stop();
  const app = await deployForTest(cluster, { name: 'new', protect: false, replicas: 1 });
  await expect(client.call(app.stream())).rejects.toThrow();
  expect(await problems(cluster)).toContainEqual(
    expect.objectContaining({ rule: 'api-address', severity: 'error', object: `configmap/${KUBE_PROXY}` }),
  );

  const record = async () => JSON.parse((await stored()).metadata.annotations?.['kube-interlock.dev/address-repair']);
  await until('the repair to be done', async () => (await record()).phase === 'done', 180_000);

  expect(await record()).toMatchObject({ from: old, to: cluster.api.server });
  expect(serverOf(await stored())).toBe(cluster.api.server);
  const [pod] = await app.pods();
  expect(await until('the new Service to answer', () => client.call(app.stream()))).toBe(pod.metadata.name);

  const after = await proxies();
  const replaced = after.filter(({ metadata }) => !before.some((one) => one.metadata.uid === metadata.uid));
  expect(replaced).toHaveLength(cluster.hosts.length);
  const first = replaced.filter((one) => startedAt(one) === Math.min(...replaced.map(startedAt)));
  const canary = first.map(({ spec }) => `the canary on ${spec.nodeName} reached the API`).join('|');
  await until('the canary in the audit trail', async () =>
    new RegExp(canary).test((await cluster.interlock(['audit', '-o', 'json'])).stdout),
  );
  expect((await cluster.interlock(['audit', '-o', 'json'])).stdout).not.toContain('"witness"');
  expect(await problems(cluster)).toEqual([]);
});

slow('a balancer that refuses only the guard costs no write and no restart', async () => {
  const balancer = await Balancer.forApi(7444, { refusePods: true });
  const address = `https://${balancer.address}:${balancer.port}`;
  onTestFinished(async () => {
    await pointKubeProxyAt(cluster.api.server);
    await balancer.stop();
  });
  const overridden = ['override', `configmap/${KUBE_PROXY}`];
  await cluster.interlock([...overridden, '--reason', 'the guard cannot reach it']);
  await pointKubeProxyAt(address);
  await cluster.interlock([...overridden, '--remove']);
  const uids = async () => (await proxies()).map(({ metadata }) => metadata.uid);
  const before = await uids();

  const reported = async () => new RegExp(`${address}.*nothing shows that it fails`).test(await cluster.guard.logs());
  await until('the guard to give its reason', reported, 120_000);
  expect([serverOf(await stored()), await uids()]).toEqual([address, before]);
});
