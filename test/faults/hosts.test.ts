import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { installClusterApi, Load, QUICK, sleep, startLab, until } from '../../lab/index.ts';
import { ApiTraffic } from '../../lab/api-traffic.ts';
import { HOOK_VERSION } from '../../lab/rollout.ts';
import { detachOne } from '../support/install.ts';
import { giveSleeps } from '../support/pod-lab.ts';
import { crashAtEveryStep, Tap } from '../support/tap.ts';
import { askingGuard, underLoad } from './trial.ts';

/** A removal may rest on member health that is this old. */
const HEALTH_LASTS_MS = 2000;

let lab, tap, guard, backend, config;

beforeAll(async () => {
  lab = await startLab({ hosts: 3 });
  tap = await Tap.start(lab);
  config = { etcd: lab.etcdClient, pods: { settle: '500ms', putBackAfter: '6s' } };
  [backend, guard] = await Promise.all([
    lab.deployAggregatedApi({ replicas: 1 }),
    lab.startGuard({ config, server: tap.url, pinned: true }),
  ]);
  await giveSleeps(lab, backend, 1);
  await lab.controlPlane.moveLeader(lab.host('cp-1'));
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics(25))));

const deleteNode = (name) => lab.api.delete('Node', name, { dryRun: true });
const untilRemovable = () => until('a host to be removable', async () => (await deleteNode('cp-2')).ok, 90_000);

/** Asks again and again for something that must be refused, until the returned function is called. */
function insist(task, ask) {
  const answers = [];
  const load = new Load(async () => answers.push(await ask()), { rate: 2 });
  lab.site.onStop(() => load.stop());
  return async () => {
    await until('six answers', () => answers.length >= 6);
    await load.stop();
    console.info(`${task.name}: refused ${answers.length}`);
    expect(answers.filter(({ status }) => status !== 403 && status !== 429)).toEqual([]);
  };
}

test('an etcd member hung', async ({ task }) => {
  await untilRemovable();
  await underLoad({ lab, backends: [backend], task, unsafe: null }, async () => {
    lab.host('cp-3').etcd.pause();
    try {
      await sleep(HEALTH_LASTS_MS);
      const stop = insist(task, () => deleteNode('cp-2'));
      await detachOne(lab, backend);
      await stop();
    } finally {
      lab.host('cp-3').etcd.resume();
    }
  });
  await untilRemovable();
});

test('etcd without quorum', async ({ task }) => {
  // No API server will be able to pass a request on.
  const ask = await askingGuard(lab, 'cp-1');
  await until('the same review to be allowed', async () => (await ask()).ok);
  await underLoad({ lab, backends: [backend], task, unsafe: null }, async ({ apiDown }) => {
    await detachOne(lab, backend);
    const hung = ['cp-2', 'cp-3'].map((name) => lab.host(name).etcd);
    await apiDown(async () => {
      for (const member of hung) member.pause();
      try {
        await sleep(HEALTH_LASTS_MS);
        await insist(task, ask)();
      } finally {
        for (const member of hung) member.resume();
      }
      await Promise.all(lab.hosts.map((host) => host.apiServer.untilReady()));
    });
  });
  await untilRemovable();
});

test("killed at each step of an API server's retirement", async ({ task }) => {
  const capi = await installClusterApi(lab, { controllers: false, kubernetesVersion: HOOK_VERSION, timeScale: QUICK });
  // etcd may drop a write that is in flight as its leadership moves, whoever moves it.
  await lab.controlPlane.moveLeader(lab.host('cp-1'));
  guard.configure({ ...config, controlPlane: { settle: '2s', helperImage: 'kube-interlock:lab' } });
  await guard.restart();
  const ask = await askingGuard(lab, 'cp-2');
  // The retirement begins with its hook. A guard that died earlier, at a guard pod say, would never see the deletion.
  const crashes = crashAtEveryStep(tap, guard, { from: /^PATCH \S+\/machines\/cp-3 .*pre-terminate/ });
  const traffic = await ApiTraffic.start(lab, { rate: 20 });
  await underLoad({ lab, backends: [backend], task, unsafe: null }, async () => {
    try {
      await capi.api.patch(capi.kinds.controlPlane, capi.reference, { spec: { replicas: 2 } });
      await until('the deletion', async () => (await capi.api.delete(capi.kinds.machine, 'default/cp-3')).ok, 60_000);
      const stop = insist(task, ask);
      capi.startControllers();
      await until('the Machine to go', async () => !(await capi.machine('cp-3')), 120_000);
      await stop();
    } finally {
      console.info(`${task.name}: killed ${(await crashes.stop()).length} times`);
    }
  });
  expect(await traffic.stop()).toMatchObject({ failures: [], lost: 0 });
  expect(await lab.controlPlane.members()).toHaveLength(2);
  // Other writes come and go with the timing, such as a note of progress or a guard pod.
  for (const step of [/^PATCH \S+\/nodes\/cp-3 .*retired/, /^POST \S+\/pods .*install-helper/, /^PATCH .*Released/]) {
    expect([...crashes.steps]).toContainEqual(expect.stringMatching(step));
  }
});
