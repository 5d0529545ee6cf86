// What a command could not read never counts as fine.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { listing, refusing, scriptedApiServer } from '../../support/api-server.ts';
import { folderOf } from '../../support/cli.ts';

const forbidding = (pattern) => (request) => (pattern.test(request.path) ? refusing(403) : undefined);

describe('repair', () => {
  /** A kube-proxy that dials a proxy on its own Node is never probed. */
  const withKubeProxy = (server, otherwise) => (request) => {
    if (request.query.fieldSelector !== 'metadata.name=kube-proxy') return otherwise?.(request);
    const data = { 'kubeconfig.conf': `clusters:\n- name: default\n  cluster:\n    server: ${server}\n` };
    return listing([{ metadata: { namespace: 'kube-system', name: 'kube-proxy' }, data }]);
  };

  test('that read everything has nothing to repair', async () => {
    const { run } = await scriptedApiServer(withKubeProxy('https://127.0.0.1:6443'));
    expect(await run('repair', '--yes')).toMatchObject({ code: 0, stdout: 'Nothing to repair.\n' });
  });

  test('with no rights is an error', async () => {
    const { run } = await scriptedApiServer(forbidding(/./));
    await expect(run('repair', '--yes')).rejects.toThrow(/cannot tell what needs a repair: .*permission denied/);
  });

  test('with some rights exits 1, and names what it lacks', async () => {
    const { run } = await scriptedApiServer(withKubeProxy('https://127.0.0.1:6443', forbidding(/daemonsets/)));
    const { code, stdout, stderr } = await run('repair', '--yes');
    expect([code, stdout]).toEqual([1, expect.stringContaining('Not everything could be checked')]);
    expect(stderr).toContain('daemonsets.apps: permission denied');
  });

  test("exits 1 if it may not read a self-hosted cluster's kubeconfig Secret", async () => {
    const labels = { 'cluster.x-k8s.io/cluster-name': 'own', 'cluster.x-k8s.io/control-plane': '' };
    const machine = { metadata: { namespace: 'a', name: 'm', labels }, status: { nodeRef: { name: 'cp-1' } } };
    const lists = {
      nodes: listing([{ metadata: { name: 'cp-1' } }]),
      machines: listing([{ ...machine, spec: { clusterName: 'own' } }]),
      clusters: listing([{ metadata: { namespace: 'a', name: 'own' } }]),
    };
    const answer = (request) => forbidding(/own-kubeconfig/)(request) ?? lists[request.path.split('/').at(-1)];
    const { run } = await scriptedApiServer(withKubeProxy('https://127.0.0.1:6443', answer));
    const { code, stderr } = await run('repair', '--yes');
    expect([code, stderr]).toEqual([1, expect.stringContaining('the kubeconfig Secret of cluster/a/own')]);
  });

  test('with no CA to probe an address by exits 1', async () => {
    const { run } = await scriptedApiServer(withKubeProxy('https://api.example.test:6443'));
    const { code, stdout } = await run('repair', '-o', 'json');
    expect([code, JSON.parse(stdout).gaps]).toMatchObject([
      1,
      [{ cause: expect.stringContaining('could not be probed') }],
    ]);
  });

  test('does not call a Cluster missing that it may not list', async () => {
    const { run } = await scriptedApiServer(forbidding(/clusters/));
    await expect(run('repair', '--cluster', 'a/b')).rejects.toThrow('could not read clusters.cluster.x-k8s.io');
  });
});

describe('override', () => {
  const registration = { body: { metadata: { annotations: { 'kube-interlock.dev/namespace': 'kube-interlock' } } } };

  test.each([[/webhookconfigurations/], [/poddisruptionbudgets/]])('warns if it may not read %s', async (pattern) => {
    const { run } = await scriptedApiServer(
      (request) =>
        forbidding(pattern)(request) ?? (request.path.endsWith('/kube-interlock') ? registration : undefined),
    );
    const { code, stdout, stderr } = await run('override', 'node/a', '--reason', 'x');
    expect([code, stdout]).toEqual([0, expect.stringContaining('node/a is overridden')]);
    expect(stderr).toContain('budget may refuse its drain');
  });

  test('does not call a kind unknown while a group cannot be read', async () => {
    const groups = [{ name: 'example.test', preferredVersion: { groupVersion: 'example.test/v1' } }];
    const answers = { '/apis': { body: { groups } }, '/apis/example.test/v1': refusing(503) };
    const { run } = await scriptedApiServer(({ path }) => answers[path]);
    await expect(run('override', 'widget/a', '--reason', 'x')).rejects.toThrow(
      'could not read those of example.test/v1',
    );
  });

  test('waits out a busy server', async () => {
    const busy = [refusing(429, { 'retry-after': '0' })];
    const { run, requests } = await scriptedApiServer(({ method }) => (method === 'PATCH' ? busy.pop() : undefined));
    expect(await run('override', 'node/a', '--remove')).toMatchObject({ code: 0 });
    expect(requests.filter(({ method }) => method === 'PATCH')).toHaveLength(2);
  });
});

describe('uninstall', () => {
  test.each([[/pods$/], [/machines$/], [/nodes$/], [/leases$/]])(
    'is not finished if it may not list %s',
    async (pattern) => {
      const { run } = await scriptedApiServer(forbidding(pattern));
      expect(await run('uninstall')).toMatchObject({ code: 1, stderr: expect.stringContaining('Not finished') });
    },
  );

  test('reads whole pods only where their metadata shows a mark', async () => {
    const annotations = { 'kube-interlock.dev/no-sleep': 'refused' };
    const pods = [
      { metadata: { namespace: 'web', name: 'a', annotations } },
      { metadata: { namespace: 'db', name: 'b' } },
    ];
    let isMarked = true;
    const { run, requests } = await scriptedApiServer(({ method, path, query }) => {
      if (method === 'PATCH' && path === '/api/v1/namespaces/web/pods/a') {
        isMarked = false;
        return { body: pods[0] };
      }
      if (path === '/api/v1/pods' && !query.labelSelector) return listing(pods);
      return path === '/api/v1/namespaces/web/pods' && isMarked ? listing([pods[0]]) : undefined;
    });
    expect([(await run('uninstall')).code, isMarked]).toEqual([0, false]);
    const ofAllPods = requests.filter(({ path, query }) => path === '/api/v1/pods' && !query.labelSelector);
    expect(ofAllPods).toMatchObject([{ accept: expect.stringContaining('as=PartialObjectMetadataList') }]);
  });
});

test('a dump says that it is incomplete', async () => {
  const { run } = await scriptedApiServer(forbidding(/services$/));
  const { stdout, stderr } = await run('dump', join(folderOf(), 'dump'));
  expect(stdout).toContain('It is incomplete');
  expect(stderr).toContain('not saved: services: permission denied');
});
