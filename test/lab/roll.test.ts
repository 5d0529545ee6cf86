// What `roll` does whatever the command. test/cluster/prepared/ has real restarts.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { INTERLOCK, startLab, until } from '../../lab/index.ts';
import { isCordoned } from '../support/guard-pods.ts';

const WORKERS = ['--selector', '!node-role.kubernetes.io/control-plane'];
const QUICK = ['--no-probe', '--reboot-wait=0s', ...WORKERS];
let lab, log;

beforeAll(async () => {
  lab = await startLab({ workers: 3 });
  await lab.deployService({ name: 'web', budget: { maxUnavailable: 1 } });
  await lab.startGuard();
  log = lab.site.path('commands.log');
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => {
  rmSync(log, { force: true });
  onTestFailed(() => console.error(lab.diagnostics()));
});

/** The script gets the log as $0, and the Node as $1. */
const roll = (script, ...flags) => ['roll', ...QUICK, ...flags, '--', 'sh', '-c', script, log];
const logged = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
const marks = async () =>
  (await lab.api.list('Node')).flatMap(({ metadata }) => metadata.annotations?.['kube-interlock.dev/roll'] ?? []);

test('it stops at a command that fails, says how things stand, and goes on from there', async () => {
  await lab.kubectl(['cordon', 'worker-1']);
  onTestFinished(() => lab.kubectl(['uncordon', 'worker-1']));
  expect((await lab.interlock(roll('echo $1 >>$0', '--dry-run'))).stdout).toMatch(
    /3 Nodes in 3 waves.*run the command/s,
  );

  const failed = await lab.interlock(roll('echo $1 >>$0; test $1 != worker-2'));
  expect(failed.code).toBe(1);
  expect(failed.stdout).not.toContain('No outage');
  expect(failed.stderr).toMatch(
    /Stopped: worker-2: "sh" exited with 1\nDone: worker-1\.\nworker-2 is cordoned.*\nNot begun: worker-3\..*restore node\/worker-2\n$/s,
  );
  const another = await lab.interlock(['roll', '--image', 'lab.test/guard', '--', 'true']);
  expect(another).toMatchObject({ code: 1, stderr: expect.stringContaining('is not finished') });

  const resumed = await lab.interlock(roll('echo $1 >>$0', '-o', 'json'));
  expect([resumed.code, JSON.parse(resumed.stdout).done]).toEqual([0, true]);
  expect(logged()).toEqual(['worker-1', 'worker-2', 'worker-2', 'worker-3']);
  expect(await Promise.all([1, 2, 3].map((n) => isCordoned(lab, `worker-${n}`)))).toEqual([true, false, false]);
  expect(await marks()).toEqual([]);
});

test('a second roll is refused, a signal ends all that the command started, and the roll can be given up', async () => {
  const args = [INTERLOCK, '--kubeconfig', lab.kubeconfig, ...roll('sleep 600 & echo $! >>$0; wait')];
  const first = spawn(process.execPath, args, { stdio: 'ignore' });
  const exited = once(first, 'exit');
  const sleeper = await until('the command', () => logged()[0], 60_000);

  expect(await lab.interlock(roll('true'))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`another roll is running: process ${first.pid}`),
  });
  first.kill('SIGTERM');
  expect((await exited)[0]).toBe(1);
  const isRunning = () => existsSync(`/proc/${sleeper}`) && !/ Z /.test(readFileSync(`/proc/${sleeper}/stat`, 'utf8'));
  await expect.poll(isRunning, { timeout: 10_000 }).toBe(false);

  const abandoned = await lab.interlock(['roll', '--abandon']);
  const [, node] = /restore (\S+)/.exec(abandoned.stdout);
  expect([abandoned.code, await marks()]).toEqual([0, []]);
  expect(await lab.interlock(['restore', node])).toMatchObject({ code: 0 });
});

test('it does not begin while a Node is blocked, and retire refuses a Node that is not drained', async () => {
  const spec = { nodeName: 'worker-3', containers: [{ name: 'idle', image: 'idle' }] };
  await lab.api.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'bare', namespace: 'default' }, spec });
  onTestFinished(() => lab.kubectl(['delete', 'pod', 'bare', '--force']));

  const refused = await lab.interlock(roll('echo $1 >>$0'));
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/Refused: worker-3 .*bare/) });
  expect([logged(), await marks()]).toEqual([[], []]);
  expect(await lab.interlock(['retire', 'node/worker-3'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/worker-3 is not drained: it runs default\/bare.*\nkubectl drain worker-3/),
  });
  expect(await isCordoned(lab, 'worker-3')).toBe(false);
});

test('in place, it does not begin while kubeadm would drop a flag', async () => {
  const { data } = await lab.api.get('ConfigMap', 'kube-system/kubeadm-config');
  const ClusterConfiguration = data.ClusterConfiguration.replace('disable-admission-plugins', 'v');
  await lab.api.patch('ConfigMap', 'kube-system/kubeadm-config', { data: { ClusterConfiguration } });
  onTestFinished(() => lab.api.patch('ConfigMap', 'kube-system/kubeadm-config', { data }));

  expect(await lab.interlock(['roll', '--in-place', '--', 'true'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('manifest-drift: kubeadm-config lacks --disable-admission-plugins'),
  });
});

test("after a plain uncordon, the guard takes a retirement's taint off", async () => {
  const taints = async () => (await lab.api.get('Node', 'worker-3')).spec.taints?.map(({ key }) => key) ?? [];
  await lab.kubectl(['cordon', 'worker-3']);
  await lab.kubectl(['taint', 'node', 'worker-3', 'kube-interlock.dev/retired:NoSchedule', 'ours:NoSchedule']);
  expect(await taints()).toContain('kube-interlock.dev/retired');

  await lab.kubectl(['uncordon', 'worker-3']);
  await expect.poll(taints, { timeout: 20_000 }).toEqual(['ours']);
});
