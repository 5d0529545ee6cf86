import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { outputOf, run, startLab, until } from '../../lab/index.ts';
import {
  budgetOf,
  drainHost,
  guardPodOn,
  HOME,
  isCordoned,
  untilHostsGuarded,
  WITH_GUARD_PODS,
} from '../support/guard-pods.ts';
import { commandsIn } from '../support/install.ts';
import { slow } from '../support/slow.ts';

let lab, guard;
beforeAll(async () => {
  lab = await startLab({ hosts: 3, workers: 1, controllers: ['resourcequota'] });
  guard = await lab.startGuard({ config: WITH_GUARD_PODS });
  await untilHostsGuarded(lab);
});
afterAll(() => lab?.stop());
afterEach(({ task }) => task.result.state === 'fail' && console.error(guard.tail(25)));

const drain = (name, timeout) => drainHost(lab, name, timeout);
const names = async (kind) => (await lab.api.list(kind, { namespace: HOME })).map(({ metadata }) => metadata.name);
const untilDrained = async (name) => expect(await drain(name, '60s')).toMatchObject({ code: 0 });
const untilEvicted = async (pod) => until(`the eviction of ${pod}`, async () => (await lab.api.evict(pod)).ok, 60_000);

/** What `check` says of the guard pods, once `status` has said the same. */
async function faults() {
  const [check, status] = await Promise.all(
    ['check', 'status'].map(async (command) => JSON.parse((await lab.interlock([command, '-o', 'json'])).stdout)),
  );
  const messages = check.findings.map(({ message }) => message).filter((message) => message.includes('guard pod'));
  const agreed = status.hosts.flatMap(({ fault }) => fault?.message ?? []).join() === messages.join();
  return agreed ? messages : ['status and check differ'];
}

async function applyForTest(kind, spec) {
  await lab.api.apply({ apiVersion: 'v1', kind, metadata: { name: 'trial', namespace: HOME }, spec });
  onTestFinished(() => lab.api.delete(kind, `${HOME}/trial`));
}

test('a healthy cluster has one pod more than the budget wants, so no alert about budgets fires', async () => {
  expect((await budgetOf(lab)).status).toMatchObject({ expectedPods: 3, currentHealthy: 3, desiredHealthy: 2 });
  expect(await faults()).toEqual([]);
});

test('an eviction that is no drain is judged, cordons nothing and holds up no other host', async () => {
  const pod = await guardPodOn(lab, 'cp-1');
  await lab.kubectl(['cordon', 'cp-2']);
  expect(await lab.api.evict(pod)).toMatchObject({ status: 429, message: expect.stringMatching(/cp-2.*override/s) });
  await lab.kubectl(['uncordon', 'cp-2']);

  await untilEvicted(pod);
  await until('its replacement', async () => ![undefined, pod].includes(await guardPodOn(lab, 'cp-1')));
  await untilDrained('cp-2');
  expect(await isCordoned(lab, 'cp-1')).toBe(false);
  await untilHostsGuarded(lab);
});

test('a drain whose cordon was refused ends cordoned, with no guard pod', async () => {
  await untilDrained('cp-1');
  const waiting = drain('cp-2', '90s');
  const marks = async () => Object.keys((await lab.api.get('Node', 'cp-2')).metadata.annotations ?? {});
  await until('the refusal', async () => (await marks()).includes('kube-interlock.dev/cordon-refused'));
  expect(await isCordoned(lab, 'cp-2')).toBe(false);
  await lab.kubectl(['uncordon', 'cp-1']);

  expect(await waiting).toMatchObject({ code: 0, stderr: expect.stringContaining('must wait its turn') });
  await until('the cordon', () => isCordoned(lab, 'cp-2'));
  await until('the budget to be used up', async () => {
    const { currentHealthy } = (await budgetOf(lab)).status;
    return currentHealthy === 2 && !(await guardPodOn(lab, 'cp-2'));
  });
  await untilHostsGuarded(lab);
  await expect.poll(async () => (await marks()).filter((key) => key.startsWith(HOME))).toEqual([]);
});

