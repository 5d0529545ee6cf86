import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { helm, outputOf, REPOSITORY, run, startLab, until } from '../../lab/index.ts';
import { resourcePath } from '../../lab/resources.ts';
import { CHART } from '../../scripts/chart.ts';
import { EVERY_OPTION, objectsOf } from '../support/chart.ts';
import { guardRuntime } from '../support/guard-runtime.ts';

const NAME = 'kube-interlock';
const ACCOUNT = `system:serviceaccount:${NAME}:${NAME}`;
const MANIFESTS = join(REPOSITORY, 'manifests');
const REGISTRATIONS = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'];
const DELETION_COST = 'controller.kubernetes.io/pod-deletion-cost';

let lab;
let backend;
/** The pods that ran `interlock uninstall`. */
const hookPods = [];

beforeAll(async () => {
  lab = await startLab();
  lab.images.set(NAME, (context) => {
    if (context.pod.spec.containers[0].args[0] === 'uninstall') hookPods.push(context.pod);
    return guardRuntime(context);
  });
  await lab.api.apply(objectsOf({ createNamespace: true }).find(({ kind }) => kind === 'Namespace'));
  backend = await lab.deployService({
    serviceAnnotations: { 'kube-interlock.dev/protect': 'true', 'kube-interlock.dev/settle': '60s' },
  });
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) =>
  onTestFailed(async () => {
    const pods = await lab.api.list('Pod', { namespace: NAME });
    const logs = await Promise.all(pods.map(({ metadata }) => lab.kubectl(['logs', '-n', NAME, metadata.name])));
    console.error(lab.diagnostics(), ...logs.map(({ stdout }) => stdout.slice(-3000)));
  }),
);

async function runHelm(...args) {
  const home = lab.site.path('helm');
  const env = { KUBECONFIG: lab.kubeconfig, HELM_CACHE_HOME: home, HELM_CONFIG_HOME: home, HELM_DATA_HOME: home };
  return outputOf(await run(helm(), [...args, '--namespace', NAME], { env }));
}

/** Waits until both replicas are ready and the API server is seen to reach one, and returns their pods. */
async function untilGuarding() {
  const ops = (pod, path) => fetch(`http://${pod.status.podIP}:8080${path}`);
  const pods = await until(
    'both replicas to be ready',
    async () => {
      const pods = await lab.api.list('Pod', { namespace: NAME, labelSelector: 'app.kubernetes.io/component=guard' });
      const answers = await Promise.all(pods.map((pod) => ops(pod, '/readyz')));
      return pods.length === 2 && answers.every(({ ok }) => ok) && pods;
    },
    60_000,
  );
  await until(
    'a self-test to pass',
    async () => {
      const texts = await Promise.all(pods.map(async (pod) => (await ops(pod, '/metrics')).text()));
      return texts.some((text) => text.includes('\nkube_interlock_self_test_success 1'));
    },
    60_000,
  );
  await until('both registrations to cover the protected pods', async () =>
    (await registrations()).every(({ webhooks }) =>
      webhooks.some(({ rules }) => rules[0].resources[0].startsWith('pods')),
    ),
  );
  return pods;
}

const registrations = () => Promise.all(REGISTRATIONS.map((kind) => lab.api.get(kind, NAME)));

/** These change whenever the webhooks do, even if the guard has put them back since. */
const generations = async () => (await registrations()).map(({ metadata }) => metadata.generation);

describe('the chart with every option', () => {
  const objects = objectsOf(EVERY_OPTION);
  const dryRun = (object) => {
    const path = resourcePath(`${object.apiVersion}/${object.kind}`, object.metadata.namespace);
    return lab.api.request('POST', `${path}?dryRun=All`, { body: object });
  };

  it('is accepted by the API server, with no warning', async () => {
    // The lab has neither cert-manager's definitions nor the Prometheus Operator's.
    const builtIn = objects.filter(
      ({ apiVersion }) => !/^(cert-manager\.io|monitoring\.coreos\.com)\//.test(apiVersion),
    );
    const input = builtIn.map((object) => stringify(object)).join('---\n');
    const result = await lab.kubectl(['apply', '--server-side', '--dry-run=server', '-f', '-'], { input });
    expect(result).toMatchObject({ code: 0, stderr: '' });
    expect(result.stdout.trim().split('\n')).toHaveLength(builtIn.length);
  });

  it.each(['Deployment', 'Job'])("keeps the %s's pods within the restricted Pod Security profile", async (kind) => {
    const workload = structuredClone(objects.find((object) => object.kind === kind));
    expect(await dryRun(workload)).toMatchObject({ ok: true, warnings: [] });

    delete workload.spec.template.spec.securityContext;
    expect((await dryRun(workload)).warnings).toEqual([expect.stringContaining('PodSecurity "restricted')]);
  });
});

