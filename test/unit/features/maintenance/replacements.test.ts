// Whether what a drain evicts comes back, through the commands: places, operators, webhooks and Machines.
import { describe, expect, test } from 'vitest';
import { contentsOf } from '../../../support/cases.ts';
import { folderOf, inProcess, jsonOf } from '../../../support/cli.ts';
import { ago, budget, NAMESPACE, pod, routing, service } from '../../../support/pods.ts';

const MINUTE = 60_000;
const HOSTNAME = 'kubernetes.io/hostname';

const node = (name, spec, labels) => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name, labels: { [HOSTNAME]: name, ...labels } },
  spec,
  status: {
    conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: ago(0) }],
    nodeInfo: { kubeletVersion: 'v1.33.4' },
  },
});
const withPart = (object, part, more) => ({ ...object, [part]: { ...object[part], ...more } });
const here = (name, more, spec) => withPart(pod(name, { node: 'here', ...more }), 'spec', spec);
const counted = (expectedPods, disruptionsAllowed, spec, name) => {
  const status = { expectedPods, currentHealthy: expectedPods, desiredHealthy: expectedPods - disruptionsAllowed };
  return budget({ ...status, disruptionsAllowed }, spec, name);
};
const terms = (...matchExpressions) => ({ nodeSelectorTerms: [{ matchExpressions }] });
const isIn = (key, ...values) => ({ key, operator: 'In', values });
const claiming = (name) => ({ volumes: [{ persistentVolumeClaim: { claimName: name } }] });
const volume = (name, required, spec) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  metadata: { name: `pv-${name}` },
  spec: { claimRef: { namespace: NAMESPACE, name }, nodeAffinity: required && { required }, ...spec },
});
const cordoned = (name, ms) =>
  node(name, {
    unschedulable: true,
    taints: [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule', timeAdded: ago(ms) }],
  });

/** Of two objects with one name, the later counts. */
const saved = (objects) =>
  folderOf({ 'all.json': { kind: 'List', items: [node('here'), node('there'), objects].flat(Infinity) } });

function expectAnswers(rows, target = 'node/here') {
  test.each(rows.map(([name, ...row]) => [name, row]))('%s', async (_, [objects, verdict, says = /|/]) => {
    const from = saved(objects);
    const answer = await jsonOf(['can-remove', target, '--from', from]);
    const text = answer.findings.map(({ message, remedy }) => `${message}\n${remedy}`).join('\n');
    expect(answer.verdict, text).toBe(verdict);
    expect(text).toMatch(says);
    if (!target.startsWith('node/')) return;
    const { blocked } = await jsonOf(['plan', '--from', from]);
    expect(blocked.find((one) => one.node === 'here')?.verdict ?? 'allow').toBe(verdict);
  });
}

describe('a place for the replacement', () => {
  const pair = (spec) => [here('a', {}, spec), here('b', {}, spec), counted(2, 1)];
  const tainted = (effect = 'NoSchedule') => node('there', { taints: [{ key: 'gpu', value: 'a', effect }] });
  const tolerating = (toleration) => pair({ tolerations: [toleration] });
  const affine = (required) =>
    pair({ affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } } });
  const pinned = { nodeSelector: { [HOSTNAME]: 'here' } };
  const onDisks = (required) => ['a', 'b'].map((name) => [here(name, claiming(name)), volume(name, required)]);

  // prettier-ignore
  expectAnswers([
    ['a taint', [pair(), tainted()], 'deny', /no other Node can take/],
    ['a taint that only discourages', [pair(), tainted('PreferNoSchedule')], 'allow'],
    ['a toleration of its value', [tolerating({ key: 'gpu', value: 'a' }), tainted()], 'allow'],
    ['a toleration of another value', [tolerating({ key: 'gpu', value: 'b' }), tainted()], 'deny'],
    ['a toleration of another effect', [tolerating({ key: 'gpu', operator: 'Exists', effect: 'NoExecute' }), tainted()], 'deny'],
    ['a toleration of everything', [tolerating({ operator: 'Exists' }), tainted()], 'allow'],
    ['a selector that no other Node meets', pair(pinned), 'deny'],
    ['a selector that another meets', [pair({ nodeSelector: { pool: 'a' } }), node('there', {}, { pool: 'a' })], 'allow'],
    ['an affinity to this Node', affine(terms(isIn(HOSTNAME, 'here'))), 'deny'],
    ['an affinity to its name', affine({ nodeSelectorTerms: [{ matchFields: [isIn('metadata.name', 'here')] }] }), 'deny'],
    ['an affinity with a second term', affine({ nodeSelectorTerms: ['here', 'there'].map((name) => ({ matchExpressions: [isIn(HOSTNAME, name)] })) }), 'allow'],
    ['an affinity by number', [affine(terms({ key: 'cores', operator: 'Gt', values: ['8'] })), node('there', {}, { cores: '16' })], 'allow'],
    ['local volumes', [onDisks(terms(isIn(HOSTNAME, 'here'))), counted(2, 1)], 'deny'],
    ['volumes of a zone', [onDisks(terms(isIn('zone', 'a'))), counted(2, 1), node('there', {}, { zone: 'a' })], 'allow'],
    ['no more pods than the budget spares', [here('a', {}, pinned), pod('b'), counted(2, 1)], 'allow'],
    ['no budget', [here('a', {}, pinned), here('b', {}, pinned)], 'allow'],
  ]);

  test('a wave leaves a Node of the pool that a replacement needs', async () => {
    const pool = { pool: 'a' };
    const from = saved([
      pair({ nodeSelector: pool }),
      node('here', {}, pool),
      node('there', {}, pool),
      node('x'),
      node('y'),
    ]);
    const { waves } = await jsonOf(['plan', '--from', from, '--max-parallel=3']);
    expect(waves.map(({ nodes }) => nodes.filter((name) => name.length > 1)).sort()).toEqual([['here'], ['there']]);
  });
});

