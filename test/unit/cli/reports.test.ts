// Variations on the report-* cases, on either side of each rule's edge.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { edited } from '../../support/cases.ts';
import { jsonOf } from '../../support/cli.ts';

const NOW = Date.parse('2026-01-12T09:10:00Z');
const inDays = (days) => new Date(NOW + days * 86_400_000).toISOString();
const REMOVAL = /member remove|delete (machine|node)/;

async function said(from, rule) {
  const { findings } = await jsonOf(['check', '--from', from]);
  return findings
    .filter((one) => one.rule === rule)
    .map(({ severity, message, remedy }) => `${severity}: ${message} ${remedy}`)
    .join('\n');
}

function rewritten(folder, file, change) {
  writeFileSync(join(folder, file), change(readFileSync(join(folder, file), 'utf8')));
  return folder;
}

const readyOf = ({ status }) => status.conditions.find(({ type }) => type === 'Ready');
const etcdContainers = (objects) =>
  objects.filter(({ metadata }) => metadata.name.startsWith('etcd-')).map(({ spec }) => spec.containers[0]);

describe('a member that is down', () => {
  const downFor = (minutes, cordoned) =>
    edited('report-rebooting', ({ find }) => {
      find('Node', 'cp-3').spec.unschedulable = cordoned;
      for (const object of [find('Node', 'cp-3'), find('Pod', 'etcd-cp-3')])
        readyOf(object).lastTransitionTime = inDays(-minutes / 1440);
    });

  test.each([
    [3, true, 'wait', false],
    [50, true, 'wait', false],
    [120, true, 'deny', true],
    [120, false, 'deny', true],
  ])('for %i minutes, cordoned: %s', async (minutes, cordoned, verdict, removal) => {
    const answer = await jsonOf(['can-remove', 'node/cp-2', '--from', downFor(minutes, cordoned)]);
    expect([answer.verdict, REMOVAL.test(JSON.stringify(answer))]).toEqual([verdict, removal]);
  });

  test('is not to be removed while its host says that it is well', async () => {
    const from = edited('report-rebooting', ({ find }) => {
      find('Node', 'cp-3').spec.unschedulable = false;
      for (const object of [find('Node', 'cp-3'), find('Pod', 'etcd-cp-3')]) readyOf(object).status = 'True';
    });
    expect(await said(from, 'etcd-quorum')).toMatch(/^error: cp-3 does not answer.*logs etcd-cp-3 --tail=50$/s);
  });
});

test.each([
  ['at the same revision', ', 81200', ', 81200', 'unknown'],
  ['at different revisions', ', 81200', ', 81201', 'allow'],
])("different hashes in etcdctl's text, %s", async (_, first, second, verdict) => {
  const text = `https://192.0.2.11:2379, 11111${first}\nhttps://192.0.2.12:2379, 22222${second}\n`;
  const from = rewritten(
    edited('report-drain-healthy', () => undefined),
    'etcd-hashkv.json',
    () => text,
  );
  expect((await jsonOf(['can-remove', 'node/cp-3', '--from', from])).verdict).toBe(verdict);
  expect(await said(from, 'etcd-divergence')).toContain('hashkv --cluster -w json');
});

test.each([
  ['the default quota', 2.06e9, () => undefined, /^error: .*95% of its quota/],
  ['room left', 1.7e9, () => undefined, /^$/],
  ['a lower quota', 0.9e9, (one) => one.command.push('--quota-backend-bytes=1000000000'), /^warning: .*90%/],
  [
    'a quota in the environment',
    2.06e9,
    (one) => (one.env = [{ name: 'ETCD_QUOTA_BACKEND_BYTES', value: '8589934592' }]),
    /^$/,
  ],
  ['settings that do not show', 2.06e9, (one) => (one.command = []), /^warning: .*unless that was raised/],
  ['a size that the default would not allow', 3e9, (one) => (one.command = []), /^$/],
])('etcd-capacity with %s', async (_, size, change, expected) => {
  const from = edited('report-etcd-nearly-full', ({ objects }) => etcdContainers(objects).forEach(change));
  rewritten(from, 'etcd-status.json', (text) =>
    text.replace(/"dbSize":\d+,/g, `"dbSize":${size},`).replace(/"dbSizeInUse":\d+/g, '"dbSizeInUse":1000'),
  );
  expect(await said(from, 'etcd-capacity')).toMatch(expected);
});

test.each([
  [40, /^$/],
  [20, /^warning: .*API server on cp-1 expires in 20d/],
  [3, /^error: /],
  [-3, /^error: .*expired 3d ago/],
])('a certificate with %i days left', async (days, expected) => {
  const from = edited('hosts-healthy', ({ find }) => {
    readyOf(find('Node', 'cp-1')).lastHeartbeatTime = inDays(0);
    find('Machine', 'prod-cp-1').status.certificatesExpiryDate = inDays(days);
  });
  expect(await said(from, 'certificate-expiry')).toMatch(expected);
});

test.each([
  ['https://192.0.2.77:2380', /^warning: .*member update cd590dae0f692213 --peer-urls https:\/\/192.0.2.11:2380$/s],
  ['http://192.0.2.11:2380', /member update/],
  ['https://cp-1.example.test:2380', /^$/],
])('the peer URL %s', async (url, expected) => {
  const from = rewritten(
    edited('report-peer-url', () => undefined),
    'etcd-members.json',
    (text) => text.replace('https://127.0.0.1:2380', url),
  );
  expect(await said(from, 'etcd-membership')).toMatch(expected);
});

test('kubelets that fell silent days apart share no cause', async () => {
  const from = edited('report-kubelets-silent', ({ objects }) =>
    objects.filter(({ kind }) => kind === 'Node').forEach((node, n) => (readyOf(node).lastTransitionTime = inDays(-n))),
  );
  expect(await said(from, 'api-address')).toBe('');
});

test('a webhook that matches nothing, or whose namespace may just not have been saved, is not reported', async () => {
  const from = edited('report-webhooks', ({ objects, find }) => {
    find('ValidatingWebhookConfiguration', 'renamed-checker').webhooks[0].rules = [];
    return objects.filter(({ kind }) => kind !== 'Namespace');
  });
  const text = await said(from, 'webhook-availability');
  expect(text).toContain('injector');
  expect(text).not.toMatch(/renamed-checker|old-gateway/);
});

test('check advises installing the guard in audit mode', async () => {
  expect(
    await said(
      edited('report-webhooks', () => undefined),
      'guard',
    ),
  ).toMatch(/not installed.*config\.mode=audit/s);
});

test('a Node whose last backend the guard will replace may go, with a warning', async () => {
  const from = edited('pods-single-replica', () => undefined);
  const { verdict, findings } = await jsonOf(['can-remove', 'node/worker-1', '--from', from]);
  expect([verdict, findings[0]]).toMatchObject(['allow', { rule: 'last-backend', warning: true }]);
});
