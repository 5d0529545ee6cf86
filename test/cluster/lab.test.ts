import { readFileSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { outputOf, run, until } from '../../lab/cluster/index.ts';
import { problems, useCluster } from './support.ts';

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
