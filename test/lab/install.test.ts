import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import tls from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { stringify } from 'yaml';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { Authority, installClusterApi, outputOf, referenceTo, run, startLab, until } from '../../lab/index.ts';
import {
  commandsIn,
  deployGuard,
  NAME,
  postReview,
  registrations,
  reviewLoad,
  reviewOnce,
  untilNothingHeld,
  untilReviewed,
  untilRolledOut,
  untilSentMore,
  withdrawOne,
} from '../support/install.ts';
import { holdOn, withOwnHook } from '../support/pod-lab.ts';
import { expectSchema } from '../support/schemas.ts';

const CALLER = 'system:serviceaccount:kube-system:api-server';

let lab, backend, guard, callerCa;

/** The API server presents both a client certificate and a token to every webhook. */
async function admissionFlags(site) {
  callerCa = await Authority.create('webhook-callers');
  const { certFile, keyFile } = site.writeKeyPair('caller', await callerCa.issue({ commonName: 'kube-apiserver' }));
  const user = { 'client-certificate': certFile, 'client-key': keyFile, tokenFile: site.write('caller.token', 'none') };
  const kubeConfigFile = site.write(
    'callers.yaml',
    stringify({ apiVersion: 'v1', kind: 'Config', users: [{ name: '*', user }] }),
  );
  const apiVersion = 'apiserver.config.k8s.io/v1';
  const plugins = ['ValidatingAdmissionWebhook', 'MutatingAdmissionWebhook'].map((name) => ({
    name,
    configuration: { apiVersion, kind: 'WebhookAdmissionConfiguration', kubeConfigFile },
  }));
  const admission = stringify({ apiVersion, kind: 'AdmissionConfiguration', plugins });
  return { 'admission-control-config-file': site.write('admission.yaml', admission) };
}

beforeAll(async () => {
  lab = await startLab({ apiServerFlags: admissionFlags });
  await lab.api.apply({
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { namespace: 'kube-system', name: 'api-server' },
  });
  lab.site.write('caller.token', await lab.api.token('kube-system/api-server', { audiences: [NAME] }));
  backend = await lab.deployAggregatedApi({ podSpec: withOwnHook('backend') });
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics())));

const clientConfig = async () => (await registrations(lab))[0].webhooks[0].clientConfig;
const logged = (message) => guard.logs().filter(({ msg }) => msg === message);
const untilLogged = (message, times = 1) => until(`the log to say "${message}"`, () => logged(message).length >= times);

async function aboutGuard() {
  const { findings } = JSON.parse((await lab.interlock(['check', '-o', 'json'])).stdout);
  return findings.filter(({ rule }) => rule === 'guard').map(({ severity, message }) => `${severity}: ${message}`);
}

async function reconfigure(config) {
  const before = logged('configuration reloaded').length;
  guard.configure(config);
  await untilLogged('configuration reloaded', before + guard.replicas.length);
}

/** An eviction's review, posted straight to the guard by someone who knows its path. Resolves with the HTTP status. */
async function postEviction({ metadata: { namespace, name } }, options) {
  const request = {
    ...{ namespace, name, operation: 'CREATE', subResource: 'eviction' },
    kind: { group: 'policy', version: 'v1', kind: 'Eviction' },
    resource: { group: '', version: 'v1', resource: 'pods' },
    object: { metadata: { namespace, name } },
  };
  return (await postReview(await clientConfig(), request, options)).status;
}

