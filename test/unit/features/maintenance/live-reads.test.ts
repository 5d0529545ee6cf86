// A live cluster is read in part, so these show that the commands read enough. No object here has an address to probe.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { Authority, base64 } from '../../../../lab/pki.ts';
import { pluralOf } from '../../../../lab/resources.ts';
import { selectorFlag } from '../../../../src/cli/flags.ts';
import { contentsOf } from '../../../support/cases.ts';
import { folderOf, inProcess, jsonOf } from '../../../support/cli.ts';

let authority;
beforeAll(async () => {
  authority = await Authority.create('cluster');
});

const PATH = /^\/apis?\/(.*?v\d\w*)\/(?:namespaces\/([^/]+)\/)?(\w+)(?:\/([^/]+))?$/;

/** Serves gets and lists of these objects, and resolves with a kubeconfig. */
async function serve(objects) {
  const tls = await authority.issue({ commonName: 'api', names: ['127.0.0.1'] });
  const server = createServer(tls, (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'https://api');
    const [, apiVersion, namespace, plural, name] = PATH.exec(pathname) ?? [];
    const [field, value] = searchParams.get('fieldSelector')?.split('=') ?? [];
    const items = objects.filter(
      (object) =>
        object.apiVersion === apiVersion &&
        pluralOf(object.kind.toLowerCase()) === plural &&
        (!namespace || object.metadata.namespace === namespace) &&
        (!field || field.split('.').reduce((part, key) => part?.[key], object) === value) &&
        selectorFlag(searchParams.get('labelSelector') ?? '')({ metadata: { labels: {}, ...object.metadata } }),
    );
    const body = name ? items.find(({ metadata }) => metadata.name === name) : { items, metadata: {} };
    response.writeHead(body ? 200 : 404, { 'content-type': 'application/json' }).end(JSON.stringify(body ?? {}));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${server.address().port}`;
  return JSON.stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: url, 'certificate-authority-data': base64(authority.cert) } }],
    users: [{ name: 'u', user: { token: 't' } }],
  });
}

const flagsFor = async (objects) => ['--kubeconfig', join(folderOf({ config: await serve(objects) }), 'config')];

/** A case without its control plane. */
const workersOf = (name) =>
  contentsOf(name).objects.filter(
    ({ kind, metadata }) => !/cp-\d|^kubernetes$/.test(metadata.name) && !/Cluster|ControlPlane/.test(kind),
  );

test.each([
  ['field-drain-dead-webhook', ['worker-1']],
  ['field-no-place', ['worker-1']],
  ['field-operator-budget', ['worker-3']],
])('in %s, can-remove, plan and a dump block the same Nodes', async (name, expected) => {
  const objects = workersOf(name);
  const live = await flagsFor(objects);
  const dump = join(folderOf(), 'dump');
  await inProcess(['dump', dump, ...live]);

  for (const flags of [live, ['--from', dump]]) {
    expect((await jsonOf(['plan', ...flags])).blocked.map(({ node }) => node)).toEqual(expected);
    for (const { metadata } of objects.filter(({ kind }) => kind === 'Node')) {
      const { verdict } = await jsonOf(['can-remove', `node/${metadata.name}`, ...flags]);
      expect(verdict, metadata.name).toBe(expected.includes(metadata.name) ? 'deny' : 'allow');
    }
  }
});

test('a Lease that nobody renews blocks every Node', async () => {
  const lease = {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: 'kube-scheduler', namespace: 'kube-system' },
    spec: { renewTime: new Date(Date.now() - 3_600_000).toISOString() },
  };
  const { waves, blocked } = await jsonOf(['plan', ...(await flagsFor([...workersOf('field-kubelet-ahead'), lease]))]);
  expect(waves).toEqual([]);
  expect(blocked.map(({ findings }) => findings[0].rule)).toEqual(Array(2).fill('controller-availability'));
});

test.each([
  ['field-machine-drain', 'deny', /ledger-0 cannot be evicted/],
  ['field-local-volume', 'allow', /pv-data-archive-0/],
  ['field-drain-dead-webhook', 'deny', /replacement of shop\/cart-0/],
])("a workload cluster's worker Machine in %s", async (name, verdict, says) => {
  const machine = workersOf('field-machine-drain').find(({ metadata }) => metadata.name === 'prod-worker-1');
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'prod-kubeconfig', namespace: 'default', labels: machine.metadata.labels },
    type: 'cluster.x-k8s.io/secret',
    data: { value: base64(await serve(workersOf(name))) },
  };
  const ask = async (objects) => jsonOf(['can-remove', 'machine/default/prod-worker-1', ...(await flagsFor(objects))]);

  const answer = await ask([machine, secret]);
  expect(answer.verdict, JSON.stringify(answer)).toBe(verdict);
  expect(JSON.stringify(answer)).toMatch(says);
  expect(await ask([machine])).toMatchObject({ verdict: 'unknown' });
});