test('a dry run, and a pod of that name in another namespace, cordon nothing', async () => {
  const pod = await guardPodOn(lab, 'cp-1');
  await until('a dry run', async () => (await lab.api.evict(pod, { dryRun: true })).ok);
  const metadata = { name: pod.split('/')[1], namespace: 'default' };
  const spec = { nodeName: 'nowhere', containers: [{ name: 'a', image: 'a' }] };
  await lab.api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
  expect((await lab.api.evict(`default/${metadata.name}`)).ok).toBe(true);
  expect(await isCordoned(lab, 'cp-1')).toBe(false);
});

test('while a member is down the budget is closed too, and the drain of a cordoned host ends once it is back', async () => {
  await until('the cordon', async () => (await lab.kubectl(['cordon', 'cp-2'])) && isCordoned(lab, 'cp-2'), 60_000);
  const { etcd } = lab.host('cp-3');
  const pod = await guardPodOn(lab, 'cp-3');
  etcd.pause();
  const at = (args) => lab.kubectl([`--server=${lab.host('cp-1').url}`, ...args]);
  const failed = await at(['drain', 'cp-2', '--ignore-daemonsets', '--timeout=6s']);
  const closing = () => guard.audit().find(({ action }) => action === 'close-budget');
  const closed = await until('the budget to be closed', closing).finally(() => etcd.resume());

  expect(failed).toMatchObject({ code: 1, stderr: expect.stringMatching(/etcd-quorum.*cp-3/s) });
  expect(closed.object).toBe(`pod/${pod}`);
  expect(await at(['drain', 'cp-2', '--ignore-daemonsets', '--timeout=90s'])).toMatchObject({ code: 0 });
  await untilHostsGuarded(lab);
});

test('an override lifts the budget for that drain, and the budget returns', async () => {
  await untilDrained('cp-1');
  const annotations = ['reason=the rack goes down', `until=${new Date(Date.now() + 600_000).toISOString()}`];
  await lab.kubectl(['annotate', 'node', 'cp-2', ...annotations.map((one) => `kube-interlock.dev/override-${one}`)]);
  expect(await drain('cp-2', '20s')).toMatchObject({ code: 0, stderr: expect.stringContaining('overridden') });
  await until('the budget', async () => (await budgetOf(lab)).spec.minAvailable === 2);
  await lab.interlock(['override', 'node/cp-2', '--remove']);
  await untilHostsGuarded(lab);
});

test('the pods are made under a quota and a LimitRange', async () => {
  const hard = { 'requests.cpu': '1', 'requests.memory': '1Gi', 'limits.cpu': '2', 'limits.memory': '2Gi' };
  await applyForTest('ResourceQuota', { hard });
  const bounds = { min: { cpu: '50m' }, max: { memory: '100Mi' }, maxLimitRequestRatio: { memory: '2' } };
  await applyForTest('LimitRange', { limits: [{ type: 'Container', ...bounds }] });
  const old = await guardPodOn(lab, 'cp-1');
  const { securityContext, containers } = (await lab.api.get('Pod', old)).spec;
  const body = {
    metadata: { name: 'plain' },
    spec: { securityContext, containers: [{ ...containers[0], resources: {}, volumeMounts: [] }] },
  };
  await until('them to be in force', async () => {
    const { message } = await lab.api.request('POST', `/api/v1/namespaces/${HOME}/pods?dryRun=All`, { body });
    // The LimitRange fills in all that the quota asks for but this.
    return /must specify limits\.cpu for: [\w-]+$/.test(message) || Promise.reject(new Error(message));
  });

  await lab.api.delete('Pod', old);
  const made = await until('a new pod', async () => (await guardPodOn(lab, 'cp-1'))?.replace(old, ''), 60_000);
  expect((await lab.api.get('Pod', made)).spec.containers[0].resources).toEqual({
    requests: { cpu: '50m', memory: '100Mi' },
    limits: { cpu: '250m', memory: '100Mi' },
  });
  await untilHostsGuarded(lab);
});

