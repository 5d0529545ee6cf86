import { beforeAll, expect, test } from 'vitest';
import { deployWorkloads } from '../../lab/cluster/full-load.ts';
import { blocksOf, pasteUnderLoad } from '../../lab/cluster/guide.ts';
import { UPGRADE } from '../../lab/cluster/layout.ts';
import { etcdServersOf, manifestOf, problems, useCluster } from '../cluster/support.ts';

const cluster = useCluster();
const [prepare, controlPlane, kubelets] = blocksOf('upgrade.md');
let apps;

beforeAll(async () => {
  apps = await deployWorkloads(cluster);
});

test('prepare, from the defaults of kubeadm', async () => {
  const { code, stdout } = await pasteUnderLoad(cluster, apps, prepare);
  expect(code, stdout).toBe(0);
});

test('the control plane is upgraded in place, and no client notices', async () => {
  const { code, stdout, noticed } = await pasteUnderLoad(cluster, apps, controlPlane);

  expect(code, stdout).toBe(0);
  expect(noticed).toEqual([]);
  for (const host of cluster.controlPlane) {
    expect(manifestOf(host)).toContain(`kube-apiserver:${UPGRADE.to}`);
    expect(manifestOf(host)).toContain('--shutdown-delay-duration=10s');
    expect(manifestOf(host, 'etcd')).toContain('etcd:3.6');
    expect(await etcdServersOf(host)).toBe('https://127.0.0.1:2379');
  }
});

test('the kubelets follow, and no client notices', async () => {
  const { code, stdout, noticed } = await pasteUnderLoad(cluster, apps, kubelets);

  expect(code, stdout).toBe(0);
  expect(noticed).toEqual([]);
  const nodes = await cluster.api.list('Node');
  expect(nodes.map(({ status }) => status.nodeInfo.kubeletVersion)).toEqual(nodes.map(() => UPGRADE.to));
  expect(await problems(cluster)).toEqual([]);
});
