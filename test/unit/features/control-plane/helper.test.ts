import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { installHelper, keepRetired } from '../../../../src/features/control-plane/retirement/helper.ts';

const HOUR = 3_600_000;

async function hostWithHelper() {
  const root = mkdtempSync(join(tmpdir(), 'host-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  mkdirSync(join(root, 'manifests'));
  const manifest = join(root, 'manifests', 'kube-apiserver.yaml');
  writeFileSync(manifest, 'the API server');
  await installHelper(root, 'the helper');
  return { root, manifest, pods: () => readdirSync(join(root, 'manifests')) };
}

/** Each poll is a second. `world` says how things are at that second, and `stoppedAt` lists those with no API server. */
async function run({ root, manifest }, world, bootId = 'first') {
  const stopping = new AbortController();
  const result = { said: [], stoppedAt: [] };
  let second = 0;
  const state = () => ({ until: HOUR, served: true, follower: true, ...world(second) });
  const askPeers = async () => {
    if (!existsSync(manifest)) result.stoppedAt.push(second);
    if ((second++, state().shutdown)) stopping.abort();
    return state().until;
  };
  const [isServed, handOver] = [async () => state().served, async () => state().follower];
  const say = (line) => result.said.push(line);
  const isMemberRemoved = async () => {
    if ((second++, state().shutdown)) stopping.abort();
    return state().removed === true;
  };
  await keepRetired(
    {
      root,
      bootId,
      hasSuccessor: () => false,
      isMemberRemoved,
      askPeers,
      isServed,
      handOver,
      say,
      now: () => second * 1000,
      pollMs: 0,
    },
    stopping.signal,
  );
  return result;
}

test.each([
  ['the Node is no longer retired', (second) => second >= 5 && { until: 0 }, 4],
  ['the time is up', () => ({ until: 8000 }), 7],
  ['the time is up', (second) => ({ until: second < 3 ? 8000 : undefined }), 7],
  ['the time is up', (second) => ({ until: second < 3 ? 8000 : 12_000 }), 11],
  ['no other API server has answered for 20s', (second) => second >= 3 && { until: undefined }, 22],
  ["the cluster's address has not answered for 20s", (second) => ({ served: second < 3 }), 22],
  ['the time is up', () => ({ served: false, until: 30_000 }), 29],
])('the API server comes back, and the helper goes, when %s', async (reason, world, lastSecond) => {
  const host = await hostWithHelper();
  const { said, stoppedAt } = await run(host, world);
  expect([stoppedAt[0], stoppedAt.at(-1)]).toEqual([1, lastSecond]);
  expect(said.at(-1)).toContain(reason);
  expect(host.pods()).toEqual(['kube-apiserver.yaml']);
  expect(readFileSync(host.manifest, 'utf8')).toBe('the API server');
});

test.each([
  ['its member keeps the lead', (second) => ({ follower: false, until: second < 40 ? HOUR : 0 })],
  ['no other API server answers', () => ({ until: undefined })],
  ['the retirement was taken back before the helper started', () => ({ until: 0 })],
])('the API server is never stopped if %s', async (_, world) => {
  const host = await hostWithHelper();
  expect((await run(host, world)).stoppedAt).toEqual([]);
  expect(host.pods()).toEqual(['kube-apiserver.yaml']);
});

test('a shutdown leaves the server stopped, and the next start brings it back though nothing answers', async () => {
  const host = await hostWithHelper();
  await run(host, (second) => ({ shutdown: second === 3 }));
  await installHelper(host.root, 'another helper');
  expect(host.pods().map((file) => readFileSync(join(host.root, 'manifests', file), 'utf8'))).toEqual(['the helper']);

  const { said } = await run(host, () => ({ until: undefined }), 'second');
  expect(said).toEqual([expect.stringContaining('the host has restarted')]);
  expect(host.pods()).toEqual(['kube-apiserver.yaml']);
});

test('a helper whose container restarts carries on, and still minds the address', async () => {
  const host = await hostWithHelper();
  await run(host, (second) => ({ shutdown: second === 3 }));

  const { said, stoppedAt } = await run(host, () => ({ served: false }));
  expect(stoppedAt).toHaveLength(21);
  expect(said).toEqual([expect.stringContaining("the cluster's address has not answered")]);
});

test.each(['first', 'second'])(
  'an API server whose member was removed stays stopped, in the %s boot',
  async (bootId) => {
    const host = await hostWithHelper();
    await run(host, (second) => ({ shutdown: second === 3 }));

    await run(host, (second) => ({ until: 0, removed: true, shutdown: second === 50 }), bootId);
    expect(host.pods()).toEqual(['kube-interlock-retired.json']);
  },
);

test('a manifest that an upgrade wrote meanwhile is kept', async () => {
  const host = await hostWithHelper();
  await run(host, (second) => {
    if (second === 3) writeFileSync(host.manifest, 'the new API server');
    return { until: 6000 };
  });
  expect(readFileSync(host.manifest, 'utf8')).toBe('the new API server');
});

test('no helper is installed on a host whose API server is not a manifest', async () => {
  const host = await hostWithHelper();
  for (const file of host.pods()) rmSync(join(host.root, 'manifests', file));
  await expect(installHelper(host.root, 'the helper')).rejects.toThrow(/there is no .*kube-apiserver.yaml/);
  expect(host.pods()).toEqual([]);
});
