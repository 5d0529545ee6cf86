import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { clusterOf, edited } from '../../support/cases.ts';
import { folderOf, inProcess, jsonOf } from '../../support/cli.ts';

/** A lab with cp-3 powered off, in format 1. Users keep their dumps, so this one is never made again. */
const VERSION_1 = fileURLToPath(new URL('../../fixtures/dump-v1', import.meta.url));

async function dumpOf(from) {
  const folder = join(folderOf(), 'dump');
  await inProcess(['dump', folder, '--from', from]);
  return folder;
}

test('a version 1 dump still gives its answers', async () => {
  const report = await jsonOf(['check', '--from', VERSION_1]);
  expect(report.etcd).toMatchObject({ source: 'etcd', voters: 3, healthy: 2, spare: 0 });
  expect(report.addresses.holders).toContainEqual(expect.objectContaining({ result: 'good' }));
  expect((await jsonOf(['can-remove', 'node/cp-2', '--from', VERSION_1])).verdict).toBe('deny');
  expect((await jsonOf(['can-remove', 'node/worker-1', '--from', VERSION_1])).verdict).toBe('allow');
});

test('a pod that a dump left out is unprotected, but a namespace that it lacks does not exist', async () => {
  const ask = (target) => jsonOf(['can-remove', target, '--from', VERSION_1]);
  expect(await ask('pod/default/web-1')).toMatchObject({ verdict: 'allow', findings: [{ verdict: 'allow' }] });
  await expect(ask('pod/nowhere/web-1')).rejects.toThrow('not found');
});

test('a newer format is refused clearly', async () => {
  const folder = await dumpOf(clusterOf('hosts-healthy'));
  writeFileSync(join(folder, 'interlock-dump.json'), JSON.stringify({ kind: 'InterlockDump', formatVersion: 2 }));
  await expect(jsonOf(['check', '--from', folder])).rejects.toThrow(/format version 2.*Upgrade/);
});

test('a lost file is reported, and its objects are not taken for missing', async () => {
  const folder = await dumpOf(clusterOf('config-openshift'));
  rmSync(join(folder, 'configmaps.json'));
  const { findings } = await jsonOf(['check', '--from', folder]);
  expect(findings).toContainEqual(
    expect.objectContaining({ rule: 'evidence', message: expect.stringContaining('configmaps') }),
  );
  expect(findings.filter(({ severity }) => severity === 'error')).toEqual([]);
});

test('an earlier dump is never overwritten, and two are never mixed', async () => {
  const folder = await dumpOf(clusterOf('hosts-healthy'));
  await expect(inProcess(['dump', folder, '--from', clusterOf('hosts-one-down')])).rejects.toThrow('is not empty');
  cpSync(VERSION_1, join(folder, 'other'), { recursive: true });
  await expect(jsonOf(['check', '--from', folder])).rejects.toThrow('a second dump');
});

test('no secret reaches a dump, wherever it was', async () => {
  const from = edited('pods-two-replicas', ({ objects, find }) => {
    const pod = find('Pod', 'metrics-server-a');
    pod.metadata.annotations = { 'kubectl.kubernetes.io/last-applied-configuration': 'hunter2' };
    Object.assign(pod.spec.containers[0], { args: ['--token=hunter2'], env: [{ name: 'PASSWORD', value: 'hunter2' }] });
    const kubeconfig =
      'clusters: [{name: a, cluster: {server: "https://a.test"}}]\nusers: [{name: a, user: {token: hunter2}}]';
    Object.assign(find('ConfigMap', 'kube-proxy').data, { 'kubeconfig.conf': kubeconfig, other: 'hunter2' });
    objects.push(
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData: { key: 'hunter2' } },
      {
        apiVersion: 'admissionregistration.k8s.io/v1',
        kind: 'ValidatingWebhookConfiguration',
        metadata: { name: 'w' },
        webhooks: [
          { name: 'a.test', clientConfig: { url: 'https://a.test/hunter2' } },
          { name: 'b.test', clientConfig: { service: { namespace: 'a', name: 'b', path: '/hunter2' } } },
        ],
      },
    );
  });
  const folder = await dumpOf(from);
  const text = readdirSync(folder)
    .map((file) => readFileSync(join(folder, file), 'utf8'))
    .join();
  expect(text).toContain('b.test');
  expect(text).not.toContain('hunter2');
});
