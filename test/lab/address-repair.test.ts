import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startLab, until } from '../../lab/index.ts';
import { KubeProxy } from '../../lab/kube-proxy.ts';

const RECORD = 'kube-interlock.dev/address-repair';
const OLD = 'https://old-lb.test:6443';
const GONE = 'https://gone.test:6443';
/** Nothing listens there. */
const CLOSED = 'https://198.19.255.254:6443';
const QUICK = { apiAddress: { failingFor: '1s' } };

describe('repairing the API address', () => {
  let lab, proxy, guard, home, oldBalancer, seen;
  beforeAll(async () => {
    lab = await startLab({ workers: 1, nodeGraceMs: 3000, certSANs: ['old-lb.test', 'witness.test', 'flaky.test'] });
    home = lab.site.server;
    proxy = new KubeProxy(lab);
    oldBalancer = await lab.startBalancer({ name: 'old-lb.test' });
    // The guard, too, knows the API only by the balancer that will go.
    guard = await lab.startGuard({ server: OLD });
    await guard.kill();
  });
  afterAll(() => lab?.stop());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));
  afterEach(async () => {
    await guard.kill();
    await proxy.remove();
  });

  const runGuard = async (config) => {
    guard.configure(config);
    seen = guard.audit().length;
    await guard.restart();
  };
  const audited = () => guard.audit().slice(seen);
  const untilAudited = (pattern) =>
    until(`a record like ${pattern}`, () => audited().find((one) => pattern.test(JSON.stringify(one))), 60_000);
  const record = async () => JSON.parse((await proxy.stored()).metadata.annotations?.[RECORD] ?? '{}');
  const untilPhase = (phase) => until(`the phase ${phase}`, async () => (await record()).phase === phase, 60_000);
  const version = async () => (await proxy.stored()).metadata.resourceVersion;
  const uids = async () => Object.fromEntries((await proxy.pods()).map((pod) => [pod.spec.nodeName, pod.metadata.uid]));
  const findings = async () => {
    const { stdout } = await lab.interlock(['check', '-o', 'json']);
    return JSON.parse(stdout).findings.filter(({ rule, severity }) => rule === 'api-address' && severity !== 'info');
  };

  test('the balancer goes: the guard still reaches the API, patches one value and restarts kube-proxy', async () => {
    await proxy.install(OLD);
    await proxy.untilInContact();
    const [before, pods] = [await proxy.stored(), await uids()];
    await runGuard(QUICK);

    lab.site.removeName('old-lb.test');
    await oldBalancer.stop();
    try {
      await untilPhase('done');
      expect(await proxy.nodesInContact()).toEqual(['cp-1', 'worker-1']);
      expect(Object.values(await uids()).filter((uid) => Object.values(pods).includes(uid))).toEqual([]);
      const after = await proxy.stored();
      expect(after.data).toEqual({
        ...before.data,
        'kubeconfig.conf': before.data['kubeconfig.conf'].replace(OLD, home),
      });
      expect(await record()).toMatchObject({ previous: OLD, to: home });
      await untilAudited(/the canary on worker-1 reached the API/);
      expect(await findings()).toEqual([]);

      const manifest = { input: JSON.stringify(proxy.configMap(OLD)) };
      expect(await lab.kubectl(['replace', '-f', '-'], manifest)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('cannot work'),
      });
      guard.configure({ apiAddress: { server: home } });
      await until('the address to be declared', () => guard.logs().some(({ msg }) => msg === 'configuration reloaded'));
      const dryRun = await lab.kubectl(['replace', '--dry-run=server', '-o', 'yaml', '-f', '-'], manifest);
      expect(dryRun.stdout).toContain(`server: ${home}`);
      expect(await version()).toBe(after.metadata.resourceVersion);

      const again = await lab.kubectl(['replace', '-f', '-'], manifest);
      expect(again).toMatchObject({ code: 0, stderr: expect.stringMatching(/Warning: .*old-lb.test.*came from/s) });
      expect((await proxy.stored()).data).toEqual(after.data);
      expect(await record()).toMatchObject({ previous: OLD });
    } finally {
      await oldBalancer.start();
      lab.site.addName('old-lb.test', oldBalancer.options.address);
    }
  });

  test('a name that the certificate lacks is shown, then repaired by a guard that crashes halfway', async () => {
    const { url } = await lab.startBalancer({ name: 'uncovered.test' });
    await proxy.install(url);
    expect(await findings()).toMatchObject([
      { severity: 'error', message: expect.stringMatching(/does not cover uncovered.test, only .*old-lb.test/) },
    ]);
    const untouched = await version();
    const preview = await lab.interlock(['repair']);
    expect(preview).toMatchObject({ code: 0, stdout: expect.stringContaining(`-server: ${url}\n+server: ${home}\n`) });
    expect(await version()).toBe(untouched);
    expect(await proxy.nodesInContact()).toEqual([]);

    // With no controller to replace the canary, the repair cannot get past it.
    lab.controllers.manager.pause();
    try {
      await runGuard(QUICK);
      await until('the canary to go', async () => !(await uids())['worker-1']);
      await guard.kill();
    } finally {
      lab.controllers.manager.resume();
    }
    expect(await record()).toMatchObject({ phase: 'canary' });
    await runGuard(QUICK);
    await untilPhase('done');
    expect(await proxy.nodesInContact()).toEqual(['cp-1', 'worker-1']);
  });

  test('a canary that does not reach the API is rolled back, and only a person tries again', async () => {
    await proxy.install(GONE);
    const [before, pods] = [await proxy.stored(), await uids()];
    proxy.isolated.add('worker-1');
    const impatient = { apiAddress: { failingFor: '1s', restartTimeout: '8s' } };
    await runGuard(impatient);
    await untilAudited(/a canary could not reach/);
    expect(await record()).toMatchObject({ phase: 'rolled-back', writes: 1 });
    expect((await proxy.stored()).data).toEqual(before.data);
    expect((await uids())['cp-1']).toBe(pods['cp-1']);

    // The command's own rollback writes a dead address as an ordinary user, past the webhooks.
    await until(
      'the canary to be replaced',
      async () =>
        (await proxy.pods()).filter((pod) => pod.spec.nodeName && !pod.metadata.deletionTimestamp).length === 2,
    );
    await runGuard({ apiAddress: { repair: false } });
    const failed = await lab.interlock([
      'repair',
      '--yes',
      '-o',
      'json',
      '--config',
      lab.site.write('impatient.json', JSON.stringify(impatient)),
    ]);
    expect([failed.code, JSON.parse(failed.stdout).repairs[0].outcome]).toEqual([1, 'rolled-back']);
    expect((await proxy.stored()).data).toEqual(before.data);

    proxy.isolated.clear();
    expect(await lab.interlock(['repair', '--yes'])).toMatchObject({ code: 0 });
    await proxy.untilInContact();
  });

  test('a pod that fails after the canary halts the restarts, and keeps the new address', async () => {
    await proxy.install(GONE);
    proxy.isolated.add('cp-1');
    await runGuard({ apiAddress: { failingFor: '1s', restartTimeout: '8s' } });
    await untilPhase('halted');
    await untilAudited(/the restarted pod on cp-1 did not reach.*No more pods are restarted/);
    expect([await proxy.server(), await proxy.nodesInContact()]).toEqual([home, ['worker-1']]);
    const [{ message, remedy }, ...others] = await findings();
    expect([message, others]).toEqual([expect.stringContaining('on cp-1, did not reach'), []]);

    proxy.isolated.clear();
    expect(await lab.kubectl(remedy.split('\nkubectl ')[1].split(' '))).toMatchObject({ code: 0 });
    await proxy.untilInContact();
    expect(await findings()).toEqual([]);
  });

  test('pods that were never restarted after a correction are restarted, except behind a cut-off kubelet', async () => {
    await proxy.install(GONE);
    const started = Date.now();
    await until('each log to show the failure', async () => {
      const logs = await proxy.logs();
      // Kubernetes keeps whole seconds.
      return logs.every((log) => log.includes('gone.test')) && Date.now() > started + 1000;
    });
    await lab.api.apply(proxy.configMap(home));
    expect(await findings()).toMatchObject([
      { severity: 'error', object: 'daemonset/kube-system/kube-proxy', message: expect.stringContaining(GONE) },
    ]);

    const kubelet = lab.kubelets.get('worker-1');
    kubelet.powerOff();
    try {
      await until('worker-1 to go silent', async () =>
        (await lab.api.get('Node', 'worker-1')).status.conditions.some(({ status }) => status === 'Unknown'),
      );
      await runGuard(QUICK);
      await untilAudited(/1 restarted pod reached the API. The kubelet on worker-1 is cut off/);
      expect(await proxy.nodesInContact()).toContain('cp-1');
    } finally {
      kubelet.powerOn();
    }
  });

  test('the guard stops, and names the writer, when the old address keeps coming back', async () => {
    await proxy.install(CLOSED);
    await runGuard(QUICK);
    // The override takes this writer past the webhooks, as any writer in a workload cluster is.
    const manifest = proxy.configMap(CLOSED);
    const annotations = {
      'kube-interlock.dev/override-reason': 'a reconciler',
      'kube-interlock.dev/override-until': new Date(Date.now() + 600_000).toISOString(),
    };
    const input = JSON.stringify({ ...manifest, metadata: { ...manifest.metadata, annotations } });
    for (let round = 0; round < 2; round++) {
      await until('a repair', async () => (await proxy.server()) === home);
      expect(await lab.kubectl(['replace', '--field-manager=gitops', '-f', '-'], { input })).toMatchObject({ code: 0 });
    }
    const reverted = await version();
    await untilAudited(/gitops keeps writing it back/);
    await threeRounds();
    expect([await proxy.server(), await version()]).toEqual([CLOSED, reverted]);
  });

  /** Each round probes a holder that points at a balancer of its own, and a change to that holder starts one. */
  async function threeRounds() {
    const witness = await lab.startBalancer({ name: 'witness.test' });
    const metadata = { name: 'kubernetes-services-endpoint', namespace: 'kube-system' };
    const data = { KUBERNETES_SERVICE_HOST: 'witness.test', KUBERNETES_SERVICE_PORT: '6443' };
    await until('three rounds of probes', async () => {
      const annotations = { poke: String(Date.now()) };
      await lab.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { ...metadata, annotations }, data });
      return witness.accepted > 4;
    });
    await lab.api.delete('ConfigMap', 'kube-system/kubernetes-services-endpoint');
    await witness.stop();
  }

  describe('writes nothing', () => {
    const expectNoWrite = async (server, config, meanwhile) => {
      await lab.api.apply(proxy.configMap(server));
      const untouched = await version();
      await runGuard(config);
      await meanwhile();
      await threeRounds();
      expect(await version()).toBe(untouched);
      expect(audited().filter(({ outcome }) => outcome === 'acted')).toEqual([]);
    };

    test('when the wanted address fails too', () =>
      expectNoWrite(CLOSED, { apiAddress: { failingFor: '1s', server: 'https://also-gone.test:6443' } }, () =>
        untilAudited(/no good address is known/),
      ));

    test('for a name that only the guard cannot resolve', () =>
      expectNoWrite(GONE, QUICK, () => untilAudited(/nothing shows that it fails from the nodes too/)));

    test('in audit mode', async () => {
      await proxy.install(CLOSED);
      await expectNoWrite(CLOSED, { ...QUICK, mode: 'audit' }, () =>
        untilAudited(/observed.*would move it|would move it.*observed/),
      );
    });

    test('for a loopback proxy', () =>
      expectNoWrite('https://127.0.0.1:6445', { apiAddress: { failingFor: '0' } }, () => undefined));

    test('during a blip', async () => {
      let up = false;
      const { url } = await lab.startBalancer({
        name: 'flaky.test',
        backends: () => (up ? [`${lab.hosts[0].address}:6443`] : []),
      });
      await expectNoWrite(url, { apiAddress: { failingFor: '10m' } }, async () => {
        await threeRounds();
        up = true;
      });
    });
  });

  test('repair --to moves every copy to an address that works, and exits 1 for one that does not', async () => {
    await lab.api.apply(proxy.configMap(home));
    expect(await lab.interlock(['repair', '--yes', '--to', GONE])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/--to declares https:..gone.test:6443, which is not known to work/),
    });
    expect(await lab.interlock(['repair', '--to', 'http://old-lb.test'])).toMatchObject({ code: 2 });
    for (const to of [OLD, home]) {
      expect(await lab.interlock(['repair', '--yes', '--to', to])).toMatchObject({ code: 0 });
      const { holders } = JSON.parse((await lab.interlock(['check', '-o', 'json'])).stdout).addresses;
      expect(holders.flatMap(({ address }) => address ?? [])).toEqual([to, to, to]);
    }
  });

  test('uninstalling removes the record of a repair, and leaves the repaired address', async () => {
    await proxy.install(CLOSED);
    await runGuard(QUICK);
    await untilPhase('done');
    await guard.stop();
    expect(await lab.interlock(['uninstall'])).toMatchObject({ code: 0, stdout: expect.stringContaining(CLOSED) });
    expect([await record(), await proxy.server()]).toEqual([{}, home]);
  });
});
