import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { reportText } from '../../../src/cli/text/report.ts';
import { isCommand, Screen } from '../../../src/cli/text/screen.ts';
import { diagnose } from '../../../src/engine/diagnose.ts';
import { CASES, clusterOf, contentsOf, edited } from '../../support/cases.ts';
import { folderOf, inProcess, jsonOf } from '../../support/cli.ts';
import { contextOf, viewOf } from '../../support/view.ts';

const TERMINAL = { isTTY: true, columns: 80 };
const reportOf = (from) => jsonOf(['check', '--from', from]);
const onTerminal = async (from, env = { NO_COLOR: '1' }) =>
  reportText(new Screen(TERMINAL, env), { ...(await reportOf(from)), cluster: 'prod' });

describe('the screen', () => {
  test('shows the hosts, the margin, the address and then the findings', async () => {
    const lines = await onTerminal(clusterOf('hosts-one-down'));
    expect(lines.slice(0, 6)).toEqual([
      'Cluster prod',
      'NODE  MACHINE    MEMBER   LEADER  REVISION  API SERVER  IN ROTATION',
      'cp-1  prod-cp-1  healthy  yes     81200     ready       yes',
      'cp-2  prod-cp-2  healthy  -       81200     ready       yes',
      'cp-3  prod-cp-3  down     -       -         not ready   no',
      'etcd: 2 of 3 voters healthy. It cannot take a failure.',
    ]);
    expect(lines.join('\n')).toMatch(
      /API address\n {2}https:\/\/api.*\n {4}.*configmap\/kube-system\/kube-proxy.*\n\n(error|warning) {2}etcd-quorum/s,
    );
  });

  test.each(CASES)('of %s fits 80 columns, apart from commands to paste', async (name) => {
    expect((await onTerminal(clusterOf(name))).filter((line) => line.length > 80 && !isCommand(line))).toEqual([]);
  });

  test('puts a long Machine name under its Node', async () => {
    const long = 'production-eu-west-1-control-plane-x7k2p';
    const lines = await onTerminal(
      edited('hosts-healthy', ({ find }) => void (find('Machine', 'prod-cp-1').metadata.name = long)),
    );
    expect(lines[1]).not.toContain('MACHINE');
    expect(lines[3]).toBe(`  Machine ${long}`);
  });

  test('is coloured only on a terminal, and never with NO_COLOR', async () => {
    const from = clusterOf('hosts-one-down');
    expect((await onTerminal(from, {})).join()).toContain('\x1b[31mdown');
    expect((await onTerminal(from, { NO_COLOR: '1' })).join()).not.toContain('\x1b');
    expect(reportText(new Screen({}, {}), await reportOf(from)).join()).not.toContain('\x1b');
  });
});

test.each([['check'], ['check', '-o', 'json'], ['can-remove', 'node/cp-2']])(
  'control characters in cluster data stay text: %s %s',
  async (...args) => {
    const { objects, etcd } = contentsOf('hosts-one-down');
    const spoil = (text) => text.replaceAll('cp-3', 'cp-3\\u001b]0;x\\u0007\\u009b\\r\\u202e');
    const files = { ...etcd, 'objects.json': JSON.stringify(objects) };
    const from = folderOf(Object.fromEntries(Object.entries(files).map(([name, text]) => [name, spoil(text)])));
    const { stdout, stderr } = await inProcess([...args, '--from', from]);
    expect(stdout).toContain('cp-3\\u001b');
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  },
);

test('a management cluster has a line for each workload cluster', async () => {
  const managed = contentsOf('hosts-one-down').objects.filter(({ apiVersion }) => apiVersion.includes('x-k8s.io'));
  const from = folderOf({ 'management.json': managed });
  const workload = edited('hosts-one-down', ({ objects }) =>
    objects.filter(({ apiVersion }) => !apiVersion.includes('x-k8s.io')),
  );
  cpSync(workload, join(from, 'workloads/default/prod'), { recursive: true });
  expect((await onTerminal(from)).join('\n')).toMatch(/^default\/prod +3 +2\/3 +0 +\d+ (error|warning)/m);

  const report = await reportOf(from);
  expect(report.findings).toContainEqual(expect.objectContaining({ rule: 'etcd-quorum', cluster: 'default/prod' }));
  const saved = join(folderOf(), 'dump');
  await inProcess(['dump', saved, '--from', from]);
  expect(await reportOf(saved)).toEqual({ ...report, cluster: saved });
});

test('a partial save says what it lacks, and blames nothing', async () => {
  const from = folderOf({ 'nodes.json': contentsOf('hosts-healthy').objects.filter(({ kind }) => kind === 'Node') });
  const { findings } = await reportOf(from);
  expect(findings.filter(({ severity }) => severity !== 'info')).toEqual([]);
  expect(findings).toContainEqual(
    expect.objectContaining({ rule: 'evidence', remedy: expect.stringContaining('kubectl get pods,services,') }),
  );
});

test('findings come worst first, and a rule that throws hides neither itself nor the others', () => {
  const finding = (severity) => ({ rule: 'etcd-quorum', severity, object: 'x', message: '', remedy: '' });
  const rules = [
    { id: 'etcd-quorum', check: () => [finding('info')] },
    { id: 'api-address', check: () => JSON.parse('{') },
    { id: 'etcd-quorum', check: () => [finding('error')] },
  ];
  const view = viewOf([]);
  view.gaps.push({ what: 'nodes', cause: 'permission denied', remedy: 'Grant it.' });
  const found = diagnose([{ rules }], view, contextOf()).filter(({ rule }) => rule !== 'guard');
  expect(found.map(({ severity, rule }) => `${severity} ${rule}`)).toEqual([
    'error etcd-quorum',
    'warning api-address',
    'info etcd-quorum',
    'info evidence',
  ]);
});
