import { readdirSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { Balancer, outputOf, until } from '../../lab/cluster/index.ts';
import { underApiTraffic } from '../../lab/cluster/api-traffic.ts';
import { retiredReboot } from '../../lab/cluster/reboots.ts';
import { sleep } from '../../lab/wait.ts';
import { slow } from '../support/slow.ts';
import { useCluster } from './support.ts';

const cluster = useCluster();

afterEach(() => cluster.recover());

const manifestsOf = (host) =>
  readdirSync(host.path('/etc/kubernetes/manifests')).filter((file) => /^kube-[ai]/.test(file));
const inRotation = async (host) => (await cluster.must(['get', 'endpoints', 'kubernetes'])).includes(host.address);

async function isLeader(host) {
  const pki = '/etc/kubernetes/pki/etcd';
  const tls = [`--cacert=${pki}/ca.crt`, `--cert=${pki}/peer.crt`, `--key=${pki}/peer.key`];
  const status = ['etcdctl', ...tls, 'endpoint', 'status', '--write-out=fields'];
  const fields = await cluster.must(['exec', '--namespace=kube-system', `etcd-${host.name}`, '--', ...status]);
  return /"MemberID" : (\d+)/.exec(fields)[1] === /"Leader" : (\d+)/.exec(fields)[1];
}

test('the leader is drained, retired, restarted and restored under reads and writes', async () => {
  // An API server may drop its first connections to kubelets while it loads its client certificate.
  const host = await until('a member to lead', async () => {
    const leading = await Promise.all(cluster.controlPlane.map(isLeader));
    return cluster.controlPlane[leading.indexOf(true)];
  });

  const { service, haproxy } = await underApiTraffic(cluster, cluster.host('w-1'), ['service', 'haproxy'], () =>
    retiredReboot(cluster, host),
  );

  // With no shutdown delay, a server closes its port a moment before kube-proxy has heard that it is leaving.
  const moments = service.failures.map(({ atMs }) => atMs);
  expect(Math.max(0, ...moments) - Math.min(Infinity, ...moments)).toBeLessThan(1500);
  expect(service.acknowledged.length).toBeGreaterThan(20);
  expect([service.lost, haproxy.lost]).toEqual([0, 0]);
  expect(await inRotation(host)).toBe(true);
  expect(manifestsOf(host)).toEqual(['kube-apiserver.yaml']);
  expect((await cluster.api.get('Node', host.name)).spec.unschedulable).toBeUndefined();
});

slow('retire can be interrupted and run again, holds other hosts, and is taken back with no reboot', async () => {
  const host = cluster.host('cp-2');
  const interrupt = new AbortController();
  const first = cluster.interlock(['retire', 'node/cp-2'], { signal: interrupt.signal });
  await until('its turn', async () => (await cluster.api.get('Node', 'cp-2')).spec.unschedulable, 60_000);
  interrupt.abort();
  await first;

  const again = JSON.parse(outputOf(await cluster.interlock(['retire', 'node/cp-2', '--for=10m', '-o', 'json'])));
  expect(again).toMatchObject({ target: 'node/cp-2', done: true, until: expect.any(String) });
  expect(await inRotation(host)).toBe(false);
  expect(await cluster.interlock(['retire', 'node/cp-3', '--timeout=1s'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/gave up after 1s: .*cp-2/),
  });

  expect(await cluster.interlock(['restore', 'node/cp-2'])).toMatchObject({ code: 0 });
  expect(await inRotation(host)).toBe(true);
  expect(manifestsOf(host)).toEqual(['kube-apiserver.yaml']);
});

slow(
  "a retirement outlasts a restart of the helper's container, as in a kubelet's upgrade, and not a reboot",
  async () => {
    const host = cluster.host('cp-3');
    const helpers = async () =>
      outputOf(await host.run(['bash', '-c', 'grep -l keep-retire[d] /proc/*/cmdline || true']));
    outputOf(await cluster.interlock(['retire', 'node/cp-3']));

    const before = await helpers();
    outputOf(await host.run(['kill', ...before.match(/\d+/g)]));
    await until('a new helper', async () => ![before, ''].includes(await helpers()), 60_000);
    await sleep(10_000);
    expect(manifestsOf(host)).toEqual(['kube-interlock-retired.json']);

    await host.restart();
    await until('its API server', () => inRotation(host), 120_000);
    outputOf(await cluster.interlock(['restore', 'node/cp-3']));
  },
);

slow('the host starts its API server by itself once the time is up', async () => {
  const host = cluster.host('cp-3');
  outputOf(await cluster.interlock(['retire', 'node/cp-3', '--for=30s']));
  expect(await inRotation(host)).toBe(false);

  await until('its API server', () => inRotation(host), 90_000);
  expect(manifestsOf(host)).toEqual(['kube-apiserver.yaml']);
});

slow("where the cluster's address stays on the host, its API server comes back and the holder is named", async () => {
  const serveFrom = async (hosts) => {
    await Balancer.on(6443).stop();
    await Balancer.forApi(6443, { hosts });
  };
  const metadata = { namespace: 'kube-system', name: 'plndr-cp-lock' };
  await cluster.api.apply({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata,
    spec: { holderIdentity: 'cp-2' },
  });
  await serveFrom(['cp-2']);
  try {
    const { code, stderr } = await cluster.interlock(['retire', 'node/cp-2']);

    expect([code, stderr]).toEqual([1, expect.stringContaining('cp-2 holds the virtual IP')]);
    await until('the address to answer', () => inRotation(cluster.host('cp-2')), 90_000);
  } finally {
    await serveFrom();
  }
});
