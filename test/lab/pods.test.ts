// Evictions. The pods of `api` have no sleep, so they are withdrawn by label.
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { outputOf, referenceTo, startLab, until } from '../../lab/index.ts';
import {
  drain,
  evictUntilGone,
  expectNoFailures,
  expectWhole,
  giveSleeps,
  holdOn,
  sleepOf,
  stalled,
  withOwnHook,
} from '../support/pod-lab.ts';

const PROTECT = 'kube-interlock.dev/protect';

let lab, guard, api;

beforeAll(async () => {
  lab = await startLab({ workers: 3 });
  guard = await lab.startGuard({ replicas: 2 });
  api = await lab.deployAggregatedApi({ name: 'api', budget: { minAvailable: 1 }, podSpec: withOwnHook('api') });
  await lab.untilGuarded('api');
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));
afterEach(() => lab.controllers.endpoints.resume());

/** An aggregated API whose pods were made before it was protected. */
async function protectLate(name, options) {
  const backend = await lab.deployAggregatedApi({ name, ...options, serviceAnnotations: { [PROTECT]: 'false' } });
  await lab.api.patch('Service', backend.reference, { metadata: { annotations: { [PROTECT]: null } } });
  await lab.untilGuarded(name);
  return backend;
}

const gone = async (pod) => (await lab.api.get('Pod', referenceTo(pod))) === undefined;

describe('no request fails, with the endpoint controllers stalled, during', () => {
  test('a drain', async () => {
    const [pod] = await api.pods();
    await expectNoFailures(api, async () => {
      const { code, stderr } = await stalled(lab, () => drain(lab, api, pod.spec.nodeName));
      expect(stderr).toContain('endpoint-withdrawal');
      expect(code).toBe(0);
    });
    expect(await gone(pod)).toBe(true);
  });

  test('the eviction of both replicas at once', async () => {
    const both = await api.pods();
    await expectNoFailures(api, () => stalled(lab, () => Promise.all(both.map((pod) => evictUntilGone(lab, pod)))));
    for (const pod of both) expect(await gone(pod)).toBe(true);
  });

  test.each([
    ['no budget', 'single', undefined],
    ['minAvailable: 1', 'single-min', { minAvailable: 1 }],
  ])('the drain of a single replica with %s', async (_, name, budget) => {
    const single = await giveSleeps(lab, await lab.deployAggregatedApi({ name, replicas: 1, budget }), 1);
    const [pod] = await single.pods();
    await expectNoFailures(
      single,
      async () => outputOf(await stalled(lab, () => drain(lab, single, pod.spec.nodeName))),
      1,
    );
    expect(await gone(pod)).toBe(true);
    expect(guard.audit()).toContainEqual(
      expect.objectContaining({ rule: 'last-backend', action: 'detach', object: `pod/${referenceTo(pod)}` }),
    );
    await single.remove();
  });

  test('the eviction of pods that are older than the guard, whose replacements get a sleep', async () => {
    const old = await protectLate('old', { budget: { minAvailable: 1 } });
    const pods = await old.pods();
    expect(pods.some(sleepOf)).toBe(false);
    for (const pod of pods) await expectNoFailures(old, () => stalled(lab, () => evictUntilGone(lab, pod)));
    expect((await old.pods()).map(sleepOf)).toEqual([5, 5]);
    await old.remove();
  });

  test("the drain of an admission webhook's backend", async () => {
    const hook = await giveSleeps(lab, await lab.deployWebhook({ name: 'hook' }));
    const [pod] = await hook.pods();
    await expectNoFailures(hook, async () => outputOf(await stalled(lab, () => drain(lab, hook, pod.spec.nodeName))));
    await hook.remove();
  });
});

