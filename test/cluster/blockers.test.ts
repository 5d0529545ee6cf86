// Drains that Kubernetes would begin and never finish, and one that only looks so: `can-remove` against `kubectl drain`.
import { expect, onTestFinished, test } from 'vitest';
import { isReady, until } from '../../lab/cluster/index.ts';
import { PAUSE_IMAGE } from '../../lab/cluster/layout.ts';
import { slow } from '../support/slow.ts';
import { useCluster } from './support.ts';

const cluster = useCluster();

const podSpec = (more) => ({
  terminationGracePeriodSeconds: 0,
  containers: [{ name: 'main', image: PAUSE_IMAGE }],
  ...more,
});

function deployment(name, replicas, { labels, ...spec } = {}) {
  const template = { metadata: { labels: { app: name, ...labels } }, spec: podSpec(spec) };
  const selector = { matchLabels: { app: name } };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec: { replicas, selector, template } };
}

function budget(name, matchLabels, spec) {
  const selector = { matchLabels };
  return { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name }, spec: { selector, ...spec } };
}

/** Its second eviction waits for the first pod's replacement. */
const pair = (name, spec) => [deployment(name, 2, spec), budget(name, { app: name }, { maxUnavailable: 1 })];

/** Makes a namespace for this test, and resolves with its name once its pods are ready on w-2 and its budgets counted. */
async function onSecondWorker(objects) {
  const namespace = `blockers-${crypto.randomUUID().slice(0, 4)}`;
  onTestFinished(async () => {
    await cluster.must(['uncordon', 'w-1', 'w-2']);
    // A namespace takes seconds to begin emptying, and the next test would meet these budgets.
    await cluster.must(['delete', '-n', namespace, 'pdb,deployments,pods', '--all', '--wait=false']);
    await cluster.api.delete('Namespace', namespace);
  });
  await cluster.must(['cordon', 'w-1']);
  await cluster.api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  await until('its ServiceAccount', () => cluster.api.get('ServiceAccount', `${namespace}/default`));
  await cluster.api.apply(...objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } })));
  const wanted = objects.reduce((sum, { kind, spec }) => sum + (kind === 'Pod' ? 1 : (spec.replicas ?? 0)), 0);
  await until('its pods to be ready and counted', async () => {
    const pods = await cluster.api.list('Pod', { namespace });
    const budgets = await cluster.api.list('PodDisruptionBudget', { namespace });
    const isCounted = ({ status }) => status.expectedPods > 0 && status.currentHealthy === status.expectedPods;
    return pods.filter(isReady).length === wanted && budgets.every(isCounted);
  });
  await cluster.must(['uncordon', 'w-1']);
  return namespace;
}

/** Only the test's own pods, so that nothing else in the cluster moves. */
const drain = (apps, timeout) =>
  cluster.kubectl(['drain', 'w-2', `--pod-selector=app in (${apps})`, `--timeout=${timeout}`]);

/** Longer than kubectl waits to ask again, by when a replacement would have been ready. */
async function expectDrainToHang(app) {
  expect(await drain(app, '7s')).toMatchObject({ code: 1, stderr: expect.stringContaining('disruption budget') });
}

async function ask() {
  const { stdout, stderr } = await cluster.interlock(['can-remove', 'node/w-2', '-o', 'json']);
  expect(stdout, stderr).not.toBe('');
  return JSON.parse(stdout);
}

/** Resolves with the answer once the findings against the drain are just these, each as `RULE VERDICT: MESSAGE`. */
function untilRefusedFor(...patterns) {
  const isRefusedSo = async () => {
    const answer = await ask();
    const against = answer.findings.filter(({ verdict }) => verdict !== 'allow');
    const lines = against.map(({ rule, verdict, message }) => `${rule} ${verdict}: ${message}`);
    const isMatch = lines.length === patterns.length && patterns.every((one) => lines.some((line) => one.test(line)));
    if (!isMatch) throw new Error(lines.join('\n') || 'allow');
    return answer;
  };
  return until(`can-remove to answer ${patterns.join(' and ') || 'allow'}`, isRefusedSo, 45_000);
}

async function expectAllowedAndDrained(apps) {
  expect(await untilRefusedFor()).toMatchObject({ verdict: 'allow' });
  expect(await drain(apps, '45s')).toMatchObject({ code: 0 });
}

test('a dead webhook that fails closed refuses the replacements', async () => {
  const namespace = await onSecondWorker(pair('signed'));
  onTestFinished(() => cluster.api.delete('ValidatingWebhookConfiguration', namespace));
  const webhook = {
    name: 'signer.lab.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { service: { namespace, name: 'signer' } },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
  };
  await cluster.api.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: namespace },
    webhooks: [webhook],
  });

  await untilRefusedFor(/^webhook-availability deny: the replacement of .*signed.*signer\.lab\.test/);
  await expectDrainToHang('signed');
  expect(JSON.stringify(await cluster.api.list('ReplicaSet', { namespace }))).toContain(webhook.name);

  await cluster.api.delete('ValidatingWebhookConfiguration', namespace);
  await expectAllowedAndDrained('signed');
});