describe("with an administrator's kubeconfig and an address", () => {
  afterAll(() => guard?.remove());

  test('serve needs nothing else, and keeps its path to itself', async () => {
    expect(await aboutGuard()).toEqual([expect.stringMatching(/^info: the guard is not installed/)]);
    guard = await lab.startGuard({ admin: true });
    await until('the self-test', () => guard.metric('kube_interlock_self_test_success'));
    for (const { webhooks } of await registrations(lab)) {
      expect(webhooks.length).toBeGreaterThan(1);
      for (const webhook of webhooks) expect(webhook).toMatchObject({ failurePolicy: 'Ignore', timeoutSeconds: 5 });
    }
    const [pod] = await backend.pods();
    // The administrator whose kubeconfig it borrows is still reviewed.
    await lab.api.evict(referenceTo(pod), { dryRun: true });
    expect(await guard.metric('kube_interlock_reviews_total', { phase: 'validate' })).toBeGreaterThan(0);
    expect(await postEviction(pod, { path: '/validate' })).toBe(404);
    expect(await aboutGuard()).toEqual([]);
    expect(guard.replicas[0].output()).not.toContain(new URL((await clientConfig()).url).pathname.split('/')[1]);
  });

  test('a restart rewrites nothing, and a protected Service is followed', async () => {
    const before = await registrations(lab);
    await guard.restart();
    expect(await registrations(lab)).toEqual(before);
    const annotations = { 'kube-interlock.dev/protect': 'true' };
    const spec = { selector: { app: 'late' }, ports: [{ port: 80 }] };
    await lab.api.apply({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { namespace: 'kube-public', name: 'late', annotations },
      spec,
    });
    const webhooks = async () => (await registrations(lab)).map((found) => found.webhooks);
    await until('the new Service', async () => JSON.stringify((await webhooks())[1]).includes('late'));
    await lab.api.delete('Service', 'kube-public/late');
    await until('the old registration', async () =>
      isDeepStrictEqual(
        await webhooks(),
        before.map((found) => found.webhooks),
      ),
    );
  });

  test('deleting the Secret changes the path and the CA', async () => {
    const before = await clientConfig();
    await lab.api.delete('Secret', `${NAME}/${NAME}-identity`);
    const after = await until('a new path', () => clientConfig().then((now) => now.url !== before.url && now));
    expect(atob(after.caBundle)).not.toContain(atob(before.caBundle));
    await untilReviewed(lab);
  });

  test('a replica with another address converges with it, and is replaced when it dies', async () => {
    const other = await lab.startGuard({ admin: true });
    const registered = await until(
      'its address',
      async () => (await clientConfig()).url.startsWith(other.url) && registrations(lab),
    );
    await until(
      'both to agree',
      async () => (await guard.metric('kube_interlock_registered')) && other.metric('kube_interlock_self_test_success'),
    );
    expect(await registrations(lab)).toEqual(registered);
    await other.kill();
    await untilReviewed(lab);
    expect((await clientConfig()).url).toContain(guard.url);
  });

  test('uninstall stops a live guard and puts its pod back; serve by hand installs again', async () => {
    await withdrawOne(lab, backend);
    const result = expectSchema('uninstall', JSON.parse(outputOf(await lab.interlock(['uninstall', '-o', 'json']))));
    expect(result.done).toEqual(expect.arrayContaining(['stopped 1 replica', expect.stringContaining('put back')]));
    await untilNothingHeld(lab, backend);
    expect(guard.replicas[0].running).toBe(true);
    expect(await registrations(lab)).toEqual([undefined, undefined]);
    await guard.restart();
    await reviewOnce(lab.api);
  });
});

