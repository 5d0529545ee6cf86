import { describe, expect, test } from 'vitest';
import { hookAtAdmission } from '../../../../src/features/control-plane/hook/admission.ts';
import { dropHook } from '../../../../src/features/control-plane/hook/annotations.ts';
import { needsHook } from '../../../../src/features/control-plane/hook/hook-controller.ts';
import { nextStep, whyNotDue } from '../../../../src/features/control-plane/hook/next-step.ts';
import { hookFor, reviewDeletion } from '../../../../src/features/control-plane/hook/wanted.ts';
import { heirsOf, Retirement } from '../../../../src/features/control-plane/retirement/retirement.ts';
import { ApiError } from '../../../../src/kube/api/errors.ts';
import { removalOf } from '../../../../src/topology/removal.ts';
import { parseReview } from '../../../../src/webhook/review.ts';
import { contextOf, parsed } from '../../../support/view.ts';
import { clusterOf, healthy, HOOKS, judged, machineOf, nodeOf, NOW, removal, RULES } from './fixtures.ts';

const HOOK = `${HOOKS}/kube-interlock`;
const PRE_DRAIN = 'pre-drain.delete.hook.machine.cluster.x-k8s.io/kube-interlock';
const BLOCK_MOVE = 'clusterctl.cluster.x-k8s.io/block-move';
const down = { down: true };
const hooked = { annotations: { [HOOK]: '' } };

function runtimeOn(view, client) {
  const gatherer = { gather: async () => undefined };
  return { cluster: { view }, client, gatherer, rules: RULES, config: () => contextOf().settings, now: () => NOW };
}

describe('which hook a Machine may carry', () => {
  // prettier-ignore
  test.each([
    ['by default', {}, {}, HOOK],
    ['below 1.31', {}, { kcp: { spec: { version: 'v1.30.3' } } }, PRE_DRAIN],
    ['with retire off', { controlPlane: { retire: false } }, {}, undefined],
    ['in warn mode', { mode: 'warn' }, {}, undefined],
    ['in a Cluster in audit mode', {}, { cluster: { annotations: { 'kube-interlock.dev/mode': 'audit' } } }, undefined],
    ['in a Cluster that is being deleted', {}, { cluster: { deletionTimestamp: '2026-01-05T11:00:00Z' } }, undefined],
    ['in a Cluster that is paused for a move', {}, { paused: true }, undefined],
    ['with external etcd', {}, { external: true }, undefined],
    ['where the Secret is withheld', {}, { separate: true, evidence: { readFailure: 'forbidden', secretWithheld: true } }, undefined],
  ])('%s', (_, config, options, expected) => {
    expect(hookFor(clusterOf(healthy(3), options), contextOf(config).settings, NOW, parsed(machineOf(2)))).toBe(expected);
  });

  test('the last Machine carries none', () => {
    expect(hookFor(clusterOf(healthy(1)), contextOf().settings, NOW, parsed(machineOf(1)))).toBeUndefined();
  });
});

describe('whether m-2 needs it now', () => {
  const override = {
    'kube-interlock.dev/override-reason': 'test',
    'kube-interlock.dev/override-until': '2026-01-05T13:00:00Z',
  };
  // prettier-ignore
  test.each([
    ['not in a healthy cluster', healthy(3), false],
    ['nor if an earlier release left it there', healthy(3, { 2: hooked }), false],
    ['while another host is dead', healthy(3, { 3: down }), true],
    ['but not under an override', healthy(3, { 2: { annotations: override }, 3: down }), false],
    ['not when it is the dead one', healthy(3, { 2: down }), false],
    ['while another member holds other data', healthy(3, { 3: { hash: { hash: 2 } } }), true],
    ['not for an ordinary step of a rollout', healthy(4, { 1: { deleting: true } }), false],
    ['until a refusal for that reason has ended', healthy(4, { 1: { cordoned: true }, 2: hooked }), true],
    ['not while the second host of a cluster joins', healthy(2, { 1: { noMember: true, noNode: true } }), false],
    ['once it is deleting', healthy(3, { 2: { deleting: true } }), true],
  ])('%s', async (_, hosts, expected) => {
    const view = clusterOf(hosts);
    const machine = view.get('Machine', 'default', 'm-2');
    expect(needsHook(machine, await reviewDeletion(runtimeOn(view), machine, new AbortController().signal))).toBe(expected);
  });
});

