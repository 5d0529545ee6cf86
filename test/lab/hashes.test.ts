import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { outputOf, sleep, startLab, until } from '../../lab/index.ts';

const STORES_HASHES = process.env.ETCD_RELEASE === '3.5';

let lab, guard;
beforeAll(async () => {
  lab = await startLab({
    hosts: 3,
    workers: 0,
    apiServerFlags: STORES_HASHES ? { 'etcd-compaction-interval': '2s' } : {},
  });
  await lab.controlPlane.moveLeader(lab.host('cp-1'));
  guard = await lab.startGuard({ config: { etcd: { ...lab.etcdClient, checkEvery: '0s' } } });
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));

const scans = () => Promise.all(lab.hosts.map((host) => host.hashScans()));
const tryCordon = (name) =>
  lab.api.request('PATCH', `/api/v1/nodes/${name}?dryRun=All`, {
    body: { spec: { unschedulable: true } },
    contentType: 'application/merge-patch+json',
  });

test('a review has no member hashed', async () => {
  const reviews = () => guard.metric('kube_interlock_reviews_total');
  const before = await reviews();
  for (const name of ['cp-1', 'cp-2', 'cp-3']) await until('an allowed cordon', async () => (await tryCordon(name)).ok);
  expect(await reviews()).toBeGreaterThanOrEqual(before + 3);
  expect(await scans()).toEqual([0, 0, 0]);
});

test.runIf(STORES_HASHES)("the hashes of the API servers' compactions are compared, and nothing is read", async () => {
  await until('three compactions', () => lab.host('cp-3').etcd.output().split('storing new hash').length > 3, 60_000);
  const folder = lab.site.path('dump');
  outputOf(await lab.interlock(['dump', folder, '--config', guard.configFile]));
  const { hashes } = JSON.parse(readFileSync(join(folder, 'interlock-dump.json'), 'utf8')).evidence.controlPlane.etcd;
  expect(hashes.map(({ hash }) => hash)).toEqual(Array(3).fill(hashes[0].hash));
  expect(await scans()).toEqual([0, 0, 0]);
});

test('a value that has rotted on one disk shows only in a hash, and reviews go by the record of it', async () => {
  const { etcd, apiServer, dataDir } = lab.host('cp-3');
  const file = join(dataDir, 'member/snap/db');
  const metadata = { name: 'rotting', namespace: 'default' };
  await lab.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { value: 'as it was written' } });
  await until('the value to reach the disk', () => readFileSync(file).includes('as it was written'));
  // The page is written before the commit that makes it count.
  await sleep(500);
  await etcd.kill();
  writeFileSync(file, readFileSync(file, 'latin1').replaceAll('as it was written', 'as it has decayed'), 'latin1');
  etcd.start();
  await etcd.untilReady();
  await apiServer.untilReady();
  await until('a cordon to pass while no hash is known', async () => (await tryCordon('cp-2')).ok, 60_000);

  guard.configure({ etcd: { ...lab.etcdClient, checkEvery: '1s' } });
  const named = ({ rule, object }) => rule === 'etcd-divergence' && object === 'node/cp-3';
  await until('the guard to name cp-3', () => guard.audit().some(named), 60_000);
  expect((await scans()).every((count) => count > 0)).toBe(true);
  const refusal = await until('a refusal', async () => {
    const answer = await tryCordon('cp-2');
    return answer.status !== 429 && answer;
  });
  expect(refusal).toMatchObject({ status: 403, message: expect.stringMatching(/etcd-divergence.*hash revision/s) });

  await guard.kill();
  await lab.api.delete('ConfigMap', 'kube-interlock/kube-interlock-divergence');
  expect(await lab.interlock(['can-remove', 'node/cp-2', '--config', guard.configFile])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('etcd-divergence'),
  });
});