describe('under the shipped ServiceAccount', () => {
  let ca, certDir;
  const supply = async () => {
    const { cert, key } = await ca.issue({ commonName: NAME, names: [new URL(guard.url).hostname] });
    for (const [name, text] of Object.entries({ 'ca.crt': ca.cert, 'tls.crt': cert, 'tls.key': key })) {
      certDir = lab.site.write(`supplied/${name}`, text).replace(/\/[^/]+$/, '');
    }
  };

  beforeAll(async () => {
    guard = await lab.startGuard();
  });
  afterEach(() => lab.controllers.endpoints.resume());
  afterAll(() => guard?.remove());

  test('a bad edit of the configuration keeps the old one, and says so', async () => {
    await reconfigure({ mode: 'warn' });
    guard.configure({ mode: 'enforce', pod: {} });
    await untilLogged('configuration refused; keeping the previous one');
    expect(await guard.metric('kube_interlock_config_valid')).toBe(0);
    const [pod] = await backend.pods();
    expect((await lab.api.evict(referenceTo(pod), { dryRun: true })).warnings.join()).toContain('endpoint-withdrawal');
    await reconfigure({});
    expect(await guard.metric('kube_interlock_config_valid')).toBe(1);
  });

  test('with a client certificate required, only the API server is heard', async () => {
    const caFile = lab.site.write('callers-ca.crt', callerCa.cert);
    await reconfigure({ callers: { clientCertificate: { caFile, names: ['kube-apiserver'] } } });
    await untilReviewed(lab);
    const pods = await backend.untilSettled();
    const strangers = [
      {},
      await callerCa.issue({ commonName: 'someone' }),
      await lab.site.ca.issue({ commonName: 'kube-apiserver' }),
    ];
    for (const stranger of strangers) expect(await postEviction(pods[0], stranger)).toBe(401);
    expect(await backend.pods()).toEqual(pods);
  });

  test('with a token required, only the API server is heard', async () => {
    await reconfigure({ callers: { token: { audience: NAME, subjects: [CALLER] } } });
    await untilReviewed(lab);
    const pods = await backend.untilSettled();
    const genuine = readFileSync(lab.site.path('caller.token'), 'utf8');
    const tokens = [
      undefined,
      await lab.api.token('kube-system/api-server'),
      await lab.api.token('default/default', { audiences: [NAME] }),
      `${genuine.slice(0, -20)}${'A'.repeat(20)}`,
    ];
    for (const token of tokens) expect(await postEviction(pods[0], { token })).toBe(401);
    expect(await backend.pods()).toEqual(pods);

    // The same review does act once its caller is accepted.
    expect(await postEviction(pods[0], { token: genuine })).toBe(200);
    expect(holdOn(await lab.api.get('Pod', referenceTo(pods[0])))).toBeDefined();
  });

  test('the self-test and check show a guard that is bypassed', async () => {
    await reconfigure({
      mode: 'audit',
      selfTest: { interval: '1s' },
      callers: { token: { audience: NAME, subjects: ['nobody'] } },
    });
    await untilLogged('self-test failed');
    expect(await guard.metric('kube_interlock_self_test_success')).toBe(0);
    await untilNothingHeld(lab, backend);
    await until('check to say so', async () => /^error: .*self-test/.test((await aboutGuard()).join()));
    await reconfigure({});
    await until('the self-test', () => guard.metric('kube_interlock_self_test_success'));
  });

  test('a supplied certificate is replaced, CA and all, with no failed review', async () => {
    ca = await Authority.create('first');
    await supply();
    guard.replicas[0].options.command.push(`--cert-dir=${certDir}`);
    await guard.restart();
    await untilReviewed(lab);
    const load = reviewLoad(lab);
    const loaded = logged('serving certificate loaded').length;
    ca = await Authority.create('second');
    await supply();
    await untilLogged('serving certificate loaded', loaded + 1);
    await untilSentMore(load);
    expect((await load.stop()).failures).toEqual([]);
    expect(await postEviction((await backend.pods())[0], { ca: ca.cert, path: '/validate' })).toBe(404);
  });

  test('uninstall releases what a dead guard held; a restart does not register, and the manifests do', async () => {
    await withdrawOne(lab, backend);
    await guard.kill();
    await until('check to say so', async () => /no guard is running to release it/.test((await aboutGuard()).join()));
    expect(outputOf(await lab.interlock(['uninstall', '--kubeconfig', guard.kubeconfig]))).toContain('taken for dead');
    await untilNothingHeld(lab, backend);

    guard.replicas[0].start();
    await untilLogged('uninstalled: doing nothing until the guard is installed again');
    expect(await registrations(lab)).toEqual([undefined, undefined]);
    outputOf(await lab.kubectl(['apply', '-f', 'manifests/webhooks.yaml']));
    await guard.untilReady();
    await reviewOnce(lab.api);
  });

  test('an uninstalled replica that is slow to exit takes no part in the next install', async () => {
    const ca = Buffer.from((await clientConfig()).caBundle, 'base64');
    outputOf(await lab.interlock(['uninstall']));
    // A connection that has carried no request, such as an API server's spare one, delays the exit by seconds.
    const { hostname: host, port } = new URL(guard.url);
    const spare = tls.connect({ host, port, ca }).on('error', () => {});
    await once(spare, 'secureConnect');
    const shutdowns = logged('shutting down').length;
    const stopped = guard.stop();
    await untilLogged('shutting down', shutdowns + 1);

    outputOf(await lab.kubectl(['apply', '-f', 'manifests/webhooks.yaml']));
    await stopped;
    expect((await registrations(lab)).map(({ webhooks }) => webhooks)).toEqual([undefined, undefined]);
    await guard.restart();
  });

  test('the break-glass commands of the manual release pods and Machines with the guard dead', async () => {
    await withdrawOne(lab, backend);
    await guard.kill();
    const capi = await installClusterApi(lab, { controllers: false });
    const hook = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/kube-interlock';
    await capi.api.patch(capi.kinds.machine, 'default/cp-1', { metadata: { annotations: { [hook]: '' } } });

    const script = commandsIn('docs/guides/break-glass.md', 'With kubectl alone').join('\n');
    // As pasted, without -e: putting a pod back makes its ReplicaSet delete another, which the loop then misses.
    outputOf(await run('sh', ['-c', script], { env: { KUBECONFIG: lab.kubeconfig } }));
    expect(await registrations(lab)).toEqual([undefined, undefined]);
    expect((await capi.machine('cp-1')).metadata.annotations ?? {}).not.toHaveProperty([hook]);
    await untilNothingHeld(lab, backend);
  });
});

test('a rolling upgrade of the shipped Deployment fails no review', async () => {
  await deployGuard(lab);
  const before = await untilRolledOut(lab);
  const load = reviewLoad(lab);
  outputOf(await lab.kubectl(['-n', NAME, 'rollout', 'restart', `deployment/${NAME}`]));
  const after = await untilRolledOut(lab);
  await untilSentMore(load);
  expect((await load.stop()).failures).toEqual([]);
  expect(new Set([...before, ...after].map(referenceTo)).size).toBe(4);
});
