// The rules about versions, stalled rollouts and what runs beside the API servers, on edits of the saved cases.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { controllerAvailability } from '../../../../src/features/control-plane/rules/controller-availability.ts';
import { readLeaders } from '../../../../src/features/control-plane/probes/leaders.ts';
import { versionSkew } from '../../../../src/features/control-plane/rules/version-skew.ts';
import { worstOf } from '../../../../src/engine/rule.ts';
import { contentsOf } from '../../../support/cases.ts';
import { folderOf, inProcess, jsonOf } from '../../../support/cli.ts';
import { contextOf, NOW, parsed, viewOf } from '../../../support/view.ts';
import { clusterOf, healthy, kcpOf, machineOf, update } from './fixtures.ts';

/** The time of the cases. */
const SAVED_AT = Date.parse('2026-01-12T09:10:00Z');
const ago = (minutes) => new Date(SAVED_AT - minutes * 60_000).toISOString();

/** Each edit takes the objects of a case and returns the new ones. */
function saved(name, edits) {
  const { objects, etcd } = contentsOf(...name.split('/'));
  const items = edits.reduce((edited, edit) => edit(edited), objects);
  return folderOf({ ...etcd, 'objects.json': { kind: 'List', items } });
}
const without = (pattern) => (objects) => objects.filter(({ metadata }) => !pattern.test(metadata.name));
const adding =
  (...more) =>
  (objects) => [...objects, ...more];
const changing = (pattern, change) => (objects) => {
  for (const object of objects) if (pattern.test(object.metadata.name)) change(object);
  return objects;
};
const readiness = (pattern, status, minutes) =>
  changing(pattern, (object) => {
    object.status = { ...object.status, containerStatuses: [] };
    object.status.conditions = [{ type: 'Ready', status, lastTransitionTime: ago(minutes) }];
  });
const kubelet = (pattern, kubeletVersion) => changing(pattern, ({ status }) => (status.nodeInfo = { kubeletVersion }));
const container = (pattern, more) =>
  changing(pattern, ({ spec }) => Object.assign((spec.template?.spec ?? spec).containers[0], more));
const lease = (name, minutes, namespace = 'kube-system') => ({
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { name, namespace },
  spec: { holderIdentity: 'cp-1', leaseDurationSeconds: 15, renewTime: ago(minutes) },
});

/** A row is its name, its edits, `check`'s severities for the rule, and the verdict on each Node that it names. */
function expectRows(name, rule, rows) {
  test.each(rows.map(([title, ...row]) => [title, row]))('%s', async (_, [edits, severities, verdicts = {}]) => {
    const original = saved(name, edits);
    const dumped = join(folderOf(), 'dump');
    await inProcess(['dump', dumped, '--from', original]);
    for (const from of [original, dumped]) {
      const ofRule = async (...args) =>
        (await jsonOf([...args, '--from', from])).findings.filter((one) => one.rule === rule);
      const found = await ofRule('check');
      expect(found.map(({ severity }) => severity).join(), JSON.stringify(found)).toBe(severities);
      for (const [node, verdict] of Object.entries(verdicts)) {
        expect(worstOf(await ofRule('can-remove', `node/${node}`)), node).toBe(verdict);
      }
    }
  });
}

