import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { outputOf, referenceTo, startLab, until } from '../../lab/index.ts';
import {
  drain,
  evictUntilGone,
  expectNoFailures,
  expectWhole,
  holdOn,
  isGated,
  regate,
  stalled,
} from '../support/pod-lab.ts';

let lab, guard, api;

beforeAll(async () => {
  lab = await startLab({ workers: 3 });
  guard = await lab.startGuard({ replicas: 2 });
  api = await regate(lab, await lab.deployAggregatedApi({ name: 'api', budget: { minAvailable: 1 } }));
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));
afterEach(() => lab.controllers.endpoints.resume());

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

  test('kubectl delete pod', async () => {
    const [pod] = await api.pods();
    await expectNoFailures(api, async () => {
      outputOf(await stalled(lab, () => lab.kubectl(['-n', 'api', 'delete', 'pod', pod.metadata.name])));
    });
    expect(await gone(pod)).toBe(true);
  });

  test('a rolling update', async () => {
    const old = await api.pods();
    await expectNoFailures(api, async () => {
      await stalled(lab, () => lab.kubectl(['-n', 'api', 'rollout', 'restart', 'deployment/api']));
      for (const pod of old) await until('an old pod to go', () => gone(pod));
    });
  });

  test('the eviction of both replicas at once', async () => {
    const both = await api.pods();
    await expectNoFailures(api, () => stalled(lab, () => Promise.all(both.map((pod) => evictUntilGone(lab, pod)))));
    for (const pod of both) expect(await gone(pod)).toBe(true);
  });

  test('the deletion of the whole collection', async () => {
    const both = await api.pods();
    const names = both.map((pod) => pod.metadata.name);
    await expectNoFailures(api, () =>
      stalled(lab, async () => {
        for (const name of names) {
          const path = `/api/v1/namespaces/api/pods?fieldSelector=metadata.name=${name}`;
          outputOf(await lab.kubectl(['delete', '--raw', path]));
        }
      }),
    );
    for (const pod of both) expect(await gone(pod)).toBe(true);
  });

  test.each([
    ['no budget', 'single', undefined],
    ['minAvailable: 1', 'single-min', { minAvailable: 1 }],
    ['maxUnavailable: 1', 'single-max', { maxUnavailable: 1 }],
  ])('the drain of a single replica with %s', async (_, name, budget) => {
    const single = await regate(lab, await lab.deployAggregatedApi({ name, replicas: 1, budget }), 1);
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

  test('a drain, then a rolling update, of pods that have no gate', async () => {
    const old = await lab.deployAggregatedApi({ name: 'old', budget: { minAvailable: 1 } });
    await lab.untilGuarded('old');
    const pods = await old.pods();
    expect(pods.some(isGated)).toBe(false);
    await expectNoFailures(old, () => stalled(lab, () => evictUntilGone(lab, pods[0])));
    await expectNoFailures(old, async () => {
      await stalled(lab, () => lab.kubectl(['-n', 'old', 'rollout', 'restart', 'deployment/old']));
      await until('the last ungated pod to go', () => gone(pods[1]));
      outputOf(await lab.kubectl(['-n', 'old', 'rollout', 'status', 'deployment/old']));
    });
    expect((await old.pods()).every(isGated)).toBe(true);
    await old.remove();
  });

  test("the drain of an admission webhook's backend", async () => {
    const hook = await regate(lab, await lab.deployWebhook({ name: 'hook' }));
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
    const trio = await regate(
      lab,
      await lab.deployAggregatedApi({ name: 'trio', replicas: 3, budget: { minAvailable: 2 } }),
      3,
    );
    await until(
      'the budget',
      async () => (await lab.api.get('PodDisruptionBudget', 'trio/trio')).status.disruptionsAllowed === 1,
    );
    const pods = await trio.pods();
    lab.controllers.endpoints.pause();
    const answers = await Promise.all(pods.map((pod) => lab.api.evict(referenceTo(pod))));
    expect(answers.map(({ status }) => status)).toEqual([429, 429, 429]);
    expect((await trio.pods()).filter(holdOn)).toHaveLength(1);
    lab.controllers.endpoints.resume();
    await Promise.all(pods.map((pod) => evictUntilGone(lab, pod)));
    await expectWhole(trio, 3);
    await trio.remove();
  });

  test('a budget stops counting a pod that was scaled away by label', async () => {
    const old = await lab.deployAggregatedApi({ name: 'shrunk', replicas: 3, budget: { minAvailable: 2 } });
    const spare = async () => (await lab.api.get('PodDisruptionBudget', old.reference)).status.disruptionsAllowed;
    expect((await old.pods()).some(isGated)).toBe(false);
    await lab.untilGuarded(old.namespace);
    await expect.poll(spare, { timeout: 20_000 }).toBe(1);

    await lab.api.patch('Deployment', old.reference, { spec: { replicas: 2 } });
    const pods = await old.untilSettled(2);
    await expect.poll(spare, { timeout: 20_000 }).toBe(0);
    expect(await lab.api.evict(referenceTo(pods[0]))).toMatchObject({ status: 429 });
    expect(pods.map(({ metadata }) => metadata.annotations)).toEqual([undefined, undefined]);
    await old.remove();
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
  test("a StatefulSet's rolling update, though its first deletion is refused", async () => {
    const labels = { app: 'ordered' };
    const metadata = { name: 'ordered', namespace: 'default' };
    const annotations = { 'kube-interlock.dev/protect': 'true', 'kube-interlock.dev/settle': '4s' };
    await lab.api.apply({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { ...metadata, annotations },
      spec: { selector: labels, ports: [{ port: 8443 }] },
    });
    await lab.untilGuarded('default');
    const template = { metadata: { labels }, spec: { containers: [{ name: 'ordered', image: 'lab/backend:1' }] } };
    await lab.api.apply({
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata,
      spec: { replicas: 2, serviceName: 'ordered', selector: { matchLabels: labels }, template },
    });
    const routed = async () => {
      const { subsets } = await lab.api.get('Endpoints', 'default/ordered');
      const uids = subsets?.[0].addresses?.map(({ targetRef }) => targetRef.uid);
      return uids?.length === 2 && uids;
    };
    const old = await until('its pods to be routed', routed);
    outputOf(await lab.kubectl(['rollout', 'restart', 'statefulset/ordered']));
    const isNew = (uid) => !old.includes(uid);
    await until('two other pods to be routed', async () => ((await routed()) || old).every(isNew), 45_000);
    expect(guard.audit()).toContainEqual(
      expect.objectContaining({ object: 'pod/default/ordered-0', action: 'withdraw' }),
    );
  });

  test.each([
    ['scaled to zero', 'scaled', ['scale', 'deployment/scaled', '--replicas=0']],
    ['deleted', 'deleted', ['delete', 'deployment/deleted']],
    ['in a namespace that is deleted', 'doomed', ['delete', 'namespace/doomed', '--wait=false']],
  ])('a Deployment %s, with a gated pod, an ungated one and a withdrawn orphan', async (_, name, command) => {
    const backend = await lab.deployService({ name });
    const annotations = { 'kube-interlock.dev/protect': 'true', 'kube-interlock.dev/settle': '4s' };
    await lab.api.patch('Service', backend.reference, { metadata: { annotations } });
    await lab.untilGuarded(name);
    const [victim] = await backend.pods();
    expect((await lab.api.evict(referenceTo(victim))).status).toBe(429);
    await until('its replacement', async () => (await backend.pods()).some(isGated));
    outputOf(await lab.kubectl(['-n', name, ...command]));
    await until('every pod to go', async () => (await backend.pods()).length === 0, 45_000);
  });
});