describe('with healthy controllers', () => {
  test('the first eviction request is allowed, after the endpoint has settled, and is on record', async () => {
    const [pod] = await api.pods();
    const answer = await lab.api.evict(referenceTo(pod));
    expect(answer.message).toBe('');
    expect(await api.routed()).not.toContain(pod.metadata.name);
    const object = `pod/${referenceTo(pod)}`;
    await until('the record', () => guard.audit().find((line) => line.object === object && line.outcome === 'delayed'));
    expect(guard.audit()).toContainEqual(
      expect.objectContaining({ object, action: 'withdraw', user: 'kubernetes-admin' }),
    );
    await until('the Event', async () =>
      (await lab.api.list('Event', { namespace: 'api' })).some(
        (event) => event.involvedObject.uid === pod.metadata.uid && event.message.includes('endpoint-withdrawal'),
      ),
    );
    await expectWhole(api);
  });

  test('a dry run changes nothing, and a dry-run drain ends', async () => {
    const before = await api.pods();
    const [pod] = before;
    expect((await lab.api.evict(referenceTo(pod), { dryRun: true })).warnings.join()).toContain('endpoint-withdrawal');
    expect((await lab.api.delete('Pod', referenceTo(pod), { dryRun: true })).ok).toBe(true);
    outputOf(await drain(lab, api, pod.spec.nodeName, '--dry-run=server'));
    expect(await api.pods()).toEqual(before);
  });

  test('an eviction that the budget refuses withdraws nothing', async () => {
    await lab.api.patch('PodDisruptionBudget', 'api/api', { spec: { minAvailable: 2 } });
    await until(
      'the budget to close',
      async () => (await lab.api.get('PodDisruptionBudget', 'api/api')).status.desiredHealthy === 2,
    );
    const before = await api.pods();
    const answer = await lab.api.evict(referenceTo(before[0]));
    expect(answer).toMatchObject({ status: 429, message: expect.stringContaining('PodDisruptionBudget api') });
    expect(answer.headers['retry-after']).toBeUndefined();
    expect(await api.pods()).toEqual(before);
    await lab.api.patch('PodDisruptionBudget', 'api/api', { spec: { minAvailable: 1 } });
  });

  test('simultaneous evictions never withdraw more than the budget spares', async () => {
    const trio = await protectLate('trio', { replicas: 3, budget: { minAvailable: 2 } });
    await until(
      'the budget',
      async () => (await lab.api.get('PodDisruptionBudget', 'trio/trio')).status.disruptionsAllowed === 1,
    );
    const pods = await trio.pods();
    // Outside a drain, only one would be withdrawn in any case.
    const nodes = pods.map(({ spec }) => spec.nodeName);
    outputOf(await lab.kubectl(['cordon', ...nodes]));
    lab.controllers.endpoints.pause();
    const answers = await Promise.all(pods.map((pod) => lab.api.evict(referenceTo(pod))));
    expect(answers.map(({ status }) => status)).toEqual([429, 429, 429]);
    expect((await trio.pods()).filter(holdOn)).toHaveLength(1);
    outputOf(await lab.kubectl(['uncordon', ...nodes]));
    lab.controllers.endpoints.resume();
    await Promise.all(pods.map((pod) => evictUntilGone(lab, pod)));
    await expectWhole(trio, 3);
    await trio.remove();
  });

  test('simultaneous evictions of pods that have a sleep leave one of them serving', async () => {
    const slow = await giveSleeps(lab, await lab.deployAggregatedApi({ name: 'slow', replicas: 3 }), 3);
    const pods = await slow.pods();
    lab.controllers.scheduler.pause();
    const answers = await Promise.all(pods.map((pod) => lab.api.evict(referenceTo(pod))));
    lab.controllers.scheduler.resume();
    expect(answers.map(({ status }) => status).sort()).toEqual([201, 201, 429]);
    await slow.remove();
  });

  test('other pods go at once, even while the endpoint controllers are stalled', async () => {
    const neighbour = await lab.deployService({ name: 'web', namespace: 'api' });
    const elsewhere = await lab.deployService({ name: 'shop' });
    const [near, far] = [await neighbour.pods(), await elsewhere.pods()];
    const reviews = () => guard.metric('kube_interlock_reviews_total');
    lab.controllers.endpoints.pause();
    const before = await reviews();
    expect(await lab.api.evict(referenceTo(far[0]))).toMatchObject({ ok: true, warnings: [] });
    expect(await lab.api.delete('Pod', referenceTo(far[1]))).toMatchObject({ ok: true, warnings: [] });
    expect(await lab.api.delete('Pod', referenceTo(near[1]))).toMatchObject({ ok: true, warnings: [] });
    expect(await reviews()).toBe(before);
    // An Eviction has no labels to narrow by, so this one is reviewed.
    expect(await lab.api.evict(referenceTo(near[0]))).toMatchObject({ ok: true, warnings: [] });
    expect(await reviews()).toBe(before + 1);
  });
});

describe('finishes', () => {
  test.each([
    ['scaled to zero', 'scaled', ['scale', 'deployment/scaled', '--replicas=0']],
    ['in a namespace that is deleted', 'doomed', ['delete', 'namespace/doomed', '--wait=false']],
  ])('a Deployment %s, with a new pod, an old one and a withdrawn one', async (_, name, command) => {
    const backend = await lab.deployService({ name });
    const annotations = { 'kube-interlock.dev/protect': 'true', 'kube-interlock.dev/settle': '4s' };
    await lab.api.patch('Service', backend.reference, { metadata: { annotations } });
    await lab.untilGuarded(name);
    const [victim] = await backend.pods();
    expect((await lab.api.evict(referenceTo(victim))).status).toBe(429);
    await until('its replacement', async () => (await backend.pods()).some(sleepOf));
    outputOf(await lab.kubectl(['-n', name, ...command]));
    await until('every pod to go', async () => (await backend.pods()).length === 0, 45_000);
  });
});
