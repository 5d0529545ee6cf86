import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { Daemon, INTERLOCK, outputOf, referenceTo, startLab, until } from '../../lab/index.ts';
import { Ring } from '../../src/audit/ring.ts';
import { KubeClient } from '../../src/kube/api/client.ts';
import { findCluster } from '../../src/kube/api/kubeconfig.ts';
import { expectSchema } from '../support/schemas.ts';

let lab;
let guard;
let backend;

async function json(...args) {
  const output = JSON.parse(outputOf(await lab.interlock([...args, '-o', 'json'])));
  return expectSchema(args.includes('--summary') ? 'audit-summary' : args[0], output);
}

function follow(log, ...args) {
  const command = [process.execPath, INTERLOCK, 'audit', '-f', '--kubeconfig', lab.kubeconfig, ...args];
  const following = new Daemon({ command, logFile: lab.site.path(log) });
  following.start();
  onTestFinished(() => following.kill());
  return following;
}

beforeAll(async () => {
  lab = await startLab();
  backend = await lab.deployAggregatedApi({ budget: { minAvailable: 1 } });
  guard = await lab.startGuard({
    replicas: 2,
    config: { rules: { 'endpoint-withdrawal': 'audit', 'last-backend': 'audit' } },
  });
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));

test('decisions of all replicas are folded, followed, put on the object, and outlive a restart', async () => {
  const following = follow('follow.log', '--verdict', 'deny');

  // The API server keeps its connection to one replica, so each takes its turn alone.
  let refusals = 0;
  const refuse = async () =>
    (refusals += Number((await lab.api.delete('ConfigMap', 'kube-system/kubeadm-config')).status === 403));
  for (const replica of guard.replicas.toReversed()) {
    await replica.stop(30_000);
    for (let tries = 0; tries < 3; tries++) await refuse();
    replica.start();
    await replica.untilReady();
  }
  expect(refusals).toBe(6);
  await guard.stop();

  const { decisions } = await json('audit', '--object', 'cm/kube-system/kubeadm-config', '--since', '1h');
  expect(decisions).toMatchObject([{ rule: 'protected-object', verdict: 'deny', user: 'kubernetes-admin', count: 6 }]);
  expect(decisions[0].replicas).toHaveLength(2);
  expect((await json('audit', '--user', 'nobody')).decisions).toEqual([]);

  const events = await lab.api.list('v1/Event', {
    namespace: 'kube-system',
    fieldSelector: 'involvedObject.name=kubeadm-config',
  });
  expect(events).toMatchObject([1, 2].map(() => ({ type: 'Warning', reason: 'InterlockRefused', count: 3 })));

  for (const replica of guard.replicas) replica.start();
  await guard.untilReady();
  expect((await lab.api.delete('ConfigMap', 'kube-public/cluster-info')).status).toBe(403);
  await until('the follower to print a new decision', () => following.output().includes('cluster-info'));
  expect(following.output()).toContain('kubeadm-config');
});

