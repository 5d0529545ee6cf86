import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { hasCondition, installClusterApi, Load, outputOf, sleep, startLab, until } from '../../lab/index.ts';
import { ALL_TESTS } from '../support/slow.ts';

const HOOK = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/kube-interlock';
const RETIREMENT = 'kube-interlock.dev/retirement';
const TURN = 'coordination.k8s.io/v1/Lease';

// One cluster of three hosts serves every test, and the last one leaves it diverged. Cluster API's controllers are
// off, so a deleted Machine stays as it is until the test brings it back.
let lab, capi, guard;
beforeAll(async () => {
  lab = await startLab({ hosts: 3, workers: 1 });
  await lab.controlPlane.moveLeader(lab.host('cp-1'));
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics(8), guard?.tail(25))));

const deleteMachine = (name, options, api = capi.api) => api.delete(capi.kinds.machine, `default/${name}`, options);
const tryDeleting = (name) => deleteMachine(name, { dryRun: true });
const cordon = (name, unschedulable = true) => lab.api.tryPatch('Node', name, { spec: { unschedulable } });

/** Asks again after a 429, as a controller does: on a busy machine a probe can miss its deadline. */
const decided = (ask) =>
  until('an answer other than 429', async () => {
    const answer = await ask();
    if (answer.status === 429) throw new Error(answer.message);
    return answer;
  });
/** The same after any refusal: a member that misses a probe's deadline counts as down. */
const admitted = (ask) =>
  until(
    'the request to be admitted',
    async () => {
      const { ok, message } = await ask();
      return ok || Promise.reject(new Error(message));
    },
    60_000,
  );
const untilRemovable = (name) => admitted(() => tryDeleting(name));
const untilNoTurn = () =>
  until('the turn to end', async () => !(await lab.api.get(TURN, 'kube-system/kube-interlock-control-plane')), 60_000);

async function bringBack(name) {
  await capi.api.patch(capi.kinds.machine, `default/${name}`, { metadata: { finalizers: null } });
  await capi.createMachine(name, 'v1.31.4');
  await capi.attach(lab.host(name));
}

async function check(where = lab) {
  const config = lab.site.path('check.yaml');
  writeFileSync(config, JSON.stringify(where === lab ? { etcd: lab.etcdClient } : {}));
  const { stdout, stderr } = await where.interlock(['check', '--config', config, '-o', 'json']);
  expect(stderr).toBe('');
  return JSON.parse(stdout).findings.filter(({ rule }) => /^(etcd|apiserver)-/.test(rule));
}
const problems = (findings) => findings.filter(({ severity }) => severity !== 'info');
const divergences = () => guard.audit().filter(({ rule }) => rule === 'etcd-divergence');