test('a pod that cannot be made is reported, and holds up no other host', async () => {
  await applyForTest('ResourceQuota', { hard: { pods: '2' } });
  await until('its count', async () => (await lab.api.get('ResourceQuota', `${HOME}/trial`)).status.used.pods === '3');
  await lab.api.delete('Pod', await guardPodOn(lab, 'cp-1'));
  await expect
    .poll(faults, { timeout: 30_000 })
    .toEqual([expect.stringMatching(/^cp-1 has no guard pod.*exceeded quota/)]);

  await untilDrained('cp-2');
  await until('the budget to close again', async () => (await budgetOf(lab)).spec.minAvailable === 2);
  await lab.api.delete('ResourceQuota', `${HOME}/trial`);
  // A ReplicaSet that has failed waits longer each time, unless it is changed.
  await lab.kubectl(['annotate', 'replicasets', '--all', '-n', HOME, `retried=${Date.now()}`, '--overwrite']);
  await untilHostsGuarded(lab);
});

test('a pod that cannot pull its image is reported', async () => {
  let pulls = false;
  lab.images.set(/kube-interlock:lab/, async () => {
    if (!pulls) throw new Error('not found');
    return { stop: async () => undefined };
  });
  await lab.api.delete('Pod', await guardPodOn(lab, 'cp-3'));
  await expect
    .poll(faults, { timeout: 30_000 })
    .toEqual([expect.stringMatching(/cp-3 cannot pull its image kube-interlock:lab/)]);
  pulls = true;
  await untilHostsGuarded(lab);
});

test('on a worker, retire only checks, and restore uncordons', async () => {
  await drain('worker-1', '20s');
  expect(await lab.interlock(['retire', 'node/worker-1'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('may go down'),
  });
  expect(await lab.interlock(['restore', 'node/worker-1'])).toMatchObject({ code: 0 });
  expect(await isCordoned(lab, 'worker-1')).toBe(false);
  expect(await lab.interlock(['restore', 'node/cp-9'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not found'),
  });
});

test('a lower mode removes the pods and their budget', async () => {
  guard.configure({ ...WITH_GUARD_PODS, mode: 'warn' });
  const left = async () => [await names('Pod'), await names('ReplicaSet'), await budgetOf(lab)];
  await expect.poll(left, { timeout: 20_000 }).toEqual([[], [], undefined]);
  guard.configure(WITH_GUARD_PODS);
  await untilHostsGuarded(lab);
});

test("with the guard dead a second drain is refused until the manual's command, and uninstall removes the rest", async () => {
  await guard.kill();
  await untilDrained('cp-1');
  expect(await drain('cp-2', '3s')).toMatchObject({ code: 1, stderr: expect.stringContaining('disruption budget') });
  const [command] = commandsIn('docs/guides/break-glass.md', 'Lift the budget over the hosts');
  outputOf(await run('bash', ['-ec', command], { env: { KUBECONFIG: lab.kubeconfig } }));
  await untilDrained('cp-2');

  await guard.restart();
  await untilHostsGuarded(lab);
  await guard.kill();
  expect(await lab.interlock(['uninstall'])).toMatchObject({ code: 0 });
  expect([await names('Pod'), await names('ReplicaSet'), await budgetOf(lab)]).toEqual([[], [], undefined]);
});

slow(
  'of five hosts one may be dead, or gone for good, and the others still drain one at a time',
  { timeout: 400_000 },
  async () => {
    await lab.stop();
    lab = await startLab({ hosts: 5, workers: 0, nodeGraceMs: 5000 });
    guard = await lab.startGuard({ config: { ...WITH_GUARD_PODS, etcd: { ...lab.etcdClient, checkEvery: '2s' } } });
    await untilHostsGuarded(lab);
    const dead = lab.host('cp-5');
    await Promise.all([dead.powerOff(), lab.kubelets.get('cp-5').powerOff()]);

    await untilDrained('cp-1');
    await until('the cordon', () => isCordoned(lab, 'cp-1'));
    expect(await drain('cp-2', '12s')).toMatchObject({ code: 1 });
    await lab.kubectl(['uncordon', 'cp-1']);

    await lab.controlPlane.removeMember(dead);
    await until('its ReplicaSet to go', async () => (await names('ReplicaSet')).length === 4);
    await untilDrained('cp-2');
    expect((await budgetOf(lab)).spec.minAvailable).toBe(3);
  },
);