describe("an operator's budget", () => {
  const over = (matchLabels, name, spec = { minAvailable: 1 }) =>
    counted(1, 0, { ...spec, selector: { matchLabels } }, name);
  const ofRole = (role) => ({ 'cnpg.io/cluster': 'db', 'cnpg.io/instanceRole': role });
  const primary = [here('a', { owner: 'Cluster', labels: ofRole('primary') }), over(ofRole('primary'), 'db-primary')];
  const replica = (more) => pod('b', { node: 'there', owner: 'Cluster', labels: ofRole('replica'), ...more });
  const manager = (name) => {
    const labels = { 'longhorn.io/component': 'instance-manager', 'longhorn.io/node': name };
    return [pod(`m-${name}`, { node: name, owner: 'InstanceManager', labels }), over(labels, `m-${name}`)];
  };
  const osds = ['a', 'b'].map((name) => here(name, {}, { nodeSelector: { [HOSTNAME]: 'here' } }));
  const blocking = (ms) =>
    withPart(counted(2, 0, { maxUnavailable: 0 }, 'rook-ceph-osd-host-here'), 'metadata', {
      creationTimestamp: ago(ms),
    });
  const owned = (one) => withPart(one, 'metadata', { ownerReferences: [{ kind: 'Kafka', name: 'events' }] });
  const noPatch = (words) => new RegExp(`^(?!.*patch pdb).*${words}`, 's');

  // prettier-ignore
  expectAnswers([
    ['a primary with a replica', [primary, replica()], 'allow', /at the cordon/],
    ['a primary alone', primary, 'deny', noPatch('no replica')],
    ['a primary with only a pooler', [primary, replica({ owner: 'ReplicaSet' })], 'deny'],
    ['a replica that is starting', [primary, replica({ ready: false, age: MINUTE })], 'wait'],
    ['a replica that has long been down', [primary, replica({ ready: false })], 'deny'],
    ['a replica on a cordoned Node', [primary, replica(), cordoned('there', MINUTE)], 'wait'],
    ['an instance manager', manager('here'), 'allow', noPatch('last healthy replica')],
    ['one that Longhorn has kept since the drain', [manager('here'), cordoned('here', 60 * MINUTE)], 'deny', noPatch('has kept')],
    ['one on a cordoned Node that is not drained yet', [manager('here'), cordoned('here', 60 * MINUTE), here('a', claiming('a'))], 'allow'],
    ['one on the only open Node', [manager('here'), cordoned('there', MINUTE)], 'deny'],
    ['two OSDs of a healthy Ceph', [osds, counted(6, 1, { maxUnavailable: 1 }, 'rook-ceph-osd')], 'allow'],
    ['OSDs while another Node is drained', [osds, blocking(MINUTE)], 'wait', noPatch('Rook')],
    ['the same for a day', [osds, blocking(24 * 60 * MINUTE)], 'deny', noPatch('Rook')],
    ["any other operator's", [here('a'), owned(counted(1, 0))], 'deny', noPatch('belongs to Kafka events')],
    ['the same over an unready pod', [here('a', { ready: false }), owned(budget({ expectedPods: 1, desiredHealthy: 0, currentHealthy: 0, disruptionsAllowed: 0 }, { maxUnavailable: 1 }))], 'deny', noPatch('belongs to Kafka')],
  ]);

  test.each([
    ['a primary and its replica', [primary, replica()]],
    ["Longhorn's Nodes", [manager('here'), manager('there')]],
  ])('%s are in different waves, and check is silent', async (_, objects) => {
    const from = saved([objects, node('x')]);
    const { waves } = await jsonOf(['plan', '--from', from, '--max-parallel=3']);
    expect(waves.map(({ nodes }) => nodes.filter((name) => name !== 'x')).sort()).toEqual([['here'], ['there']]);
    expect((await jsonOf(['check', '--from', from])).findings.filter(({ severity }) => severity !== 'info')).toEqual(
      [],
    );
  });
});