test('a selector, and then a taint, leave a replacement no Node', async () => {
  onTestFinished(async () => {
    await cluster.kubectl(['taint', 'node', 'w-1', 'lab.test/reserved-']);
    await cluster.must(['label', 'node', 'w-1', 'w-2', 'lab.test/pool-']);
  });
  await cluster.must(['label', 'node', 'w-2', 'lab.test/pool=edge']);
  await onSecondWorker(pair('gateway', { nodeSelector: { 'lab.test/pool': 'edge' } }));
  const expectNoPlace = async () =>
    expect((await ask()).findings).toContainEqual(
      expect.objectContaining({ verdict: 'deny', message: expect.stringMatching(/gateway.*no other Node can take/) }),
    );

  await expectNoPlace();
  await cluster.must(['taint', 'node', 'w-1', 'lab.test/reserved=true:NoSchedule']);
  await cluster.must(['label', 'node', 'w-1', 'lab.test/pool=edge']);
  await expectNoPlace();
  await expectDrainToHang('gateway');

  await cluster.must(['taint', 'node', 'w-1', 'lab.test/reserved-']);
  await expectAllowedAndDrained('gateway');
});

slow('Longhorn and CloudNativePG release their budgets at the cordon, and Rook keeps its own', async () => {
  const primary = { 'cnpg.io/cluster': 'orders', 'cnpg.io/instanceRole': 'primary' };
  const manager = { 'longhorn.io/component': 'instance-manager' };
  // The garbage collector leaves a pod whose owner is of a kind that it cannot look up.
  const owner = { apiVersion: 'postgresql.cnpg.io/v1', kind: 'Cluster', name: 'orders', uid: crypto.randomUUID() };
  const instance = (name, nodeName, role) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      labels: { ...primary, app: 'orders', 'cnpg.io/instanceRole': role },
      ownerReferences: [{ ...owner, controller: true }],
    },
    spec: podSpec({ nodeName }),
  });
  const namespace = await onSecondWorker([
    instance('orders-1', 'w-2', 'primary'),
    instance('orders-2', 'w-1', 'replica'),
    budget('orders-primary', primary, { minAvailable: 1 }),
    deployment('instance-manager', 1, { labels: manager }),
    budget('instance-manager-1', manager, { minAvailable: 1 }),
    deployment('osd', 1),
    budget('rook-ceph-osd-host-w-2', { app: 'osd' }, { maxUnavailable: 0 }),
  ]);
  const setRole = (name, role) =>
    cluster.api.patch('Pod', `${namespace}/${name}`, { metadata: { labels: { 'cnpg.io/instanceRole': role } } });
  async function standInForOperators() {
    await until('the cordon', async () => (await cluster.api.get('Node', 'w-2')).spec.unschedulable);
    await setRole('orders-2', 'primary');
    await setRole('orders-1', 'replica');
    await cluster.api.delete('PodDisruptionBudget', `${namespace}/instance-manager-1`);
  }

  const said = JSON.stringify(await untilRefusedFor(/^drain-blocker wait: Rook .*rook-ceph-osd-host-w-2/));
  expect(said).toMatch(/Longhorn releases/);
  expect(said).toMatch(/CloudNativePG has switched over/);
  expect(said).not.toContain('patch pdb');

  const [released] = await Promise.all([
    drain('orders,instance-manager', '30s'),
    expectDrainToHang('osd'),
    standInForOperators(),
  ]);
  expect(released).toMatchObject({ code: 0 });
});

// Last, because a leader that was frozen exits, and takes a while to be ready again.
slow('with no controller manager, and then with no scheduler, nothing replaces an evicted pod', async () => {
  await onSecondWorker(pair('cart'));
  const signalSchedulers = (name) => Promise.all(cluster.controlPlane.map((one) => one.signal('kube-scheduler', name)));
  const noManager = /^controller-availability (wait|deny): no kube-controller-manager works/;
  const noScheduler = /^controller-availability (wait|deny): no kube-scheduler works/;
  onTestFinished(() => cluster.untilWhole());

  // Their pods stay Ready meanwhile, so only the Leases show it.
  try {
    await signalSchedulers('STOP');
    await cluster.withControllersFrozen(async () => {
      await untilRefusedFor(noManager, noScheduler);
      await expectDrainToHang('cart');
    });
    await untilRefusedFor(noScheduler, /^drain-blocker wait: cart-/);
    await expectDrainToHang('cart');
  } finally {
    await signalSchedulers('CONT');
  }

  await expectAllowedAndDrained('cart');
});