describe('a Helm release', () => {
  it('starts two replicas on different hosts, which the API server reaches', async () => {
    await runHelm('install', NAME, CHART, '--set=config.selfTest.interval=1s');
    const pods = await untilGuarding();
    expect(new Set(pods.map(({ spec }) => spec.nodeName)).size).toBe(2);
    expect(pods.map(({ spec }) => spec.nodeName)).toContain('cp-1');
  });

  it.each([
    ['yes', `get secret/kube-interlock-identity -n ${NAME}`],
    ['no', `get secret/sh.helm.release.v1.kube-interlock.v1 -n ${NAME}`],
    ['no', `list secrets -n ${NAME}`],
    ['no', 'get secret/kube-interlock-identity -n kube-system'],
    ['yes', `update validatingwebhookconfigurations/${NAME}`],
    ['no', 'update validatingwebhookconfigurations/other'],
    ['no', 'patch mutatingwebhookconfigurations/other'],
    ['no', 'delete mutatingwebhookconfigurations/other'],
    ['no', 'create mutatingwebhookconfigurations'],
    ['yes', 'patch configmap/kube-proxy -n kube-system'],
    ['no', 'patch configmap/coredns -n kube-system'],
    ['no', 'list configmaps -n kube-system'],
    ['no', 'update lease/kube-scheduler -n kube-system'],
    ['yes', 'create pods -n kube-system'],
    ['no', 'create pods -n default'],
    ['yes', 'patch nodes'],
    ['no', 'delete nodes'],
  ])('RBAC says %s to its account: %s', async (answer, request) => {
    const { stdout } = await lab.kubectl(['auth', 'can-i', `--as=${ACCOUNT}`, ...request.split(' ')]);
    expect(stdout.trim()).toBe(answer);
  });

  it('keeps its registration through an upgrade', async () => {
    const before = await generations();
    await runHelm('upgrade', NAME, CHART, '--reset-then-reuse-values', '--set=config.pods.settle=2s');
    expect(await generations()).toEqual(before);
  });

  it('puts a withdrawn pod back and unregisters, through its pre-delete hook', async () => {
    const [{ metadata }] = await backend.pods();
    const pod = `${metadata.namespace}/${metadata.name}`;
    // It loses a label and is replaced. Once it is back, its ReplicaSet has one too many and could delete either.
    outputOf(await lab.kubectl(['annotate', 'pod', '-n', metadata.namespace, metadata.name, `${DELETION_COST}=1`]));
    await lab.untilAdmissionSynced();
    expect((await lab.api.evict(pod)).status).toBe(429);
    await until('the pod to be withdrawn', async () => !(await backend.routed()).includes(metadata.name));

    await runHelm('uninstall', NAME);

    expect(hookPods.map(({ spec }) => spec.serviceAccountName)).toEqual([NAME]);
    expect(await registrations()).toEqual([undefined, undefined]);
    await until('the pod to be routed again', async () => (await backend.routed()).includes(metadata.name));
    await until(
      'the guard to be gone',
      async () => (await lab.api.list('Pod', { namespace: NAME })).length === 0,
      60_000,
    );
    const left = () => lab.kubectl(['get', 'configmaps,secrets,leases', '-n', NAME, '-o', 'name']);
    await until('its state to be gone', async () => outputOf(await left()).trim() === 'configmap/kube-root-ca.crt');
  });
});

describe('the plain manifests', () => {
  it('start the guard where one was uninstalled, and keep its registration when applied again', async () => {
    outputOf(await lab.kubectl(['apply', '-k', MANIFESTS]));
    await untilGuarding();
    const again = outputOf(await lab.kubectl(['apply', '-k', MANIFESTS]));
    expect(again.match(/webhookconfiguration\S+ unchanged/g)).toHaveLength(2);
  });

  it('hold a read-only role that is enough for check, can-remove, dump and audit', async () => {
    outputOf(await lab.kubectl(['apply', '-f', join(MANIFESTS, 'optional', 'read-only.yaml')]));
    const reader = await lab.site.ca.issue({ commonName: 'reader', organizations: ['kube-interlock:readers'] });
    const env = { KUBECONFIG: lab.site.write('reader.kubeconfig', lab.site.kubeconfigText(reader)) };
    for (const args of [['check'], ['can-remove', 'node/worker-1'], ['dump', 'saved'], ['audit']]) {
      const { code, stdout, stderr } = await lab.interlock(args, { env });
      // Asking etcd takes `exec`, which is no right for a reader.
      expect((stdout + stderr).replace(/Asking etcd takes pods\/exec.*/g, '')).not.toMatch(
        /permission denied|forbidden/i,
      );
      expect(code, stdout + stderr).toBe(0);
    }
  });
});
