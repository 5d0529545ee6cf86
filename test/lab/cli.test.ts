import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { base64, Daemon, INTERLOCK, outputOf, referenceTo, REPOSITORY, startLab, until } from '../../lab/index.ts';
import { addOpenShiftObject } from '../support/openshift.ts';

let lab;
let backend;
let withEtcd;
let dumps = 0;

const configMap = (namespace, name, data) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name },
  data,
});
const kubeProxyAt = (server) =>
  configMap('kube-system', 'kube-proxy', { 'kubeconfig.conf': lab.site.kubeconfigText({ token: 'hunter2' }, server) });
const problemsIn = ({ findings }) => findings.filter(({ severity }) => severity !== 'info');

async function json(...args) {
  const { code, stdout, stderr } = await lab.interlock([...args, '-o', 'json']);
  if (code === 2) throw new Error(stderr);
  return { code, ...JSON.parse(stdout) };
}

async function dump(...args) {
  const folder = lab.site.path(`dump-${dumps++}`);
  outputOf(await lab.interlock(['dump', folder, ...args]));
  return folder;
}

/** A probe that times out on a loaded machine is reported as just that, so a question may need asking again. */
const eventually = (expectations) => vi.waitFor(expectations, { timeout: 45_000, interval: 200 });

/** Among the errors, one of `rules` must name `word`: live, and from a dump. */
async function expectRootCause(rules, word) {
  for (const source of [async () => withEtcd, async () => ['--from', await dump(...withEtcd)]]) {
    await eventually(async () => {
      const { code, findings } = await json('check', ...(await source()));
      const errors = findings.filter(
        ({ severity, rule, remedy }) => severity === 'error' && rules.includes(rule) && remedy,
      );
      expect(errors.map(({ object, message }) => `${object} ${message}`).join(), JSON.stringify(findings)).toContain(
        word,
      );
      expect(code).toBe(1);
    });
  }
}

beforeAll(async () => {
  lab = await startLab({ hosts: 3 });
  withEtcd = ['--config', lab.site.write('cli.yaml', JSON.stringify({ etcd: lab.etcdClient }))];
  await lab.api.apply(kubeProxyAt(lab.site.server));
  const env = [{ name: 'PASSWORD', value: 'hunter2' }];
  backend = await lab.deployAggregatedApi();
  await lab.api.apply(
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace: 'kube-system', name: 'key' },
      stringData: { key: 'hunter2' },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { namespace: backend.namespace, name: 'idle' },
      spec: {
        selector: { matchLabels: { app: 'idle' } },
        template: {
          metadata: { labels: { app: 'idle' } },
          spec: { containers: [{ name: 'idle', image: 'idle', env }] },
        },
      },
    },
  );
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));

describe('on a healthy cluster', () => {
  test('check is silent, and a dump gives the same answers and holds no secret', async () => {
    const folder = await eventually(async () => {
      const live = await json('check', ...withEtcd);
      expect(problemsIn(live)).toEqual([]);
      expect(live).toMatchObject({ code: 0, etcd: { source: 'etcd', healthy: 3, spare: 1 } });
      const saved = await dump(...withEtcd);
      const { findings, addresses, etcd } = live;
      expect(await json('check', '--from', saved)).toMatchObject({ findings, addresses, etcd });
      return saved;
    });
    expect((await json('can-remove', 'node/cp-2', '--from', folder)).verdict).toBe('allow');

    const text = readdirSync(folder)
      .map((file) => readFileSync(join(folder, file), 'utf8'))
      .join();
    expect(text).toContain('"name":"kube-proxy"');
    for (const secret of ['hunter2', base64('hunter2'), 'PRIVATE KEY', '"Secret"']) expect(text).not.toContain(secret);
  });

  test('the shipped read-only role is enough for check, can-remove and dump', async () => {
    await lab.api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-interlock' } });
    const credentials = await lab.site.ca.issue({ commonName: 'reader', organizations: ['kube-interlock:readers'] });
    const asReader = ['--kubeconfig', lab.site.write('reader.kubeconfig', lab.site.kubeconfigText(credentials))];
    expect(await lab.interlock(['check', ...asReader])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^interlock: permission denied.*\n$/),
    });

    outputOf(await lab.kubectl(['apply', '-f', join(REPOSITORY, 'manifests/optional/read-only.yaml')]));
    const [pod] = await backend.pods();
    await eventually(async () => {
      const { findings } = await json('check', ...withEtcd);
      expect((await json('check', ...asReader, ...withEtcd)).findings).toEqual(findings);
      expect((await json('check', '--from', await dump(...asReader, ...withEtcd))).findings).toEqual(findings);
    });
    for (const target of ['node/cp-2', `pod/${referenceTo(pod)}`]) {
      expect(await json('can-remove', target, '--wait=45s', ...asReader)).toMatchObject({ code: 0, verdict: 'allow' });
    }
  });

  test('what kubectl and etcdctl really print can be checked', async () => {
    const folder = lab.site.path('by-hand');
    const partial = await eventually(async () => {
      outputOf(await lab.kubectl(['cluster-info', 'dump', '--output-directory', folder]));
      const report = await json('check', '--from', folder);
      expect(report).toMatchObject({ code: 0, etcd: { source: 'pods', healthy: 3 } });
      return report;
    });
    expect(partial.findings).toContainEqual(
      expect.objectContaining({ rule: 'evidence', message: expect.stringContaining('endpointslices') }),
    );

    const kinds = 'pods,services,endpoints,endpointslices,configmaps,secrets,apiservices,deployments,replicasets';
    await eventually(async () => {
      writeFileSync(join(folder, 'all.yaml'), outputOf(await lab.kubectl(['get', kinds, '-A', '-o', 'yaml'])));
      for (const command of ['member list', 'endpoint status', 'endpoint health', 'endpoint hashkv', 'alarm list']) {
        const printed = await lab.controlPlane.etcdctl([...command.split(' '), '-w', 'json'], lab.hosts);
        writeFileSync(join(folder, `${command}.json`), outputOf(printed));
      }
      const whole = await json('check', '--from', folder);
      expect(whole.etcd).toMatchObject({ source: 'etcd', healthy: 3 });
      expect(whole.hosts.map(({ member }) => member.id).sort()).toEqual(
        (await lab.controlPlane.members()).map(({ id }) => id).sort(),
      );
      expect(problemsIn(whole)).toEqual([]);
    });
  });

  test('an unprotected pod may go, and a mistyped one gets the nearest name', async () => {
    const pod = await until(
      'the idle pod',
      async () => (await lab.api.list('Pod', { namespace: backend.namespace, labelSelector: 'app=idle' }))[0],
    );
    const target = `pod/${referenceTo(pod)}`;
    expect(await json('can-remove', target)).toMatchObject({
      code: 0,
      findings: [{ message: expect.stringContaining('no protected Service') }],
    });
    await expect(json('can-remove', `${target}x`)).rejects.toThrow(`Did you mean ${target}?`);
  });
});

