import { readFileSync, writeFileSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { outputOf, run, until } from '../../lab/cluster/index.ts';
import { hostWithoutReplica, problems, useCluster } from './support.ts';

const cluster = useCluster();

afterEach(() => cluster.recover());

test('the cluster is confined: unprivileged ids, read-only cgroups, covered sysctls and no way out', async () => {
  const host = cluster.host('w-1');
  const on = async (...command) => outputOf(await host.run(command)).trim();

  expect(readFileSync('/proc/self/uid_map', 'utf8').trim().split(/\s+/)).toEqual(['0', '200000', '65536']);
  const cgroups = await on('findmnt', '--raw', '--noheadings', '--output=VFS-OPTIONS', '--submounts', '/sys/fs/cgroup');
  expect(new Set(cgroups.split('\n').map((options) => options.slice(0, 2)))).toEqual(new Set(['ro']));
  expect(await on('stat', '--file-system', '--format=%T', '/proc/sys/kernel/panic_on_oops')).toBe('tmpfs');
  const routes = JSON.parse(outputOf(await run('ip', ['-json', 'route'])));
  expect(routes.filter(({ dst }) => !/^198\.1[89]\./.test(dst))).toEqual([]);
});

test('the guard finds nothing wrong with a new kubeadm cluster, whose DNS works', async () => {
  await cluster.client();
  const lookUp = ['exec', 'client-cp-1', '--', 'nslookup', '-type=a', 'kubernetes.default.svc.cluster.local'];

  expect(await until('an answer', () => cluster.must(lookUp))).toContain('198.18.128.1');
  await expect.poll(() => problems(cluster), { timeout: 30_000, interval: 2000 }).toEqual([]);
});

test('from the moment that a new install is ready, status never says that the guard is not reached', async () => {
  await cluster.guard.uninstall();
  await until('its replicas to go', async () => (await cluster.guard.replicas()).length === 0, 60_000);
  await cluster.guard.install();
  const said = [];
  await until('it to be working', async () => {
    said.push((await cluster.interlock(['status'])).stdout.split('\n')[0]);
    return said.at(-1).includes('is working');
  });
  expect(said.join()).not.toMatch(/do not reach|not running/);
});

test('a host that loses power comes back with its disk, and its member catches up', async () => {
  const host = await hostWithoutReplica(cluster);
  const other = cluster.controlPlane.find((one) => one !== host);
  const ready = async () => (await cluster.apiAt(host.name).request('GET', '/readyz', { timeoutMs: 1000 })).ok;
  writeFileSync(host.path('/root/note'), 'kept');
  outputOf(await host.run(['touch', '/run/note']));

  await host.stop();
  await expect(ready()).rejects.toThrow();
  const written = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'meanwhile', namespace: 'default' } };
  const at = String(Date.now());
  await until('a write', () =>
    cluster
      .apiAt(other.name)
      .apply({ ...written, data: { at } })
      .then(() => true),
  );
  await host.start();
  await until('its API server', ready, 120_000);

  expect((await cluster.apiAt(host.name).get('ConfigMap', 'default/meanwhile')).data).toEqual({ at });
  expect(await host.run(['cat', '/root/note'])).toMatchObject({ code: 0, stdout: 'kept' });
  expect(await host.run(['ls', '/run/note'])).toMatchObject({ code: 2 });
});