describe('a dead webhook', () => {
  const dead = (rule, more) => [
    here('a', { labels: { app: 'cart' } }),
    service(),
    routing([]),
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'signer' },
      webhooks: [
        {
          name: 'signer.example.test',
          clientConfig: { service: { namespace: NAMESPACE, name: 'api' } },
          rules: [{ operations: ['CREATE'], apiGroups: [''], resources: ['pods'], ...rule }],
          ...more,
        },
      ],
    },
    withPart(service(), 'spec', { ports: [{ port: 443 }] }),
  ];
  const inNamespaces = (operator) => ({
    namespaceSelector: { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator, values: [NAMESPACE] }] },
  });

  // prettier-ignore
  expectAnswers([
    ['on pods', dead(), 'deny', /replacement of monitoring\/a/],
    ['on everything', dead({ operations: ['*'], apiGroups: ['*'], resources: ['*'] }), 'deny', /cordon of here/],
    ['on evictions', dead({ resources: ['pods/eviction'] }), 'deny', /eviction of/],
    ['whose pod is starting', [dead(), pod('b', { ready: false, age: MINUTE })], 'wait'],
    ['whose pod has long been down', [dead(), pod('b', { ready: false })], 'deny'],
    ['that fails open', dead({}, { failurePolicy: 'Ignore' }), 'allow'],
    ['on updates of pods', dead({ operations: ['UPDATE'] }), 'allow'],
    ['on exec', dead({ resources: ['pods/exec'] }), 'allow'],
    ['on everything of another group', dead({ apiGroups: ['apps'], resources: ['*'] }), 'allow'],
    ['on this namespace', dead({}, inNamespaces('In')), 'deny'],
    ['on the other namespaces', dead({}, inNamespaces('NotIn')), 'allow'],
    ['on other pods', dead({}, { objectSelector: { matchLabels: { inject: 'true' } } }), 'allow'],
    ['with conditions', dead({}, { matchConditions: [{ name: 'some', expression: 'true' }] }), 'unknown'],
    ["where only a DaemonSet's pod runs", [dead(), here('a', { owner: 'DaemonSet', labels: {} })], 'allow'],
  ]);
});

