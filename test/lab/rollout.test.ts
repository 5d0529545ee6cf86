import { existsSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { waitsForPreTerminateHooks } from '../../lab/cluster-api/machine-controller.ts';
import { PRE_TERMINATE_HOOK } from '../../lab/cluster-api/objects.ts';
import { installClusterApi, outputOf, QUICK, startLab, until } from '../../lab/index.ts';
import {
  guardControlPlane,
  guardHooks,
  HOOK_VERSION,
  NEXT_VERSION,
  rollOut,
  watchHandovers,
} from '../../lab/rollout.ts';
import { helperName } from '../../src/features/control-plane/retirement/helper-pod.ts';
import { deployGuard, untilRolledOut } from '../support/install.ts';
import { startLabForTest } from '../support/lab.ts';
import { slow } from '../support/slow.ts';

const names = (items) => items.map((item) => item.metadata?.name ?? item.name).sort();

/** Per host, whether its API server had left the endpoints by the time its member was removed. */
function watchOrder(capi) {
  const retiredFirst = {};
  let servers = [];
  capi.workload.controlPlane.followRotation((current) => (servers = current));
  capi.onStep = ({ machine, what }) => {
    if (what === 'member removed') retiredFirst[machine] = !servers.includes(capi.workload.host(machine).url);
  };
  return retiredFirst;
}

describe('three hosts, with retire on', () => {
  let lab, capi;
  beforeAll(async () => {
    lab = await startLab({ hosts: 3, workers: 0 });
    capi = await installClusterApi(lab, { kubernetesVersion: HOOK_VERSION, shutdownMs: 1000, timeScale: QUICK });
    await guardControlPlane(capi, true);
  });
  afterAll(() => lab?.stop());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics(60))));

  test('a rollout fails no request and loses no acknowledged write', { timeout: 400_000 }, async () => {
    const retiredFirst = watchOrder(capi);
    const duringHandover = watchHandovers(lab);
    const {
      traffic: [traffic],
    } = await rollOut(capi, [{ rate: 20, timeoutMs: 30_000 }]);

    expect(retiredFirst).toEqual({ 'cp-1': true, 'cp-2': true, 'cp-3': true });
    expect(traffic.failures.filter(({ atMs }) => !duringHandover(traffic.startedAt + atMs))).toEqual([]);
    expect(traffic.acknowledged).toBeGreaterThan(0);
    expect(traffic.lost).toBe(0);
    expect(names(await lab.controlPlane.members())).toEqual(['cp-4', 'cp-5', 'cp-6']);
    expect(names(await lab.api.list('Node'))).toEqual(['cp-4', 'cp-5', 'cp-6']);
  });

  test('when a second host dies during the hook, the Machine says how to get out', async () => {
    const [leaving, dying, survivor] = names(await capi.machines()).map((name) => lab.host(name));
    const leavingMachine = `default/${leaving.name}`;
    const otherHook = (value) =>
      capi.api.patch(capi.kinds.machine, leavingMachine, {
        metadata: { annotations: { [`${PRE_TERMINATE_HOOK}/backup`]: value } },
      });
    await until("the guard's hook", async () => guardHooks(await capi.machine(leaving.name)).length);

    // Someone else's hook keeps the guard waiting, so that the second host dies at a known point.
    await otherHook('');
    await until(
      'the deletion to be admitted',
      async () => (await capi.api.delete(capi.kinds.machine, leavingMachine)).ok,
    );
    await until('the hooks to be due', async () => waitsForPreTerminateHooks(await capi.machine(leaving.name)));
    await dying.powerOff();
    await until('the others to have a leader', () => lab.controlPlane.leader());
    await otherHook(null);

    const [, memberId] = await until(
      'the Machine to show a command',
      async () => /etcdctl.*? member remove ([0-9a-f]+)/.exec(JSON.stringify(await capi.machine(leaving.name))),
      60_000,
    );
    const members = await lab.controlPlane.members();
    expect(names(members)).toEqual([leaving.name, dying.name, survivor.name]);
    expect(members.find((member) => member.id === memberId).name).toBe(dying.name);
    // Not its readiness: if the dead member was the leader, etcd loses a read and /readyz fails for 7 s.
    expect(leaving.apiServer.running).toBe(true);
    expect(existsSync(leaving.apiServer.manifestFile)).toBe(true);
    expect(await lab.api.get('Pod', `kube-system/${helperName(leaving.name)}`)).toBeUndefined();

    await until('etcd to take the command', async () =>
      outputOf(await survivor.etcdctl(['member', 'remove', memberId])),
    );
    await until('the first Machine to go', async () => !(await capi.machine(leaving.name)), 90_000);
    await capi.markForRemediation(dying.name);
    await until('the dead Machine to go', async () => !(await capi.machine(dying.name)), 90_000);
    await lab.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'after', namespace: 'default' } });
    expect(names(await lab.controlPlane.members())).not.toContain(dying.name);
  });
});

