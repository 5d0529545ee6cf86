import { expect, test } from 'vitest';
import { listing, scriptedApiServer } from '../../support/api-server.ts';

const ago = (seconds, now = Date.now()) => new Date(now - seconds * 1000).toISOString();

function entry(id, fields) {
  const now = Date.now();
  const times = { firstAt: ago(600, now), lastAt: ago(510, now), count: 19 };
  const decision = { rule: 'etcd-quorum', verdict: 'wait', outcome: 'delayed', mode: 'enforce', user: 'alice' };
  return { id, ...times, ...decision, action: 'evict', object: 'node/cp-2', message: 'm', replica: 'r', ...fields };
}

function segment(sequence, entries, formatVersion = '1') {
  const data = {
    formatVersion,
    sequence: String(sequence),
    entries: entries.map((one) => JSON.stringify(one)).join('\n'),
  };
  return { metadata: { name: `audit-${sequence}` }, data };
}

async function audit(segments, ...args) {
  const { run } = await scriptedApiServer(({ path }) => (path.endsWith('/configmaps') ? listing(segments) : undefined));
  return run('audit', ...args);
}

test('the summary counts a drain that was told to wait as refused, and a moment of holding as a delay', async () => {
  const held = { rule: 'endpoint-withdrawal', object: 'pod/web/a', count: 1, evidence: { allowed: true } };
  const { stdout } = await audit([segment(0, [entry('a'), entry('b', held)])], '--summary');
  expect(stdout).toContain(
    'Refused:\n  etcd-quorum: 19 requests, told to wait; one caller kept asking for 90s\n    on node/cp-2',
  );
  expect(stdout).toContain('Delayed, then allowed:\n  endpoint-withdrawal: 1 request\n');
});

test('--object takes the beginning of a name', async () => {
  const entries = [entry('a', { object: 'pod/web/api-7d9f' }), entry('b', { object: 'pod/web/db-0' })];
  const { stdout } = await audit([segment(0, entries)], '--object', 'po/web/api', '-o', 'json');
  expect(JSON.parse(stdout).decisions).toMatchObject([{ object: 'pod/web/api-7d9f' }]);
});

test('a summary of a history that was read in part says so', async () => {
  const segments = [segment(0, [entry('a', { outcome: 'acted' })]), segment(1, [entry('b')], '2')];
  expect((await audit(segments, '--summary')).stdout).toContain('Refused: nothing in what could be read');
  const { skipped } = JSON.parse((await audit(segments, '--summary', '-o', 'json')).stdout);
  expect(skipped).toEqual([expect.stringContaining('configmap/audit-1')]);
});

test('a history that cannot be read at all is an error', async () => {
  await expect(audit([segment(0, [entry('a')], '2')], '--summary')).rejects.toThrow('no decision can be read');
});