describe('deleting a Machine', () => {
  const machine = (spec, annotations) => ({
    apiVersion: 'cluster.x-k8s.io/v1beta1',
    kind: 'Machine',
    metadata: { name: 'm', namespace: 'default', annotations },
    spec: { clusterName: 'prod', ...spec },
    status: { nodeRef: { name: 'here' } },
  });
  const held = (more) => [here('a', more), counted(1, 0)];
  const silent = withPart(node('here'), 'status', { conditions: [{ type: 'Ready', status: 'Unknown' }] });
  const stored = (...rest) => [machine(), here('a', claiming('a')), volume('a', ...rest)];
  const override = { 'kube-interlock.dev/override-reason': 'gone', 'kube-interlock.dev/override-until': ago(-MINUTE) };

  // prettier-ignore
  expectAnswers([
    ['a budget', [machine(), held()], 'deny'],
    ['with a timeout', [machine({ nodeDrainTimeout: '5m0s' }), held()], 'allow', /After 5m/],
    ['with a timeout of zero', [machine({ nodeDrainTimeout: '0s' }), held()], 'deny'],
    ['with no drain', [machine({}, { 'machine.cluster.x-k8s.io/exclude-node-draining': '' }), held()], 'allow'],
    ['with an override', [machine({}, override), held()], 'allow', /Overridden/],
    ['a pod that is skipped', [machine(), held({ labels: { app: 'api', 'cluster.x-k8s.io/drain': 'skip' } })], 'allow'],
    ['a pod with no controller', [machine(), here('a', { owner: null })], 'allow', /no controller would start/],
    ['a silent Node', [machine(), here('a'), silent], 'allow'],
    ["a local driver's volume", [stored(terms(isIn('disks.test/node', 'here'))), node('here', {}, { 'disks.test/node': 'here' })], 'allow', /pv-a.*monitoring\/a/],
    ['a hostPath volume', stored(undefined, { hostPath: { path: '/data' } }), 'allow', /pv-a/],
    ['a local volume that no pod uses now', [machine(), volume('a', terms(isIn(HOSTNAME, 'here')), { local: {} })], 'allow', /pv-a/],
    ["a zone's volume", [stored(terms(isIn('zone', 'a'))), node('here', {}, { zone: 'a' })], 'allow', /^(?!.*pv-a)/s],
    ['volumes that were not saved', [machine(), here('a', claiming('a'))], 'allow', /PersistentVolumes were not saved/],
  ], 'machine/default/m');

  test("judges a workload cluster's Node in that cluster", async () => {
    const workload = { kind: 'List', items: [node('here'), node('there'), ...held()] };
    const from = folderOf({
      'all.json': { kind: 'List', items: [machine(), node('here')] },
      'workloads/default/prod/all.json': workload,
    });
    expect(await jsonOf(['can-remove', 'machine/default/m', '--from', from])).toMatchObject({ verdict: 'deny' });
  });
});

describe('plan', () => {
  test('refuses a save with no Nodes', async () => {
    await expect(inProcess(['plan', '--from', folderOf({ 'pod.json': here('a') })])).rejects.toThrow(/holds no Nodes/);
  });

  test('shows each kubelet version, and the way back for a retired host', async () => {
    const retired = { 'kube-interlock.dev/retired': JSON.stringify({ version: 1, until: ago(-MINUTE) }) };
    const from = saved([
      withPart(node('there'), 'status', { nodeInfo: { kubeletVersion: 'v1.34.1' } }),
      withPart(cordoned('cp-1', MINUTE), 'metadata', { annotations: retired }),
    ]);
    expect(await jsonOf(['plan', '--from', from])).toMatchObject({
      kubeletVersions: { here: 'v1.33.4', there: 'v1.34.1' },
      retired: [{ node: 'cp-1', remedy: 'kubectl interlock restore node/cp-1' }],
    });
    const { stdout } = await inProcess(['plan', '--from', from]);
    expect(stdout).toMatch(/kubectl interlock restore node\/cp-1\n.*here v1\.33\.4.*there v1\.34\.1/s);
  });

  test('gives a piece of advice once, though the remedies around it differ', async () => {
    const { objects } = contentsOf('hosts-healthy');
    for (const { kind, metadata, status } of objects) {
      if (kind === 'Node' && /cp-[23]/.test(metadata.name)) status.conditions = [{ type: 'Ready', status: 'Unknown' }];
    }
    const from = folderOf({ 'all.json': { kind: 'List', items: objects } });
    const remedies = (await jsonOf(['plan', '--from', from])).blocked.flatMap(({ findings }) =>
      findings.map((one) => one.remedy),
    );
    expect(new Set(remedies.filter((remedy) => remedy?.includes('etcdctl member list'))).size).toBeGreaterThan(1);
    expect((await inProcess(['plan', '--from', from])).stdout.match(/etcdctl member list/g)).toHaveLength(1);
  });
});
