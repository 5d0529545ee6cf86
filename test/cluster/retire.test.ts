import { readdirSync } from 'node:fs';
import { afterEach, expect } from 'vitest';
import { Balancer, outputOf, until } from '../../lab/cluster/index.ts';
import { sleep } from '../../lab/wait.ts';
import { slow } from '../support/slow.ts';
import { useCluster } from './support.ts';

const cluster = useCluster();
const RETIRED = 'kube-interlock.dev/retired';

afterEach(() => cluster.recover());

const manifestsOf = (host) =>
  readdirSync(host.path('/etc/kubernetes/manifests')).filter((file) => /^kube-[ai]/.test(file));
const inRotation = async (host) => (await cluster.must(['get', 'endpoints', 'kubernetes'])).includes(host.address);

const drain = (host) => cluster.must(['drain', host.name, '--ignore-daemonsets', '--timeout=100s']);

slow('retire can be interrupted and run again, holds other hosts, and is taken back with no reboot', async () => {
  const host = cluster.host('cp-2');
  await drain(host);
  const interrupt = new AbortController();
  const first = cluster.interlock(['retire', 'node/cp-2'], { signal: interrupt.signal });
  await until('its turn', async () => (await cluster.api.get('Node', 'cp-2')).metadata.annotations[RETIRED], 60_000);
  interrupt.abort();
  await first;

  const again = JSON.parse(outputOf(await cluster.interlock(['retire', 'node/cp-2', '--for=10m', '-o', 'json'])));
  expect(again).toMatchObject({ target: 'node/cp-2', done: true, until: expect.any(String) });
  expect(await inRotation(host)).toBe(false);
  expect(await cluster.interlock(['can-remove', 'node/cp-3'])).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('restore node/cp-2'),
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
    await drain(host);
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
  await drain(host);
  outputOf(await cluster.interlock(['retire', 'node/cp-3', '--for=30s']));
  expect(await inRotation(host)).toBe(false);

  await until('its API server', () => inRotation(host), 90_000);
  expect(manifestsOf(host)).toEqual(['kube-apiserver.yaml']);
});

slow("where the cluster's address stays on the host, its API server comes back and the holder is named", async () => {
  const metadata = { namespace: 'kube-system', name: 'plndr-cp-lock' };
  await cluster.api.apply({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata,
    spec: { holderIdentity: 'cp-2' },
  });
  await drain(cluster.host('cp-2'));
  await Balancer.serveApiFrom(['cp-2']);
  try {
    const { code, stderr } = await cluster.interlock(['retire', 'node/cp-2']);

    expect([code, stderr]).toEqual([1, expect.stringContaining('cp-2 holds the virtual IP')]);
    await until('the address to answer', () => inRotation(cluster.host('cp-2')), 90_000);
  } finally {
    await Balancer.serveApiFrom();
  }
});