test('a follower rides out a restart of the API server, and repeats nothing', async () => {
  const following = follow('again.log', '-o', 'json');
  const printed = (object) => following.output().split(`"object":"${object}"`).length - 1;
  await until('the history', () => printed('configmap/kube-public/cluster-info'));

  const { apiServer } = lab.hosts[0];
  await apiServer.kill();
  await until('the loss to be reported', () => following.output().includes('trying again'));
  apiServer.start();
  await apiServer.untilReady();
  await until('a refusal', async () => (await lab.api.delete('Node', 'cp-1', { dryRun: true })).status === 403);
  expect((await lab.api.delete('Node', 'cp-1')).status).toBe(403);
  await until('the new decision', () => printed('node/cp-1'));
  expect(printed('configmap/kube-public/cluster-info')).toBe(1);
  expectSchema('audit-follow', JSON.parse(/^{.*$/m.exec(following.output())[0]));
});

test('the summary says what enforce mode would have stopped', async () => {
  const [pod] = await backend.pods();
  expect((await lab.api.evict(referenceTo(pod))).ok).toBe(true);
  const row = await until('the eviction to be recorded', async () =>
    (await json('audit', '--summary')).summary.find(({ enforced }) => !enforced),
  );
  expect(row).toMatchObject({ rule: 'endpoint-withdrawal', effect: 'delayed', objects: [`pod/${referenceTo(pod)}`] });
});

test('an override records who and why, shows in check, and lets one request through', async () => {
  const target = 'cm/kube-public/cluster-info';
  const reason = 'ticket "42" $(id)';
  const rehearse = async () => (await lab.api.delete('ConfigMap', 'kube-public/cluster-info', { dryRun: true })).status;
  expect(await json('override', target, '--reason', reason, '--for', '10m')).toMatchObject({
    reason,
    by: 'kubernetes-admin',
  });
  expect(await rehearse()).toBe(200);
  const { findings, guard: status } = JSON.parse((await lab.interlock(['check', '-o', 'json'])).stdout);
  expect(findings).toContainEqual(expect.objectContaining({ rule: 'guard', message: expect.stringContaining(reason) }));
  expect(status).toMatchObject({ registered: true });

  await json('override', target, '--remove');
  expect(await rehearse()).toBe(403);

  await json('override', target, '--reason', reason);
  expect((await lab.api.delete('ConfigMap', 'kube-public/cluster-info')).ok).toBe(true);
  await until('the override to be recorded', async () =>
    outputOf(await lab.interlock(['audit'])).includes(`Override: ${reason}`),
  );

  expect((await json('override', 'sa/default', '--reason', 'any kind')).object).toBe('serviceaccount/default/default');
  await expect(json('override', 'node/worker-11', '--reason', 'x')).rejects.toThrow('Did you mean node/worker-1?');
});

test('RBAC decides who may read decisions', async () => {
  const credentials = await lab.site.ca.issue({ commonName: 'stranger' });
  const kubeconfig = lab.site.write('stranger.kubeconfig', lab.site.kubeconfigText(credentials));
  const { code, stdout, stderr } = await lab.interlock(['audit', '--kubeconfig', kubeconfig]);
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(/^interlock: .*cannot list resource "configmaps".*\n$/);
});

test('writers that race lose nothing, and the ring keeps only the newest', async () => {
  const client = new KubeClient(findCluster({ kubeconfig: lab.kubeconfig }, {}).kubeConfig);
  onTestFinished(() => client.close());
  const at = new Date().toISOString();
  const words = {
    rule: 'r',
    verdict: 'deny',
    outcome: 'refused',
    mode: 'enforce',
    user: 'u',
    action: 'a',
    object: 'o',
    message: 'm',
    replica: 'r',
  };
  const rings = [0, 1, 2].map(() => new Ring(client, 'default', { slots: 4, bytes: 2500 }));
  const write = async (ring, ids) => {
    for (const id of ids)
      await ring.append([{ id, firstAt: at, lastAt: at, count: 1, ...words }], AbortSignal.timeout(60_000));
  };
  const ids = (prefix, length) => Array.from({ length }, (_, index) => `${prefix}${index}`);
  const stored = async () => (await rings[0].read()).segments.flatMap(({ entries }) => entries.map(({ id }) => id));

  await Promise.all(rings.map((ring, index) => write(ring, ids(`${index}-`, 8))));
  expect((await stored()).sort()).toEqual([0, 1, 2].flatMap((index) => ids(`${index}-`, 8)));

  await write(rings[0], ids('later-', 100));
  await write(rings[1], ['after-a-lap']);
  const kept = await stored();
  expect(kept).toEqual(expect.arrayContaining([...ids('later-', 100).slice(-25), 'after-a-lap']));
  expect(kept).not.toContain('later-0');
  expect((await rings[0].read()).segments).toHaveLength(4);
});