describe('what is written on a Machine', () => {
  async function annotationsWrittenBy(write) {
    const written = [];
    await write({ patch: async (_path, _type, { metadata }) => written.push(metadata.annotations) });
    return written;
  }
  const admit = (view, change) =>
    annotationsWrittenBy((client) => hookAtAdmission(runtimeOn(view, client), { view, change }));

  test('the review of its deletion adds the hook, and holds `clusterctl move`', async () => {
    const written = await admit(clusterOf(healthy(3)), removal('delete-machine', 2, healthy(3)));
    expect(written).toMatchObject([{ [HOOK]: 'kube-interlock', [BLOCK_MOVE]: 'kube-interlock' }]);
  });

  test('a review of a Machine that the control plane does not have adds nothing', async () => {
    expect(await admit(clusterOf(healthy(3)), removal('delete-machine', 4, healthy(4)))).toEqual([]);
  });

  test.each([
    ['kube-interlock', null],
    ['a provider', undefined],
  ])('when the hook goes, the block-move of %s becomes %s', async (owner, expected) => {
    const machine = parsed(machineOf(2, { annotations: { [HOOK]: '', [BLOCK_MOVE]: owner } }));
    const [written] = await annotationsWrittenBy((client) => dropHook(client, machine));
    expect([written[HOOK], written[BLOCK_MOVE]]).toEqual([null, expected]);
  });
});

test.each([
  [{}, '7'],
  [{ force: true }, undefined],
])('dropping the hook with %j names the version %s', async (options, expected) => {
  const machine = parsed(machineOf(2, hooked));
  machine.metadata.resourceVersion = '7';
  const versions = [];
  await dropHook(
    { patch: async (_path, _type, { metadata }) => versions.push(metadata.resourceVersion) },
    machine,
    options,
  );
  expect(versions).toEqual([expected]);
});

describe('when the hook starts', () => {
  const conditions = [{ type: 'Deleting', status: 'True', reason: 'WaitingForPreTerminateHook' }];
  // prettier-ignore
  test.each([
    ['after the drain', { conditions }, {}, undefined],
    ['not before it', {}, {}, 'Waiting for the drain.'],
    ['before it, below 1.31', { annotations: { [PRE_DRAIN]: '' } }, {}, undefined],
    ['after other hooks', { conditions, annotations: { [`${HOOKS}/backup`]: '' } }, {}, `Waiting for other hooks: ${HOOKS}/backup.`],
    ['oldest first', { conditions }, { deleting: true }, 'Waiting for m-1 to be gone.'],
    ['not even once the older has lost its member', { conditions }, { deleting: true, noHook: true }, 'Waiting for m-1 to be gone.'],
  ])('%s', (_, own, other, expected) => {
    expect(whyNotDue(parsed(machineOf(2, { ...own, deleting: true })), [parsed(machineOf(1, other))])).toBe(expected);
  });
});

describe("the hook's next step for cp-2", () => {
  const waits = (why) => ({ finding: { verdict: 'wait', message: expect.stringContaining(why) } });
  const scheduler = (status) => ({ conditions: [{ type: 'SchedulerPodHealthy', status }] });
  const remediated = { conditions: [{ type: 'OwnerRemediated', status: 'False' }] };
  const retired = { 'kube-interlock.dev/retired': '{"version":1,"until":"2026-01-05T12:02:00.000Z"}' };
  const earlier = { 'kube-interlock.dev/retirement-state': '{"version":1,"helperAt":1767614370000}' };
  const unread = { evidence: { readFailure: 'no answer' } };
  // prettier-ignore
  test.each([
    ['retires it', healthy(4), {}, { do: 'retire' }],
    ['releases a dead host at once', healthy(3, { 2: down }), {}, { do: 'release' }],
    ['does not take a retired host, whose kubelet is cut off, for a dead one', healthy(3, { 2: { ...down, cordoned: true, nodeAnnotations: retired } }), {}, { do: 'retire' }],
    ['nor one that an earlier release retired', healthy(3, { 2: { ...down, annotations: earlier } }), {}, { do: 'retire' }],
    ['releases one with no member', healthy(3, { 2: { noMember: true } }), {}, { do: 'release' }],
    ['only checks again below 1.31', healthy(4), { kcp: { spec: { version: 'v1.30.3' } } }, { do: 'release', exposed: true }],
    ['waits for a learner', healthy(4, { 4: { learner: true } }), {}, waits('cp-4 is still joining')],
    ['for a paused Cluster', healthy(4), { paused: true }, waits('paused')],
    ['for the paused annotation', healthy(4), { kcp: { metadata: { annotations: { 'cluster.x-k8s.io/paused': '' } } } }, waits('paused')],
    ['for a scheduler elsewhere', healthy(3, { 1: scheduler('False'), 2: scheduler('True') }), {}, waits('no other Machine')],
    ['of which one is enough', healthy(3, { 1: scheduler('False'), 3: scheduler('True') }), {}, { do: 'retire' }],
    ['holds for the survivor to serve', healthy(2, { 1: { unrouted: true } }), {}, { finding: { rule: 'apiserver-rotation' } }],
    ['holds a good copy', healthy(3, { 3: { hash: { hash: 2 } } }), {}, { finding: { rule: 'etcd-divergence' } }],
    ['holds for ever when a second host dies', healthy(3, { 3: down }), {}, { finding: { remedy: expect.stringContaining('member remove 8000000000000003') } }],
    ['holds while the cluster cannot be read, and blames no rights', healthy(3), unread, { finding: { verdict: 'unknown', remedy: expect.stringMatching(/^Try again/) } }],
    ['but never a remediation', healthy(3, { 2: remediated }), unread, { do: 'release', exposed: true }],
  ])('%s', (_, hosts, options, expected) => {
    const view = clusterOf(hosts.with(1, { ...hosts[1], deleting: true }), options);
    const change = removal('delete-machine', 2, hosts);
    const others = view.list('Machine').filter(({ metadata }) => metadata.name !== 'm-2');
    const cluster = view.get('Cluster', 'default', 'prod');
    const situation = { removal: removalOf(view, change), machine: change.machine, others, cluster, now: NOW };
    expect(nextStep({ ...situation, enforces: () => true })).toMatchObject(expected);
  });
});