test('can-remove --wait shows its progress, and returns once the removal is safe', async () => {
  const single = await lab.deployAggregatedApi({ name: 'single', replicas: 1 });
  const [pod] = await single.pods();
  const args = ['can-remove', `pod/${referenceTo(pod)}`, '--kubeconfig', lab.kubeconfig];
  expect(await lab.interlock([...args, '--wait=1s'])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('gave up after 1s'),
  });

  const waiting = new Daemon({
    command: [process.execPath, INTERLOCK, ...args, '--wait'],
    logFile: lab.site.path('wait.log'),
  });
  waiting.start();
  onTestFinished(() => waiting.kill());
  await until('its progress', () => waiting.output().includes('last-backend'));
  await lab.api.patch('Deployment', single.reference, { spec: { replicas: 2 } });
  expect(await waiting.exited).toBe(0);
});

test("can-remove goes by the installed guard's settings, unless --config is given", async () => {
  const backend = await lab.deployService({ name: 'chosen', replicas: 1 });
  const [pod] = await backend.pods();
  await lab.api.patch('Service', backend.reference, {
    metadata: { annotations: { 'kube-interlock.dev/protect': null }, labels: { chosen: 'yes' } },
  });
  const settings = {
    pods: { protect: { selector: { matchLabels: { chosen: 'yes' } } } },
    etcd: { certFile: '/absent', keyFile: '/absent' },
  };
  await lab.api.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-interlock' } },
    configMap('kube-interlock', 'kube-interlock-config', { 'config.yaml': JSON.stringify(settings) }),
  );
  onTestFinished(() => lab.api.delete('ConfigMap', 'kube-interlock/kube-interlock-config'));
  const ask = async (...flags) => (await lab.interlock(['can-remove', `pod/${referenceTo(pod)}`, ...flags])).code;
  expect([await ask(), await ask('--config', lab.site.write('empty.yaml', '{}'))]).toEqual([3, 0]);
  expect((await lab.interlock(['check'])).stdout).not.toContain('/absent');
});

// The last two leave the control plane broken.
describe('check names the root cause', () => {
  test('of an endpoint that outlived its pod', async () => {
    const [pod] = await backend.pods();
    lab.controllers.endpoints.pause();
    onTestFinished(() => lab.controllers.endpoints.resume());
    await lab.api.delete('Pod', referenceTo(pod));
    await until('the pod to go', async () => !(await lab.api.get('Pod', referenceTo(pod))));
    await expectRootCause(['endpoint-withdrawal'], pod.metadata.name);
  });

  test('of a kube-proxy that kept a dead address', async () => {
    await lab.api.apply(kubeProxyAt('https://old-lb.lab.test:6443'));
    onTestFinished(() => lab.api.apply(kubeProxyAt(lab.site.server)));
    await expectRootCause(['api-address'], 'old-lb.lab.test');
  });

  test("of OpenShift's APIServices never being registered", async () => {
    const unavailable = {
      type: 'Available',
      status: 'False',
      reason: 'APIServices_PreconditionNotReady',
      message: 'APIServicesAvailable: PreconditionNotReady',
    };
    await addOpenShiftObject(lab, 'ClusterVersion', 'version');
    await addOpenShiftObject(lab, 'ClusterOperator', 'openshift-apiserver', { status: { conditions: [unavailable] } });
    await expectRootCause(['protected-object', 'apiservice-availability'], 'kube-system/bootstrap');
  });

  test('of a member that holds different data', async () => {
    await lab.controlPlane.moveLeader(lab.host('cp-1'));
    await lab.controlPlane.diverge(lab.host('cp-3'));
    await expectRootCause(['etcd-divergence'], 'cp-3');
  });

  test('of an API server in rotation without its member', async () => {
    const host = lab.host('cp-2');
    // Its peers would drop it when its key's lease ends, within 25 s. With no lease, the outage lasts for the test.
    await until('its key to lose its lease', async () => {
      host.apiServer.pause();
      const { code } = await lab
        .host('cp-1')
        .etcdctl(['put', `/registry/masterleases/${host.address}`, '--ignore-value']);
      if (code !== 0) host.apiServer.resume();
      return code === 0;
    });
    await lab.controlPlane.removeMember(host);
    await host.etcd.stop();
    host.apiServer.resume();
    await expectRootCause(['apiserver-rotation'], 'cp-2');
  });
});