describe('the default install, with no access to etcd', () => {
  beforeAll(async () => void (guard = await lab.startGuard()));
  afterAll(() => guard?.remove());

  const tryUpdate = (name, body) =>
    lab.api.request('PATCH', `/api/v1/nodes/${name}?dryRun=All`, { body, contentType: 'application/merge-patch+json' });
  const tryCordon = (name) => tryUpdate(name, { spec: { unschedulable: true } });

  test.each([
    ['hangs', ({ etcd }) => etcd.pause(), ({ etcd }) => etcd.resume()],
    ['is killed', ({ etcd }) => etcd.kill(), (host) => host.powerOff().then(() => host.powerOn())],
  ])('a member that %s holds the cordon of another host at once, though its pod is Ready', async (_, fail, mend) => {
    await admitted(() => tryCordon('cp-2'));
    await fail(lab.host('cp-3'));
    try {
      const refusal = await tryCordon('cp-2');
      expect(refusal).toMatchObject({ ok: false, message: expect.stringContaining('etcd-quorum') });
      expect([1, 4]).toContain((await lab.interlock(['can-remove', 'node/cp-2'])).code);
      const { findings } = JSON.parse((await lab.interlock(['check', '-o', 'json'])).stdout);
      expect(problems(findings)).toContainEqual(expect.objectContaining({ rule: 'etcd-quorum', object: 'node/cp-3' }));
      expect(hasCondition(await lab.api.get('Pod', 'kube-system/etcd-cp-3'), 'Ready')).toBe(true);
    } finally {
      await mend(lab.host('cp-3'));
    }
    await admitted(() => tryCordon('cp-2'));
  });

  test("the registration covers other distributions' removals, and no worker's", async () => {
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const group = 'machine.openshift.io';
    const names = { kind: 'Machine', plural: 'machines' };
    const versions = [{ name: 'v1beta1', served: true, storage: true, schema }];
    const definition = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
    const spec = { group, scope: 'Namespaced', names, versions };
    await lab.api.apply({ ...definition, metadata: { name: `machines.${group}` }, spec });
    const machines = `/apis/${group}/v1beta1/namespaces/default/machines`;
    for (const name of ['arbiter', 'worker']) {
      const metadata = { name, labels: { [`${group}/cluster-api-machine-role`]: name } };
      const body = { apiVersion: `${group}/v1beta1`, kind: 'Machine', metadata };
      await admitted(() => lab.api.request('POST', machines, { body }));
    }
    const labels = { 'node-role.kubernetes.io/arbiter': '' };
    await lab.api.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'arbiter', labels } });
    const setRole = (value) =>
      lab.api.patch('Node', 'cp-3', { metadata: { labels: { 'node-role.kubernetes.io/control-plane': value } } });
    await setRole(null);
    const isReviewed = async (send) => {
      const before = await guard.metric('kube_interlock_reviews_total');
      await send();
      return (await guard.metric('kube_interlock_reviews_total')) > before;
    };
    const remove = (name) => lab.api.request('DELETE', `${machines}/${name}?dryRun=All`);
    const annotate = (name, program, value) =>
      tryUpdate(name, { metadata: { annotations: { [`etcd.${program}.cattle.io/remove`]: value } } });
    try {
      await until('the registration to follow', async () => {
        const { webhooks } = await lab.api.get('ValidatingWebhookConfiguration', 'kube-interlock');
        return ['openshift-machines', 'cp-3'].every((word) => JSON.stringify(webhooks).includes(word));
      });
      await lab.untilAdmissionSynced();
      expect(await isReviewed(() => remove('arbiter'))).toBe(true);
      expect(await isReviewed(() => tryCordon('arbiter'))).toBe(true);
      expect(await isReviewed(() => tryCordon('cp-3'))).toBe(true);
      expect(await isReviewed(() => annotate('cp-2', 'k3s', 'true'))).toBe(true);
      expect(await isReviewed(() => annotate('cp-2', 'rke2', 'True'))).toBe(true);
      // The guard's self-test is a review too, so one quiet try is the proof.
      for (const send of [() => remove('worker'), () => tryCordon('worker-1'), () => annotate('cp-2', 'k3s', 'false')])
        await until('a request that is not reviewed', async () => !(await isReviewed(send)), 5000);
    } finally {
      await setRole('');
      await admitted(() => lab.api.delete('Node', 'arbiter'));
      await lab.api.delete('CustomResourceDefinition', `machines.${group}`);
    }
  });
});