describe('controller-availability', () => {
  const working = readiness(/controller-manager/, 'True', 600);
  const noPods = without(/controller-manager|scheduler/);
  const stale = adding(lease('kube-scheduler', 60));
  const newPod = changing(/cart-0/, ({ metadata }) => (metadata.creationTimestamp = ago(5)));

  // prettier-ignore
  expectRows('field-no-controllers', 'controller-availability', [
    ['all working', [working], '', { 'worker-1': 'allow', 'cp-1': 'allow' }],
    ['all restarting', [readiness(/controller-manager/, 'False', 1)], '', { 'worker-1': 'wait' }],
    ['one working, and two crashing', [readiness(/manager-cp-1/, 'True', 600)], 'warning', { 'cp-1': 'deny', 'cp-2': 'allow' }],
    ['one working, and two starting', [working, readiness(/manager-cp-[23]/, 'False', 1)], '', { 'cp-1': 'wait' }],
    ['one scheduler, and no pod on the others', [working, without(/scheduler-cp-[23]/)], 'warning', { 'cp-1': 'deny' }],
    ["the others' pods not saved", [without(/[a-z]-cp-[23]/)], '', { 'worker-1': 'allow' }],
    ['silent kubelets whose API servers serve', [working, readiness(/^cp-[23]|manager-cp-[23]/, 'Unknown', 30)], '', { 'cp-1': 'allow' }],
    ['neither pods nor Leases', [noPods], '', { 'worker-1': 'allow', 'cp-1': 'allow' }],
    ['unready pods, and a Lease that is held', [adding(lease('kube-controller-manager', 0))], '', { 'worker-1': 'allow' }],
    ['Ready pods, and a Lease that nobody takes', [working, stale], 'error', { 'worker-1': 'deny' }],
    ['no pods, and such a Lease', [noPods, stale], 'error', { 'worker-1': 'deny' }],
    ['Leases that were saved earlier than the rest', [working, stale, adding(lease('cp-1', 60, 'kube-node-lease'))], '', { 'worker-1': 'allow' }],
    ['a Lease from before the last pod was placed', [noPods, stale, newPod], '', { 'worker-1': 'allow' }],
    ['a Lease from before election was turned off', [working, stale, container(/scheduler-cp/, { command: ['--leader-elect=false'] })], ''],
    ['a Lease that k3s has left behind', [noPods, stale, kubelet(/^cp-/, 'v1.33.4+k3s1')], '', { 'worker-1': 'allow' }],
  ]);

  test.each([
    ['is current', [[0, '1']], 'allow'],
    [
      'is renewed by a host whose clock is behind',
      [
        [600, '1'],
        [598, '2'],
      ],
      'allow',
    ],
    ['a standby is about to take', [[20, '1']], 'allow'],
    ['has just expired', [[30, '1']], 'wait'],
    ['has long expired', [[600, '1']], 'deny'],
  ])('a live Lease that %s', async (_, readings, verdict) => {
    const get = async (path) => {
      if (!path.endsWith('/kube-scheduler')) return undefined;
      const [seconds, resourceVersion] = readings.length > 1 ? readings.shift() : readings[0];
      return { metadata: { resourceVersion }, spec: { renewTime: new Date(NOW - seconds * 1000).toISOString() } };
    };
    const view = viewOf([]);
    // Aborted, so that it does not pause between its two readings.
    await readLeaders(view, { client: { get }, now: () => NOW }, AbortSignal.abort());
    expect(worstOf(controllerAvailability.judge(view, { type: 'drain-node' }, contextOf()))).toBe(verdict);
  });
});

describe('the virtual IP', () => {
  const variables = (env) =>
    container(/kube-vip/, { env: Object.entries(env).map(([name, value]) => ({ name, value })) });
  const renamed = changing(
    /kube-vip/,
    ({ metadata }) => (metadata.name = metadata.name.replace('kube-vip', 'keepalived')),
  );

  // prettier-ignore
  expectRows('everyday-last-kube-vip', 'api-address', [
    ['on the first host only', [without(/kube-vip-cp-[23]/)], 'warning', { 'cp-1': 'deny', 'cp-2': 'allow' }],
    ['starting on the others', [readiness(/kube-vip-cp-[23]/, 'False', 1)], '', { 'cp-1': 'wait' }],
    ['working on two', [readiness(/kube-vip-cp-2/, 'True', 600)], '', { 'cp-1': 'allow' }],
    ['working on none', [readiness(/kube-vip-cp-1/, 'False', 600)], 'error', { 'cp-1': 'allow' }],
    ['held by keepalived', [variables({}), renamed], 'warning', { 'cp-1': 'deny' }],
    ['for Services only', [variables({ cp_enable: 'false' })], '', { 'cp-1': 'allow' }],
    ['that nothing points at', [variables({ cp_enable: 'true', address: '192.0.2.200' })], '', { 'cp-1': 'allow' }],
  ]);

  test('a variable named address is kept only if it is an IP address', () => {
    const env = ['192.0.2.100', 'user:secret@db'].map((value) => ({ name: 'address', value }));
    expect(parsed({ apiVersion: 'v1', kind: 'Pod', spec: { containers: [{ env }] } }).spec.containers[0].env).toEqual([
      env[0],
    ]);
  });
});

describe('a Cilium with no kube-proxy', () => {
  const valueFrom = { configMapKeyRef: { name: 'cluster-info', key: 'host' } };

  // prettier-ignore
  expectRows('everyday-cilium-no-address', 'api-address', [
    ['and an empty list of URLs', [container(/^cilium$/, { args: ['--k8s-api-server-urls='] })], 'warning'],
    ['and a list of URLs', [container(/^cilium$/, { args: ['--k8s-api-server-urls=https://192.0.2.11:6443'] })], ''],
    ['and its address in a ConfigMap', [container(/^cilium$/, { env: [{ name: 'KUBERNETES_SERVICE_HOST', valueFrom }] })], ''],
    ['on RKE2, which runs its own', [kubelet(/^cp-/, 'v1.33.4+rke2r1')], ''],
    ['in a managed cluster', [without(/cp-\d/)], ''],
  ]);
});

