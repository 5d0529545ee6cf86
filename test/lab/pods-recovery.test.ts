import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { outputOf, referenceTo, startLab, until } from '../../lab/index.ts';
import {
  evictUntilGone,
  expectNoFailures,
  expectWhole,
  giveSleeps,
  holdOn,
  MANAGED,
  sleepOf,
  withOwnHook,
} from '../support/pod-lab.ts';

const QUICK = { pods: { putBackAfter: '5s' } };
let lab, guard, sleepless, single;

beforeAll(async () => {
  lab = await startLab({ workers: 3 });
  sleepless = await lab.deployAggregatedApi({ name: 'sleepless', podSpec: withOwnHook('sleepless') });
  guard = await lab.startGuard({ config: QUICK });
  single = await giveSleeps(lab, await lab.deployAggregatedApi({ name: 'single', replicas: 1 }), 1);
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));
afterEach(() => lab.controllers.endpoints.resume());

const current = (pod) => lab.api.get('Pod', referenceTo(pod));

async function restartWith(config) {
  guard.configure(config);
  await guard.restart();
}

/** One eviction each, which the stall makes the guard refuse: by label, and by detaching. */
async function beginEvictions() {
  const pods = [(await sleepless.pods())[0], (await single.pods())[0]];
  lab.controllers.endpoints.pause();
  const answers = Promise.all(pods.map((pod) => lab.api.evict(referenceTo(pod))));
  for (const pod of pods) await until('a hold', async () => holdOn(await current(pod)));
  expect((await answers).map(({ status }) => status)).toEqual([429, 429]);
  return pods;
}

async function expectAllWhole() {
  await Promise.all([expectWhole(sleepless), expectWhole(single, 1)]);
}

describe('nothing is left withdrawn or orphaned', () => {
  test('after an abandoned drain', async () => {
    // Of the pod and its replacement, the ReplicaSet then gives up the one that never started.
    lab.controllers.scheduler.pause();
    await expectNoFailures(sleepless, async () => {
      const [pod] = await beginEvictions();
      lab.controllers.endpoints.resume();
      await until('the confirmation', () =>
        guard.audit().some(({ action, object }) => action === 'confirm' && object === `pod/${referenceTo(pod)}`),
      );
      expect(await sleepless.routed()).toContain(pod.metadata.name);
      await expectAllWhole();
    }).finally(() => lab.controllers.scheduler.resume());
  });

  test('after the mode is lowered', async () => {
    await restartWith({});
    await beginEvictions();
    lab.controllers.endpoints.resume();
    guard.configure({ mode: 'warn' });
    await expectAllWhole();
    await restartWith({});
  });

  test('after the guard is killed mid-withdrawal, and the drain goes on', async () => {
    await expectNoFailures(sleepless, async () => {
      const pods = await beginEvictions();
      await guard.restart();
      expect((await lab.api.evict(referenceTo(pods[0]))).status).toBe(429);
      lab.controllers.endpoints.resume();
      await Promise.all(pods.map((pod) => evictUntilGone(lab, pod)));
      await expectAllWhole();
    });
  });
});

test('a guard that may not write to pods holds none', async () => {
  const { body: role } = await lab.api.request('GET', '/apis/rbac.authorization.k8s.io/v1/clusterroles/kube-interlock');
  const setRules = (rules) => lab.api.patch('rbac.authorization.k8s.io/v1/ClusterRole', 'kube-interlock', { rules });
  await setRules(
    role.rules.map((rule) =>
      rule.resources?.some((name) => name.startsWith('pods')) ? { ...rule, verbs: ['get', 'list', 'watch'] } : rule,
    ),
  );
  try {
    await until(
      'the revocation',
      async () =>
        (
          await lab.kubectl([
            'auth',
            'can-i',
            'patch',
            'pods',
            '--as=system:serviceaccount:kube-interlock:kube-interlock',
          ])
        ).code === 1,
    );
    const [pod] = await sleepless.pods();
    expect(await lab.api.evict(referenceTo(pod))).toMatchObject({
      ok: true,
      warnings: [expect.stringContaining('could not act')],
    });
    await until('the pod to go', async () => !(await current(pod)));
    await sleepless.untilSettled();
  } finally {
    await setRules(role.rules);
  }
});

test('past maxWait a pod goes anyway, with a warning', async () => {
  await restartWith({ pods: { maxWait: '5s' } });
  const [pod] = await sleepless.pods();
  lab.controllers.endpoints.pause();
  expect((await lab.api.evict(referenceTo(pod))).status).toBe(429);
  expect(await lab.api.evict(referenceTo(pod))).toMatchObject({
    ok: true,
    warnings: [expect.stringContaining('maxWait')],
  });
  lab.controllers.endpoints.resume();
  await expectWhole(sleepless);
});

test('an override lets a pod go at once, and is on record', async () => {
  const [pod] = await sleepless.pods();
  outputOf(await lab.interlock(['override', `pod/${referenceTo(pod)}`, '--reason', 'node on fire', '--for', '5m']));
  lab.controllers.endpoints.pause();
  expect(await lab.api.evict(referenceTo(pod))).toMatchObject({
    ok: true,
    warnings: [expect.stringContaining('node on fire')],
  });
  await until('the record', () =>
    guard.audit().some(({ outcome, object }) => outcome === 'overridden' && object === `pod/${referenceTo(pod)}`),
  );
  lab.controllers.endpoints.resume();
  await expectWhole(sleepless);
});

test.each([
  ['audit', []],
  ['warn', [expect.stringContaining('endpoint-withdrawal')]],
])('in %s mode no pod is changed', async (mode, warnings) => {
  await restartWith({ mode });
  const backend = await lab.deployAggregatedApi({ name: mode });
  await lab.untilGuarded(mode);
  const [pod] = await backend.pods();
  expect(await lab.api.evict(referenceTo(pod))).toMatchObject({ ok: true, warnings });
  await until('the record', () =>
    guard
      .audit()
      .some((line) => line.object === `pod/${referenceTo(pod)}` && line.verdict === 'wait' && line.mode === mode),
  );
  for (const one of await backend.untilSettled()) {
    expect([sleepOf(one), holdOn(one), one.metadata.labels[MANAGED]]).toEqual([undefined, undefined, undefined]);
  }
});
