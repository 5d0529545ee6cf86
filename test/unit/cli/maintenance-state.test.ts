import { describe, expect, test } from 'vitest';
import { clusterOf, edited } from '../../support/cases.ts';
import { inProcess, jsonOf } from '../../support/cli.ts';

const RESTORE = 'kubectl interlock restore node/cp-3';
const textOf = async (from, ...args) => (await inProcess([...args, '--from', from])).stdout;

function retire(node) {
  node.metadata.annotations = { 'kube-interlock.dev/retired': '{"version": 1, "until": "2026-01-12T09:30:00Z"}' };
  node.spec.unschedulable = true;
}

describe.each([
  ['whose kubelet is silent', () => clusterOf('drain-retired-host')],
  ['whose member still answers', () => edited('hosts-healthy', ({ find }) => retire(find('Node', 'cp-3')))],
  ['that is rebooting', () => edited('report-rebooting', ({ find }) => retire(find('Node', 'cp-3')))],
])('a retired host %s', (_, saved) => {
  test.each([['check'], ['status'], ['can-remove', 'node/cp-1'], ['can-remove', 'node/cp-3']])(
    'is to be restored, and not repaired: %s %s',
    async (...args) => {
      const text = await textOf(saved(), ...args);
      expect(text).toContain(RESTORE);
      expect(text).not.toMatch(/Bring cp-3 back|Get the kubelet|uncordon|^error/m);
    },
  );
});

describe.each(['check', 'status'])('%s', (command) => {
  test('names a retired worker', async () => {
    const from = edited('hosts-healthy', ({ find }) => retire(find('Node', 'worker-1')));
    expect((await jsonOf([command, '--from', from])).retired).toMatchObject([{ node: 'worker-1' }]);
  });

  test('shows the versions in one line while they agree', async () => {
    expect(await textOf(clusterOf('hosts-healthy'), command)).toContain(
      'Versions: API server v1.33.4, etcd 3.5.26, kubelet v1.33.4.',
    );
  });

  test('shows a half-upgraded cluster as one', async () => {
    const from = edited('hosts-healthy', ({ find }) => {
      find('Pod', 'kube-apiserver-cp-1').spec.containers[0].image = 'registry.example.test:5000/kube-apiserver:v1.34.3';
    });
    expect(await textOf(from, command)).toContain(
      'Versions differ:\n  API server v1.33.4 on cp-2 and cp-3; v1.34.3 on cp-1\n  etcd 3.5.26\n  kubelet v1.33.4',
    );
    expect((await jsonOf([command, '--from', from])).versions.apiServer).toEqual([
      { version: 'v1.33.4', nodes: ['cp-2', 'cp-3'] },
      { version: 'v1.34.3', nodes: ['cp-1'] },
    ]);
  });
});