describe('version-skew', () => {
  const apiServer = (n, version) => container(new RegExp(`apiserver-cp-${n}`), { image: `kube-apiserver:${version}` });

  // prettier-ignore
  expectRows('field-left-cordoned/healthy', 'version-skew', [
    ['a kubelet three releases behind', [kubelet(/worker-1/, 'v1.30.1')], ''],
    ['four behind', [kubelet(/worker-1/, 'v1.29.1')], 'warning'],
    ['a patch ahead', [kubelet(/worker-1/, 'v1.33.9')], ''],
    ['the first host upgraded', [apiServer(1, 'v1.34.1'), kubelet(/^cp-1/, 'v1.34.1')], ''],
    ['a worker upgraded before the other hosts', [apiServer(1, 'v1.34.1'), kubelet(/worker-1/, 'v1.34.1')], 'warning'],
    ["a host's kubelet before its API server", [kubelet(/^cp-1/, 'v1.34.1')], 'warning'],
    ['API servers two releases apart', [apiServer(1, 'v1.35.0')], 'warning'],
    ['images that show no version', [apiServer('.', 'latest'), kubelet(/worker-1/, 'v1.20.0')], ''],
    ['an agent ahead of k3s', [without(/-cp-/), kubelet(/^cp-/, 'v1.33.4+k3s1'), kubelet(/worker-1/, 'v1.34.1+k3s1')], 'warning'],
  ]);

  const worker = (version, deletionTimestamp) => {
    const { metadata, ...machine } = machineOf(9, { version });
    return parsed({ ...machine, metadata: { ...metadata, deletionTimestamp, labels: {} } });
  };

  // prettier-ignore
  test.each([
    ['the next release', 'v1.33.4', 'v1.34.1', worker('v1.31.0'), 'allow'],
    ["that, past a workload cluster's worker", 'v1.33.4', 'v1.34.1', worker('v1.30.0'), 'deny'],
    ['that, past one that is being deleted', 'v1.33.4', 'v1.34.1', worker('v1.30.0', ago(1)), 'allow'],
    ['a patch, beside a worker that is already too old', 'v1.33.4', 'v1.33.5', worker('v1.28.0'), 'allow'],
    ['a second upgrade before the first has begun', 'v1.34.1', 'v1.35.0', worker('v1.33.4'), 'deny'],
    ['taking back an upgrade', 'v1.35.0', 'v1.34.1', worker('v1.33.4'), 'allow'],
  ])('%s', (_, from, to, machine, verdict) => {
    const view = clusterOf(healthy(3), { separate: true });
    view.put('Machine', machine);
    const change = update(...[from, to].map((version) => kcpOf({ spec: { version } })));
    expect(worstOf(versionSkew.judge(view, change, contextOf()))).toBe(verdict);
  });
});

describe('etcd-version', () => {
  expectRows('everyday-etcd-left-behind', 'etcd-version', [
    ['a week after the upgrade', [], 'warning'],
    [
      'as its first member is upgraded',
      [changing(/etcd-cp-1/, ({ metadata }) => (metadata.creationTimestamp = ago(1)))],
      '',
    ],
  ]);
});

describe('rollout-progress', () => {
  const asWorker = changing(/prod-cp-4/, ({ metadata }) => (metadata.labels = {}));
  expectRows('field-machine-never-joins', 'rollout-progress', [["a worker's Machine", [asWorker], 'warning']]);
  expectRows('field-left-cordoned', 'rollout-progress', [
    ['a cordon of unknown age', [changing(/^cp-2/, ({ spec }) => (spec.taints = []))], ''],
    ['a cordoned host that is down', [readiness(/^cp-2/, 'Unknown', 600)], ''],
  ]);
});

describe('a conversion webhook with no Service', () => {
  const stored = changing(/widgets/, ({ status }) => (status.storedVersions = ['v1']));
  expectRows('field-conversion-webhook', 'webhook-availability', [
    ['with two stored versions', [], 'error'],
    ['with one stored, and two served', [stored], 'warning'],
    ['with one version', [stored, changing(/widgets/, ({ spec }) => (spec.versions[0].served = false))], ''],
  ]);
});

describe("a protected Service's pods", () => {
  const another = (hash, containerStatuses, minutes) => (objects) => {
    const { metadata, ...pod } = objects.find((one) => one.metadata.name === 'widget-converter-a');
    const labels = { ...metadata.labels, 'pod-template-hash': hash };
    const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: ago(minutes) }];
    return [
      ...objects,
      { ...pod, metadata: { ...metadata, name: 'new', labels }, status: { conditions, containerStatuses } },
    ];
  };
  const crashing = [{ name: 'main', restartCount: 5, state: { waiting: { reason: 'CrashLoopBackOff' } } }];
  expectRows('field-conversion-webhook/healthy', 'last-backend', [
    ['a rollout that has just begun', [another('new', [], 1)], ''],
    ['a rollout that crashes', [another('new', crashing, 3)], 'warning'],
    ['a rollout that never gets ready', [another('new', [], 30)], 'warning'],
    ['a restarted pod that crashes', [another('7b9d8c5ddb', crashing, 3)], 'warning'],
  ]);
});
