import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hasCondition, outputOf, referenceTo, REPOSITORY, startLab, until } from '../../lab/index.ts';
import { drain, evictUntilGone, expectWhole, holdOn, withOwnHook } from '../support/pod-lab.ts';

const PROTECTED = { 'kube-interlock.dev/protect': 'true' };

let lab, guard;

beforeAll(async () => {
  lab = await startLab({ workers: 3 });
  guard = await lab.startGuard({ config: { pods: { protect: { ingresses: true } } } });
});
afterAll(() => lab?.stop());

const current = (pod) => lab.api.get('Pod', referenceTo(pod));
const annotate = (kind, reference, annotations) => lab.api.patch(kind, reference, { metadata: { annotations } });

/** Its pods were made before it was protected, so they have no sleep. */
async function protectLate(options, annotations) {
  const backend = await lab.deployService(options);
  await annotate('Service', backend.reference, { ...PROTECTED, ...annotations });
  await lab.untilGuarded(backend.namespace);
  return backend;
}

describe.concurrent('on request', () => {
  test('a lone replica with minAvailable: 1 and no Service goes once another is ready', async ({ expect }) => {
    const lone = await lab.deployService({
      name: 'lone',
      replicas: 1,
      budget: { minAvailable: 1 },
      readyAfterMs: 1000,
    });
    await lab.api.delete('Service', lone.reference);
    const [pod] = await lone.pods();
    expect((await lab.api.evict(referenceTo(pod))).status).toBe(429);

    await annotate('Deployment', lone.reference, { 'kube-interlock.dev/surge': 'true' });
    await lab.untilGuarded(lone.namespace);
    await evictUntilGone(lab, pod);
    const others = (await lone.pods()).filter(({ metadata }) => metadata.uid !== pod.metadata.uid);
    expect(others.map((other) => hasCondition(other, 'Ready'))).toEqual([true]);
  });

  test('a last backend that cannot be replaced is refused, unless its deletion is forced', async ({ expect }) => {
    const options = { name: 'precious', replicas: 1, strategy: { type: 'Recreate' } };
    const [pod] = await (await protectLate(options, { 'kube-interlock.dev/last-backend': 'refuse' })).pods();
    const message = expect.stringContaining('last-backend');
    expect(await lab.api.evict(referenceTo(pod))).toMatchObject({ status: 429, message });
    expect(await lab.api.delete('Pod', referenceTo(pod))).toMatchObject({ status: 403, message });
    expect((await current(pod)).metadata).toEqual(pod.metadata);
    outputOf(await lab.kubectl(['-n', 'precious', 'delete', 'pod', pod.metadata.name, '--force']));
  });

  test("a Namespace's Services and an Ingress's backend are protected, beside a huge selector", async ({ expect }) => {
    const [whole, fronted] = await Promise.all(['whole', 'fronted'].map((name) => lab.deployService({ name })));
    const selector = Object.fromEntries(Array.from({ length: 3000 }, (_, index) => [`key-${index}`, 'v'.repeat(60)]));
    await lab.api.create({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { namespace: 'whole', name: 'huge' },
      spec: { selector, ports: [{ port: 80 }] },
    });
    await annotate('Namespace', 'whole', PROTECTED);
    await lab.api.create({
      apiVersion: 'networking.k8s.io/v1',
      kind: 'Ingress',
      metadata: { namespace: 'fronted', name: 'front' },
      spec: { defaultBackend: { service: { name: 'fronted', port: { number: 443 } } } },
    });
    for (const backend of [whole, fronted]) {
      await lab.untilGuarded(backend.namespace);
      const [pod] = await backend.pods();
      await evictUntilGone(lab, pod);
      const object = `pod/${referenceTo(pod)}`;
      expect(guard.audit()).toContainEqual(expect.objectContaining({ object, action: 'withdraw' }));
    }
  });
});