slow('in a ClusterClass upgrade with maxSurge 0, each host is retired first', { timeout: 400_000 }, async () => {
  const lab = await startLabForTest({ hosts: 3, workers: 0 });
  const capi = await installClusterApi(lab, { kubernetesVersion: HOOK_VERSION, clusterClass: true, timeScale: QUICK });
  await guardControlPlane(capi, true);
  const strategy = { rollingUpdate: { maxSurge: 0 } };
  await capi.api.patch(capi.kinds.controlPlane, capi.reference, { spec: { rollout: { strategy } } });
  const retiredFirst = watchOrder(capi);
  const {
    traffic: [traffic],
  } = await rollOut(capi, [{ rate: 20, timeoutMs: 30_000 }], () => capi.startUpgrade(NEXT_VERSION));

  expect((await capi.machines()).map(({ spec }) => spec.version)).toEqual(Array(3).fill(NEXT_VERSION));
  expect(capi.steps.filter(({ what }) => what.startsWith('topology refused'))).toEqual([]);
  const turns = capi.steps.filter(({ what }) => what === 'member removed' || what === 'created');
  expect(turns.map(({ machine }) => machine)).toEqual(['cp-1', 'cp-4', 'cp-2', 'cp-5', 'cp-3', 'cp-6']);
  expect(retiredFirst).toEqual({ 'cp-1': true, 'cp-2': true, 'cp-3': true });
  expect(traffic.acknowledged).toBeGreaterThan(0);
  expect(traffic.lost).toBe(0);
});

describe('one host, with retire on', () => {
  const startCluster = async (options) =>
    installClusterApi(await startLabForTest({ workers: 0 }), { ...options, timeScale: QUICK });

  async function replaceTheOnlyHost(capi) {
    const lab = capi.workload;
    const retiredFirst = watchOrder(capi);
    await until('the rollout to be admitted', () => capi.startRollout().then(() => true));
    await capi.untilSettled();

    expect(names(await capi.machines())).toEqual(['cp-2']);
    expect(names(await lab.controlPlane.members())).toEqual(['cp-2']);
    expect(names(await lab.api.list('Node'))).toEqual(['cp-2']);
    return retiredFirst;
  }

  test("a one-replica rollout finishes, API server first, although the guard's own pods are on that host", async () => {
    const capi = await startCluster({ kubernetesVersion: HOOK_VERSION });
    // No helperImage: the helper runs the image of the guard's own pod.
    const config = { controlPlane: { retire: true } };
    await deployGuard(capi.workload, { config, optional: ['workload-clusters', 'retire'] });
    await until("the guard's hook", async () => guardHooks(await capi.machine('cp-1')).length);

    expect(await replaceTheOnlyHost(capi)).toEqual({ 'cp-1': true });
    expect((await untilRolledOut(capi.workload)).map(({ spec }) => spec.nodeName)).toEqual(['cp-2', 'cp-2']);
  });

  slow('below 1.31, where KCP does not wait for hooks, a v1beta1 rollout finishes', async () => {
    const capi = await startCluster({ kubernetesVersion: 'v1.30.3', apiVersion: 'v1beta1' });
    await guardControlPlane(capi, true);
    expect(await replaceTheOnlyHost(capi)).toHaveProperty('cp-1');
  });

  test('the last Machine goes only with its Cluster, whether that is moved or deleted', async () => {
    const capi = await startCluster({ kubernetesVersion: HOOK_VERSION, controllers: false });
    await guardControlPlane(capi, true);
    const { api, kinds } = capi;
    const tryDeleting = () => api.delete(kinds.machine, 'default/cp-1', { dryRun: true });
    const untilHooks = (count) =>
      until(`${count} hooks`, async () => guardHooks(await capi.machine('cp-1')).length === count);
    const markForMove = (value) =>
      api.patch(kinds.machine, 'default/cp-1', {
        metadata: { annotations: { 'clusterctl.cluster.x-k8s.io/delete-for-move': value } },
      });
    await until('a refusal', async () => (await tryDeleting()).message.includes('holds the only etcd member'));

    // As `clusterctl move` does it.
    await api.patch(kinds.cluster, capi.reference, { spec: { paused: true } });
    await untilHooks(0);
    await markForMove('');
    expect(await tryDeleting()).toMatchObject({ ok: true });
    await markForMove(null);
    await api.patch(kinds.cluster, capi.reference, { spec: { paused: false } });
    await untilHooks(1);

    await api.patch(kinds.cluster, capi.reference, { metadata: { finalizers: ['cluster.cluster.x-k8s.io'] } });
    expect(await api.delete(kinds.cluster, capi.reference)).toMatchObject({ ok: true });
    expect(await api.delete(kinds.machine, 'default/cp-1')).toMatchObject({ ok: true });
    await untilHooks(0);
  });
});
