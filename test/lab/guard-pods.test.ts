import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { startLab, until } from '../../lab/index.ts';

const HOME = 'kube-interlock';
const HOSTS = ['cp-1', 'cp-2', 'cp-3'];
const CONFIG = { controlPlane: { helperImage: 'kube-interlock:lab' } };

let lab, guard;
beforeAll(async () => {
  lab = await startLab({ hosts: 3, workers: 1 });
  guard = await lab.startGuard({ config: CONFIG });
  await untilGuarded();
});
afterAll(() => lab?.stop());
afterEach(({ task }) => task.result.state === 'fail' && console.error(guard.tail(25)));

const podOf = (host) => `${HOME}/kube-interlock-guard-${host}`;
const guarded = async () => (await lab.api.list('Pod', { namespace: HOME })).map(({ spec }) => spec.nodeName);
const isCordoned = async (name) => (await lab.api.get('Node', name)).spec.unschedulable === true;
const drain = (name, timeout) => lab.kubectl(['drain', name, '--ignore-daemonsets', `--timeout=${timeout}`]);
const evicted = (host) => until(`the eviction on ${host}`, async () => (await lab.api.evict(podOf(host))).ok, 60_000);
const missing = async () =>
  JSON.parse((await lab.interlock(['check', '-o', 'json'])).stdout)
    .findings.filter(({ message }) => message.includes('no guard pod'))
    .map(({ object }) => object);

async function untilGuarded() {
  // A turn whose cordon came and went unseen would last 30 s.
  await lab.api.delete('coordination.k8s.io/v1/Lease', 'kube-system/kube-interlock-control-plane');
  await lab.kubectl(['uncordon', ...HOSTS]);
  await until('a pod on each host', async () => (await guarded()).join() === HOSTS.join());
  const hasWebhook = async () =>
    (await lab.api.get('ValidatingWebhookConfiguration', HOME)).webhooks.some(({ name }) => /^guard-pods/.test(name));
  await until('their webhook', hasWebhook);
  await lab.untilAdmissionSynced();
}

test('an eviction with no cordon takes the turn and cordons, and the pod returns with the uncordon', async () => {
  await evicted('cp-1');
  expect(await isCordoned('cp-1')).toBe(true);
  const refusal = await lab.api.evict(podOf('cp-2'));
  expect(refusal).toMatchObject({ status: 429, message: expect.stringMatching(/cp-1.*override node\/cp-2/s) });
  expect(await guarded()).toEqual(['cp-2', 'cp-3']);
  expect(await missing()).toEqual([]);

  await untilGuarded();
  expect((await lab.api.get('Node', 'cp-1')).metadata.annotations ?? {}).not.toHaveProperty([
    'kube-interlock.dev/drained',
  ]);
});

test('a dry run, and a pod of that name in another namespace, cordon nothing', async () => {
  await until('a dry run', async () => (await lab.api.evict(podOf('cp-1'), { dryRun: true })).ok);
  const metadata = { name: 'kube-interlock-guard-cp-1', namespace: 'default' };
  await lab.api.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: { nodeName: 'nowhere', containers: [{ name: 'a', image: 'a' }] },
  });
  expect((await lab.api.evict(`default/${metadata.name}`)).ok).toBe(true);
  expect(await isCordoned('cp-1')).toBe(false);
});

test('the drain of a Node that was cordoned already fails while another member is down, and ends once it is back', async () => {
  await until('the cordon', async () => (await lab.kubectl(['cordon', 'cp-2'])) && isCordoned('cp-2'), 60_000);
  const { etcd } = lab.host('cp-3');
  etcd.pause();
  const at = (args) => lab.kubectl([`--server=${lab.host('cp-1').url}`, ...args]);
  const waiting = at(['drain', 'cp-2', '--ignore-daemonsets', '--timeout=90s']);
  const failed = await at(['drain', 'cp-2', '--ignore-daemonsets', '--timeout=6s']).finally(() => etcd.resume());

  expect(failed).toMatchObject({ code: 1, stderr: expect.stringMatching(/etcd-quorum.*cp-3/s) });
  expect(await waiting).toMatchObject({ code: 0 });
  await untilGuarded();
});

test('an override on the Node lets its drain through', async () => {
  await evicted('cp-1');
  await lab.interlock(['override', 'node/cp-2', '--reason', 'the rack goes down']);
  expect(await drain('cp-2', '20s')).toMatchObject({ code: 0, stderr: expect.stringContaining('overridden') });
  await lab.interlock(['override', 'node/cp-2', '--remove']);
  await untilGuarded();
});

test('on a worker, retire only checks, and restore uncordons', async () => {
  const [worker] = [...lab.kubelets.keys()].filter((name) => !HOSTS.includes(name));
  await drain(worker, '20s');
  expect(await lab.interlock(['retire', `node/${worker}`])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('may go down'),
  });
  expect(await lab.interlock(['restore', `node/${worker}`])).toMatchObject({ code: 0 });
  expect(await isCordoned(worker)).toBe(false);
  expect(await lab.interlock(['restore', 'node/cp-9'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not found'),
  });
});

test('a lower mode removes the pods', async () => {
  guard.configure({ ...CONFIG, mode: 'warn' });
  await expect.poll(guarded, { timeout: 20_000 }).toEqual([]);
  guard.configure(CONFIG);
  await untilGuarded();
});

test('with the guard dead they hold nothing, check names the one that is missing, and uninstall removes the rest', async () => {
  await guard.kill();
  expect(await drain('cp-1', '20s')).toMatchObject({ code: 0 });
  await lab.kubectl(['uncordon', 'cp-1']);
  expect(await missing()).toEqual(['node/cp-1']);

  expect(await lab.interlock(['uninstall'])).toMatchObject({ code: 0 });
  expect(await guarded()).toEqual([]);
});