describe.concurrent('left in rotation is', () => {
  test('a pod with no sleep that a Cilium policy selects by its only label', async ({ expect }) => {
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await lab.api.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'ciliumnetworkpolicies.cilium.io' },
      spec: {
        group: 'cilium.io',
        scope: 'Namespaced',
        names: { kind: 'CiliumNetworkPolicy', plural: 'ciliumnetworkpolicies' },
        versions: [{ name: 'v2', served: true, storage: true, schema }],
      },
    });
    const [pod] = await (await protectLate({ name: 'pay' })).pods();
    const spec = { endpointSelector: { matchLabels: { app: 'pay' } } };
    const body = { apiVersion: 'cilium.io/v2', kind: 'CiliumNetworkPolicy', metadata: { name: 'pay' }, spec };
    const warnings = async (options) => (await lab.api.evict(referenceTo(pod), options)).warnings.join();
    await expect.poll(() => warnings({ dryRun: true }), { timeout: 20_000 }).toContain('must leave Service');
    await lab.api.request('POST', '/apis/cilium.io/v2/namespaces/pay/ciliumnetworkpolicies', { body });
    await expect.poll(() => warnings({ dryRun: true }), { timeout: 20_000 }).toContain('network policy');
    expect(await warnings()).toContain('network policy');
  });

  test('a pod whose eviction passes a dry run, is admitted, and is then refused', async ({ expect }) => {
    const backend = await protectLate({ name: 'vetoed' });
    const metadata = { name: 'vetoed' };
    const apiVersion = 'admissionregistration.k8s.io/v1';
    const webhook = {
      name: 'unreachable.lab.test',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'vetoed' } },
      matchConditions: [{ name: 'real', expression: '!request.dryRun' }],
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'] }],
      clientConfig: { url: `https://${lab.site.address()}:1` },
    };
    await lab.api.apply({ apiVersion, kind: 'ValidatingWebhookConfiguration', metadata, webhooks: [webhook] });
    await lab.untilAdmissionSynced();
    const [pod] = await backend.pods();
    const recorded = (words) =>
      guard.audit().some(({ object, msg }) => object === `pod/${referenceTo(pod)}` && msg.includes(words));
    await until('the refusal', async () => {
      await lab.api.evict(referenceTo(pod));
      return recorded('held, then allowed');
    });
    await expect.poll(() => recorded('back: nobody has asked'), { timeout: 30_000 }).toBe(true);
    await expectWhole(backend);
  });
});

test('an interrupted drain runs again without --force, and an uncordon puts the pod back', async () => {
  const backend = await protectLate({ name: 'interrupted' }, { 'kube-interlock.dev/settle': '60s' });
  const [pod] = await backend.pods();
  const { nodeName } = pod.spec;
  const attempt = (flag) =>
    lab.kubectl([
      'drain',
      nodeName,
      `--pod-selector=pod-template-hash=${pod.metadata.labels['pod-template-hash']}`,
      flag,
    ]);
  expect((await attempt('--timeout=1s')).code).toBe(1);
  await until('the label to be taken', async () => holdOn(await current(pod))?.withdrawnBy === 'label');
  expect(outputOf(await attempt('--dry-run=server'))).toContain(pod.metadata.name);
  outputOf(await lab.kubectl(['uncordon', nodeName]));
  await until('the record', () =>
    guard.audit().some((line) => JSON.stringify(line).includes('its Node was uncordoned')),
  );
});

test('deleting the manifests in the middle of a drain strands no pod', async () => {
  const serviceAnnotations = { 'kube-interlock.dev/settle': '60s' };
  const backend = await lab.deployAggregatedApi({ name: 'midway', serviceAnnotations, podSpec: withOwnHook('midway') });
  await lab.untilGuarded('midway');
  const [pod] = await backend.pods();
  const draining = drain(lab, backend, pod.spec.nodeName);
  await until('the withdrawal', async () => holdOn(await current(pod)));
  outputOf(await lab.kubectl(['delete', '-k', join(REPOSITORY, 'manifests'), '--ignore-not-found', '--wait=false']));
  outputOf(await draining);
  await expectWhole(backend);
  expect(await current(pod)).toBeUndefined();
});