describe('a self-hosted cluster, with a client certificate for etcd', () => {
  beforeAll(async () => {
    capi = await installClusterApi(lab, { controllers: false, kubernetesVersion: 'v1.31.4' });
    guard = await lab.startGuard({ replicas: 2, config: { etcd: { ...lab.etcdClient, checkEvery: '1s' } } });
  });
  afterAll(() => guard?.remove());

  test('check reads etcd itself, and finds nothing wrong', async () => {
    const findings = await check();
    expect(problems(findings)).toEqual([]);
    const { stdout } = await lab.interlock(['check', '--config', lab.site.path('check.yaml'), '-o', 'json']);
    expect(JSON.parse(stdout).etcd).toMatchObject({ source: 'etcd', voters: 3, healthy: 3 });
    expect(JSON.stringify(findings)).not.toContain('inferred');
  });

  test('while one host is cordoned no second one can be, and workers are not asked about', async () => {
    await untilRemovable('cp-2');
    await admitted(() => cordon('cp-2'));
    await untilNoTurn();
    const second = await until('the budget to refuse', async () => {
      const answer = await cordon('cp-3');
      return (answer.ok || (answer.status === 429 && answer.message.includes('is cordoned'))) && answer;
    });
    expect(second).toMatchObject({ status: 429, message: expect.stringContaining('kubectl uncordon cp-2') });
    expect((await cordon('worker-1')).ok).toBe(true);
    expect((await cordon('cp-2', false)).ok).toBe(true);
    await untilRemovable('cp-3');
  });

  test('of two simultaneous deletions through two replicas exactly one passes, every time', async () => {
    const rounds = ALL_TESTS ? 50 : 10;
    // An API server keeps its connection to the webhook, so each can be tied to a replica of its own.
    const { balancer, replicas } = guard;
    const reviews = (replica) => replica.metric('kube_interlock_reviews_total');
    const apis = [lab.host('cp-2').api, lab.host('cp-3').api];
    await balancer.stop();
    await balancer.start();
    for (const [index, replica] of replicas.entries()) {
      balancer.options.backends = () => [new URL(replica.url).host];
      const before = await reviews(replica);
      await until('a review', async () => {
        await deleteMachine('cp-2', { dryRun: true }, apis[index]);
        return (await reviews(replica)) > before;
      });
    }
    const before = await Promise.all(replicas.map(reviews));

    const names = ['cp-2', 'cp-3'];
    let retried = 0;
    for (let round = 0; round < rounds;) {
      const answers = await Promise.all(names.map((name, index) => deleteMachine(name, {}, apis[index])));
      const passed = names.filter((_, index) => answers[index].ok);
      expect(passed.length, `round ${round}`).toBeLessThan(2);
      // Neither passes only if a probe missed its deadline, and then the reservation was not what decided.
      if (passed.length === 0)
        expect(++retried, answers.map(({ message }) => message).join('\n')).toBeLessThan(rounds / 2);
      await untilNoTurn();
      for (const name of passed) await bringBack(name);
      round += passed.length;
    }
    console.log(`One of two passed in ${rounds} rounds; neither did in ${retried} more.`);
    for (const [index, replica] of replicas.entries())
      expect(await reviews(replica)).toBeGreaterThan(before[index] + rounds / 2);
  }, 400_000);

  test('with failClosed, a dead guard stops the deletion of control-plane Machines, and nothing else', async () => {
    const etcd = { ...lab.etcdClient, checkEvery: '1s' };
    const untilPolicy = (wanted) =>
      until(`the policy ${wanted}`, async () => {
        const { webhooks } = await lab.api.get('ValidatingWebhookConfiguration', 'kube-interlock');
        return webhooks.find(({ name }) => name.startsWith('control-plane-machines')).failurePolicy === wanted;
      });
    guard.configure({ etcd, controlPlane: { failClosed: true } });
    await untilPolicy('Fail');
    await lab.untilAdmissionSynced();
    await guard.kill();
    try {
      expect(await tryDeleting('cp-2')).toMatchObject({
        ok: false,
        message: expect.stringContaining('failed calling'),
      });
      expect(await lab.api.delete('Node', 'cp-2', { dryRun: true })).toMatchObject({ ok: true });
      await capi.api.patch(capi.kinds.machine, 'default/cp-2', { metadata: { labels: { edited: 'true' } } });
    } finally {
      guard.configure({ etcd });
      await guard.restart();
    }
    await untilPolicy('Ignore');
    await untilRemovable('cp-2');
  });

  test('a member that is only slow is not taken for a diverged one', async () => {
    const { etcd } = lab.host('cp-3');
    const metadata = { name: 'busy', namespace: 'default' };
    const write = () =>
      lab.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { at: `${Math.random()}` } });
    const load = new Load(write, { rate: 30 });
    let slow = true;
    const throttle = (async () => {
      while (slow) {
        etcd.pause();
        await sleep(100);
        etcd.resume();
        await sleep(100);
      }
    })();
    try {
      // An allowed deletion shows that the slow member answered, and was compared.
      const answers = [];
      const enough = async () => answers.push(await tryDeleting('cp-2')) && answers.filter(({ ok }) => ok).length >= 5;
      await until('five allowed deletions', enough, 90_000);
      expect(answers.filter(({ message }) => message.includes('etcd-divergence'))).toEqual([]);
      expect((await check()).filter(({ rule }) => rule === 'etcd-divergence')).toEqual([]);
    } finally {
      slow = false;
      await throttle;
    }
    expect((await load.stop()).sent).toBeGreaterThan(5);
    expect(divergences()).toEqual([]);
  });

  test('with one member down, only its own Machine may go, and no rollout may start', async () => {
    await lab.controlPlane.moveLeader(lab.host('cp-1'));
    await lab.host('cp-3').etcd.kill();
    try {
      const { id } = (await lab.controlPlane.members()).find(({ name }) => name === 'cp-3');
      // Health that was read just before the kill may answer once more.
      await until('a refusal', async () => !(await tryDeleting('cp-2')).ok);
      const refusal = await until('the refusal', async () => {
        const answer = await tryDeleting('cp-2');
        return (answer.ok || answer.message.includes('removing cp-2 would leave')) && answer;
      });
      expect(refusal.message).toContain('etcd-quorum: removing cp-2 would leave 1 healthy member of 2');
      expect((await decided(() => deleteMachine('cp-2'))).status).toBe(403);
      expect((await decided(() => cordon('cp-2'))).status).toBe(403);

      const change = (spec, options) =>
        decided(() => capi.api.tryPatch(capi.kinds.controlPlane, capi.reference, { spec }, options));
      const preflight = { status: 403, message: expect.stringContaining('rollout-preflight') };
      expect(await change({ rollout: { after: '2020-01-01T00:00:00Z' } })).toMatchObject(preflight);
      const topology = (version) =>
        capi.api.tryPatch(capi.kinds.cluster, capi.reference, { spec: { topology: { version } } });
      expect((await topology('v1.31.4')).ok).toBe(true);
      expect(await decided(() => topology('v1.32.3'))).toMatchObject(preflight);
      expect(await change({ replicas: 1 }, { subresource: 'scale' })).toMatchObject(preflight);
      expect((await change({ replicas: 5 }, { subresource: 'scale' })).ok).toBe(true);

      await admitted(() => deleteMachine('cp-3'));
      const down = (await check()).find(({ rule, object }) => rule === 'etcd-quorum' && object === 'node/cp-3');
      expect(down.remedy).toMatch(new RegExp(`member remove ${id}$`));
      await bringBack('cp-3');
    } finally {
      await lab.host('cp-3').powerOff();
      await lab.host('cp-3').powerOn();
    }
  });
});