describe('the retirement of cp-2', () => {
  const removalIn = (hosts) => removalOf(clusterOf(hosts), removal('power-off', 2, hosts));
  const stopped = (flags) => healthy(3, { 2: { unrouted: true, flags } });

  /** Each moment is a second and the hosts as they are then. `pod` is what the API has under the installer's name. */
  async function run(moments, pod) {
    const writes = [];
    let now = NOW;
    const client = {
      kubeConfig: { getCurrentCluster: () => ({ server: 'https://127.0.0.1:6443' }) },
      detourTo: () => undefined,
      get: async () => pod ?? Promise.reject(new ApiError(404, 'not found')),
      create: async () => writes.push('create'),
      delete: async () => writes.push('delete'),
    };
    const options = { client, now: () => now, settings: contextOf().settings, image: 'kube-interlock' };
    const retirement = await Retirement.prepare(options, removalIn(moments[0][1]));
    const states = [];
    for (const [second, hosts] of moments) {
      now = NOW + second * 1000;
      states.push((await retirement.advance(removalIn(hosts))).state);
    }
    return `${states.join(' ')}; ${writes.join(' ')}`;
  }

  const delay = ['--shutdown-delay-duration=20s'];
  // prettier-ignore
  test.each([
    ['lets clients move', [[0, healthy(3)], [9, stopped()], [13, stopped()], [14, stopped()]], undefined, 'waiting waiting waiting retired; create'],
    ['for the shutdown delay too', [[0, stopped(delay)], [24, stopped(delay)], [25, stopped(delay)]], undefined, 'waiting waiting retired; '],
    ['gives up on a helper that does not start', [[0, healthy(3)], [121, healthy(3)]], { status: { phase: 'Pending' } }, 'waiting failed; '],
    ['replaces an installer from before', [[0, healthy(3)]], { status: { phase: 'Succeeded' } }, 'waiting; delete create'],
    ["leaves an earlier release's helper, of that name, to finish", [[0, healthy(3)], [1, stopped()], [6, stopped()]], { spec: { restartPolicy: 'OnFailure' }, status: { phase: 'Running' } }, 'waiting waiting retired; '],
    ['deletes an installer whose end was never reported', [[0, stopped()], [5, stopped()]], { spec: { restartPolicy: 'Never' }, status: { phase: 'Running' } }, 'waiting retired; delete'],
  ])('%s', async (_, moments, pod, expected) => expect(await run(moments, pod)).toBe(expected));

  test.each([
    ['the newest host', healthy(4), 'cp-4'],
    ['never a learner', healthy(4, { 4: { learner: true } }), 'cp-3'],
    ['never one with other data', healthy(4, { 4: { hash: { hash: 2 } } }), 'cp-3'],
  ])('leadership goes to %s', (_, hosts, expected) => expect(heirsOf(removalIn(hosts))[0].name).toBe(expected));
});

describe("a workload cluster's own guard, with one of four hosts down", () => {
  const machineName = { 'f:metadata': { 'f:annotations': { 'f:cluster.x-k8s.io/machine': {} } } };
  const cordon = { 'f:spec': { 'f:unschedulable': {} } };

  test.each([
    ["lets Cluster API's cordon pass", 'kubernetes-admin', [{ ...machineName, ...cordon }], 'allow'],
    ["refuses a person's", 'kubernetes-admin', [machineName, cordon], 'deny'],
    ["and another controller's", 'system:serviceaccount:ops:rebooter', [{ ...machineName, ...cordon }], 'deny'],
  ])('%s', (_, username, fields, expected) => {
    const node = nodeOf(2, { cordoned: true });
    node.metadata.managedFields = fields.map((fieldsV1) => ({ fieldsV1 }));
    const request = {
      ...{ uid: '1', operation: 'UPDATE', userInfo: { username }, object: node, oldObject: nodeOf(2) },
      ...{ kind: { version: 'v1', kind: 'Node' }, resource: { resource: 'nodes' } },
    };
    const { change } = parseReview({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });
    const hosts = healthy(4, { 3: down }).map((host) => ({ ...host, noMachine: true }));
    expect(judged(clusterOf(hosts), change).verdict).toBe(expected);
  });
});
