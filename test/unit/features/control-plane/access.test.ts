import { generateKeyPairSync, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Flights } from '../../../../src/base/flights.ts';
import { within } from '../../../../src/base/waiting.ts';
import { issueClientCertificate } from '../../../../src/etcd/client-certificate.ts';
import { controlPlaneGatherer } from '../../../../src/features/control-plane/gatherer.ts';
import { KubeClient } from '../../../../src/kube/api/client.ts';
import { kubeConfigFrom } from '../../../../src/topology/workload-clients.ts';
import { contextOf, viewOf } from '../../../support/view.ts';

describe("a workload cluster's kubeconfig", () => {
  const source = (user, cluster = {}) =>
    JSON.stringify({
      'current-context': 'a',
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
      clusters: [{ name: 'a', cluster: { server: 'https://api.example.test', ...cluster } }],
      users: [{ name: 'a', user }],
    });

  test('keeps inline credentials, and no plugin, file or proxy', () => {
    const user = { token: 't', exec: { command: 'plugin' }, 'token-file': 'f', 'client-key': 'f', 'auth-provider': {} };
    const cluster = { 'certificate-authority': 'f', 'proxy-url': 'http://p', 'insecure-skip-tls-verify': true };
    const kubeConfig = kubeConfigFrom(source(user, cluster), 's');
    expect(kubeConfig.getCurrentUser()).toEqual({ name: 'workload', token: 't' });
    expect(kubeConfig.getCurrentCluster()).toEqual({
      name: 'workload',
      server: 'https://api.example.test',
      skipTLSVerify: false,
    });
  });

  test('an error names the Secret and quotes nothing from it', () => {
    expect(() => kubeConfigFrom(source({ exec: { command: 'plugin' } }), 's')).toThrow(
      'plugins and files are not used',
    );
    expect(() => kubeConfigFrom('token: [hunter2', 'ns/s')).toThrow(/^Secret ns\/s does not hold(?!.*hunter2)/s);
  });
});

test('an RSA authority in PKCS #1, as Cluster API stores it, signs a client certificate', async () => {
  const x509 = await import('@peculiar/x509');
  const algorithm = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const web = (key, type, use) =>
    crypto.subtle.importKey(type, key.export({ type, format: 'der' }), algorithm, true, [use]);
  const keys = {
    publicKey: await web(publicKey, 'spki', 'verify'),
    privateKey: await web(privateKey, 'pkcs8', 'sign'),
  };
  const ca = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=etcd-ca',
    keys,
    signingAlgorithm: algorithm,
  });
  const pem = privateKey.export({ type: 'pkcs1', format: 'pem' });
  const certificate = new X509Certificate((await issueClientCertificate(ca.toString('pem'), pem, Date.now())).cert);
  expect([certificate.issuer, certificate.verify(publicKey)]).toEqual(['CN=etcd-ca', true]);
});

test('callers share a flight, but none that needs a new one gets an old one', async () => {
  const flights = new Flights();
  let started = 0;
  const work = async () => ++started;
  const results = [flights.join('a', work), flights.join('a', work), flights.next('a', work), flights.next('a', work)];
  expect(await Promise.all(results)).toEqual([1, 1, 2, 2]);
});

test('a survey reads a healthy cluster although more than its share of others hang', async () => {
  const server = createServer((_, response) => response.end('{"metadata":{"resourceVersion":"1"},"items":[]}'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const kubeConfig = new KubeConfig();
  const cluster = { name: 'a', server: `http://127.0.0.1:${server.address().port}`, skipTLSVerify: true };
  kubeConfig.loadFromClusterAndUser(cluster, { name: 'a' });
  const client = new KubeClient(kubeConfig);
  onTestFinished(() => server.close().closeAllConnections());

  const names = [...Array.from({ length: 12 }, (_, index) => `hung-${index}`), 'healthy'];
  const view = viewOf(
    names.map((name) => ({
      apiVersion: 'cluster.x-k8s.io/v1beta2',
      kind: 'Cluster',
      metadata: { namespace: 'default', name },
    })),
  );
  const connect = (_, name) => (name === 'healthy' ? Promise.resolve(client) : new Promise(() => {}));
  const sources = {
    client,
    workloads: { connect },
    workloadReads: () => [],
    config: () => contextOf().settings,
    now: Date.now,
  };
  const stop = new AbortController();
  const survey = within(50_000, stop.signal, (signal) =>
    controlPlaneGatherer(sources).gather(view, { type: 'survey' }, signal),
  );
  await expect.poll(() => view.workloads.get('default/healthy')?.covers('Node'), { timeout: 40_000 }).toBe(true);
  expect(view.workloads.size).toBe(1);
  stop.abort(new Error('no answer'));
  await survey;
  expect(view.workloads.get('default/hung-0').gaps).toMatchObject([{ cause: 'no answer' }]);
});