describe('a workload cluster, guarded from its management cluster through port-forwards', () => {
  const controlPlane = { helperImage: 'kube-interlock:lab', settle: '3s', restoreAfter: '12s' };
  let management;
  beforeAll(async () => {
    management = await startLab({ hosts: 1, workers: 0 });
    const options = { management, apiVersion: 'v1beta1', controllers: false, kubernetesVersion: 'v1.31.4' };
    capi = await installClusterApi(lab, options);
    await lab.controlPlane.untilInRotation();
    const config = { controlPlane, etcd: { checkEvery: '2s' } };
    guard = await management.startGuard({ config, optional: ['workload-clusters'] });
  });
  afterAll(() => management?.stop());

  const annotations = async (name) => (await capi.machine(name)).metadata.annotations;

  const drained = { type: 'PreTerminateDeleteHookSucceeded', status: 'False', reason: 'WaitingExternalHook' };
  const reportDrained = (name) =>
    until('the condition', async () => {
      await capi.setConditions(capi.kinds.machine, await capi.machine(name), [drained]);
      return true;
    });

  test('one removal is admitted and reserved in the workload cluster, and a second waits', async () => {
    await untilRemovable('cp-2');
    const findings = (await check(management)).filter(({ cluster }) => cluster === 'default/prod');
    expect(findings.map(({ message }) => message)).toEqual([expect.stringContaining('cp-1, cp-2 and cp-3')]);
    await admitted(() => deleteMachine('cp-2'));
    await until('the budget to refuse', async () =>
      (await tryDeleting('cp-3')).message.includes('cp-2 is being deleted'),
    );
    await untilNoTurn();
    await bringBack('cp-2');
  });

  test('while etcd hangs, the guard answers before the webhook times out', async () => {
    // The webhook fails open, so a refusal can only be an answer that came in time.
    const hung = [lab.host('cp-3').etcd];
    try {
      await lab.controlPlane.moveLeader(lab.host('cp-1'));
      hung[0].pause();
      await until('cp-3 to be named', async () => (await tryDeleting('cp-2')).message.includes('cp-3 does not answer'));
      hung.push(lab.host('cp-1').etcd, lab.host('cp-2').etcd);
      for (const etcd of hung) etcd.pause();
      await sleep(100);
      expect(await deleteMachine('cp-2')).toMatchObject({
        status: 429,
        message: expect.stringContaining('etcd-quorum'),
      });
    } finally {
      for (const etcd of hung) etcd.resume();
    }
    await untilRemovable('cp-2');
  });

  test('the hook survives a restart, and the helper restores an API server whose member stays', async () => {
    const host = lab.host('cp-2');
    await lab.controlPlane.untilInRotation();
    await lab.controlPlane.moveLeader(host);
    await untilRemovable('cp-2');
    await until('no hook', async () => !(HOOK in (await annotations('cp-2'))));
    await admitted(() => deleteMachine('cp-2'));
    expect(await annotations('cp-2')).toHaveProperty([HOOK]);
    await until('the wait to show', async () => (await annotations('cp-2'))[RETIREMENT] === 'Waiting for the drain.');

    await reportDrained('cp-2');
    await until('the helper', () => lab.api.get('Pod', 'kube-system/kube-interlock-retire-cp-2'));
    await guard.kill();
    expect(await annotations('cp-2')).toHaveProperty([HOOK]);
    await until('the manifest to move aside', () => !existsSync(host.apiServer.manifestFile));
    expect(await lab.controlPlane.leader()).not.toBe(host);

    await guard.restart();
    await until('the release', async () => !(HOOK in (await annotations('cp-2'))), 90_000);
    expect((await annotations('cp-2'))[RETIREMENT]).toContain('was retired before its etcd member');

    // No controller removes the member.
    await until('the manifest to come back', () => existsSync(host.apiServer.manifestFile), 60_000);
    await host.apiServer.untilReady();
    await cordon('cp-2', false);
    await bringBack('cp-2');
  });

  test('a retirement that an earlier release began is finished, and its helper is left to end by itself', async () => {
    const host = lab.host('cp-2');
    const aside = `${host.root}/etc/kubernetes/kube-apiserver.yaml.retired`;
    const helper = 'kube-system/kube-interlock-retire-cp-2';
    await lab.controlPlane.untilInRotation();
    await guard.kill();
    await lab.api.delete('Pod', helper, { gracePeriodSeconds: 0 });
    const spec = { nodeName: 'cp-2', restartPolicy: 'OnFailure', containers: [{ name: 'retire', image: 'earlier' }] };
    const metadata = { namespace: 'kube-system', name: 'kube-interlock-retire-cp-2' };
    await lab.api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
    await until('it to run', async () => (await lab.api.get('Pod', helper)).status.phase === 'Running');
    // As 3118f90 and e325dbb write them.
    const written = {
      [HOOK]: 'kube-interlock',
      [RETIREMENT]: `Waiting for the pod ${helper} to stop the API server of cp-2.`,
      'kube-interlock.dev/retirement-state': JSON.stringify({ version: 1, helperAt: Date.now() }),
    };
    await capi.api.patch(capi.kinds.machine, 'default/cp-2', { metadata: { annotations: written } });
    await admitted(() => deleteMachine('cp-2'));
    await reportDrained('cp-2');
    renameSync(host.apiServer.manifestFile, aside);

    await guard.restart();

    await until('the release', async () => !(HOOK in (await annotations('cp-2'))), 90_000);
    expect((await annotations('cp-2'))[RETIREMENT]).toContain('was retired before its etcd member');
    expect((await lab.api.get('Pod', helper)).spec.containers[0].image).toBe('earlier');
    await until('its API server to end', () => !host.apiServer.running, 60_000);
    renameSync(aside, host.apiServer.manifestFile);
    await host.apiServer.untilReady();
    await cordon('cp-2', false);
    await bringBack('cp-2');
  });

  test('a member that holds different data is named within a minute, and only it may go', async () => {
    await lab.controlPlane.moveLeader(lab.host('cp-1'));
    expect(divergences()).toEqual([]);
    await lab.controlPlane.diverge(lab.host('cp-3'));
    const named = ({ object }) => object === 'machine/default/cp-3';
    await until('the guard to name cp-3 unasked', () => divergences().some(named), 60_000);

    const refusal = await until('the refusal', async () => {
      const answer = await tryDeleting('cp-2');
      return answer.message.includes('etcd-divergence') && answer;
    });
    expect(refusal).toMatchObject({ status: 403, message: expect.stringContaining('cp-3 holds different data') });
    await untilRemovable('cp-3');
    const found = (await check()).filter(({ rule }) => rule === 'etcd-divergence');
    expect(found).toMatchObject([{ severity: 'error', object: 'node/cp-3' }]);
  });

  test('the Machines that hold the good data carry the hook, until uninstall takes it off', async () => {
    await until('the hook', async () => HOOK in (await annotations('cp-1')));
    outputOf(await management.interlock(['uninstall']));
    const hooked = (await capi.machines()).map(({ metadata }) => HOOK in metadata.annotations);
    expect(hooked).toEqual([false, false, false]);
  });
});
