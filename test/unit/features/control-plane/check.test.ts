import { describe, expect, test } from 'vitest';
import { viewOf } from '../../../support/view.ts';
import { checked, clusterOf, crashLooping, healthy, NOW, using } from './fixtures.ts';

const down = { down: true };
const hashed = (hash, more) => ({ hash: { hash, ...more } });
const at = (appliedIndex, revision) => ({ status: { appliedIndex, revision }, hash: { revision, hash: revision } });
const answers = (...versions) => ({
  apiServers: versions.map((resourceVersion, index) => ({
    url: `https://192.0.2.1${index + 1}:6443`,
    answer: { object: 'lease/kube-system/witness', resourceVersion },
  })),
});
const minutesAgo = (minutes) => new Date(NOW - minutes * 60_000).toISOString();
const restarted = (restartCount, crashedAgo, memberStartedAgo) => ({
  containers: [
    {
      name: 'kube-apiserver',
      restartCount,
      lastState: { terminated: { exitCode: 1, finishedAt: minutesAgo(crashedAgo) } },
    },
    { name: 'etcd', state: { running: { startedAt: minutesAgo(memberStartedAgo) } } },
  ],
});
const problems = (...args) =>
  checked(...args)
    .filter(({ severity }) => severity !== 'info')
    .map(({ rule, object }) => `${rule} ${object}`);

// prettier-ignore
const ROWS = [
  ['healthy', healthy(3), []],
  ['one member', healthy(1), []],
  ['no etcd output', healthy(3), [], { etcd: false }],
  ['no evidence at all', healthy(3), [], { etcd: false, pods: false }],
  ['external etcd', healthy(3), [], { external: true }],
  ['k3s', healthy(4, { 4: { noMember: true } }), [], { flavour: 'k3s' }],
  ['RKE2', healthy(4, { 4: { noMember: true } }), [], { flavour: 'rke2' }],
  ['OpenShift', healthy(3), [], { flavour: 'openshift' }],
  ['a learner joining', healthy(4, { 4: { learner: true } }), []],
  ['a Machine provisioning', healthy(4, { 4: { noNode: true, noNodeRef: true, noMember: true, unrouted: true } }), []],
  ['a member down', healthy(3, { 3: down }), ['etcd-quorum node/cp-3']],
  ['a member down, its API server routed', healthy(3, { 3: { down: true, routed: true } }), ['etcd-quorum node/cp-3', 'apiserver-rotation node/cp-3']],
  ['the same on OpenShift, which uses every member', healthy(3, { 3: { down: true, routed: true } }), ['etcd-quorum node/cp-3'], { flavour: 'openshift' }],
  ['a pod down, while etcd cannot be asked', healthy(3, { 3: down }), ['etcd-quorum node/cp-3'], { etcd: false, evidence: { etcdFailure: 'no answer' } }],
  ['two API servers crash-loop', healthy(3, { 2: crashLooping, 3: crashLooping }), ['apiserver-rotation node/cp-2', 'apiserver-rotation node/cp-3']],
  ['one is Ready between two crashes', healthy(3, { 3: restarted(40, 2, 600) }), ['apiserver-rotation node/cp-3']],
  ['one crashed long ago', healthy(3, { 3: restarted(40, 300, 600) }), []],
  ['one has crashed once', healthy(3, { 3: restarted(1, 2, 600) }), []],
  ['one crashed while its host started', healthy(3, { 3: restarted(40, 2, 3) }), []],
  ['one crashes for want of its member', healthy(3, { 3: { ...down, ...crashLooping } }), ['etcd-quorum node/cp-3']],
  ['every API server names every member', Array(3).fill(using(1, 2, 3)), []],
  ['each names a balancer', Array(3).fill(using('192.0.2.200')), []],
  ['each names its own member, and the others on another network', Array(3).fill(using('127.0.0.1', '10.0.0.2')), []],
  ['each names a member that is gone', Array(3).fill(using(1, 2, 9)), ['apiserver-rotation node/cp-1']],
  ['each names the first member only', Array(3).fill(using(1)), ['apiserver-rotation node/cp-2']],
  ['an alarm', healthy(3, { 2: { alarm: 'NOSPACE' } }), ['etcd-quorum node/cp-2']],
  ['an alarm in a status', healthy(3, { 1: { status: { errors: ['memberID:9223372036854775810 alarm:NOSPACE '] } } }), ['etcd-quorum node/cp-2']],
  ['a member without a host', healthy(4, { 4: { down: true, noNode: true, noMachine: true } }), ['etcd-quorum member/cp-4', 'etcd-membership member/cp-4']],
  ['a host without a member', healthy(4, { 4: { noMember: true } }), ['etcd-membership node/cp-4', 'apiserver-rotation node/cp-4']],
  ['a Node without a Machine', healthy(3, { 3: { noMachine: true } }), ['etcd-membership node/cp-3']],
  ['a Machine without its Node', healthy(3, { 3: { noNode: true } }), ['etcd-membership machine/default/m-3']],
  ['lag', healthy(3, { 3: at(400, 320) }), []],
  ['hashes of different revisions', healthy(3, { 3: hashed(2, { revision: 901 }) }), []],
  ['hashes after different compactions', healthy(3, { 3: hashed(2, { compactRevision: 850 }) }), []],
  ['a different hash', healthy(3, { 1: hashed(2) }), ['etcd-divergence node/cp-1']],
  ['an older revision at the same index', healthy(3, { 3: at(1000, 842) }), ['etcd-divergence node/cp-3']],
  ['an older revision at a later index', healthy(3, { 2: at(1002, 902), 3: at(1004, 846) }), ['etcd-divergence node/cp-3']],
  ['further behind than its index allows', healthy(3, { 3: at(998, 840) }), ['etcd-divergence node/cp-3'], { etcd: { at: 1 } }],
  ['another cluster id', healthy(3, { 3: { status: { clusterId: 8n, memberId: 5n } } }), ['etcd-membership node/cp-3', 'etcd-divergence node/cp-3']],
  ['an API server with an old answer', healthy(3), ['etcd-divergence node/cp-2'], { etcd: false, evidence: answers('9', '5', '9') }],
  ['three against one against one', healthy(5, { 4: hashed(2), 5: hashed(3) }), ['etcd-divergence node/cp-4', 'etcd-divergence node/cp-5']],
  ['two against two against one', healthy(5, { 3: hashed(2), 4: hashed(2), 5: hashed(3) }), ['etcd-divergence etcd']],
  ['two against one against one', healthy(4, { 3: hashed(2), 4: hashed(3) }), ['etcd-divergence etcd']],
  ['one against one, and one that cannot be compared', healthy(3, { 2: hashed(2), 3: at(990, 890) }), ['etcd-divergence etcd']],
  ['a learner is no witness', healthy(3, { 2: hashed(2), 3: { learner: true } }), ['etcd-divergence etcd']],
];

describe('checking a control plane', () => {
  test.each(ROWS.map(([name, ...row]) => [name, row]))('%s', (_, [hosts, expected, options]) => {
    expect(problems(clusterOf(hosts, options))).toEqual(expected);
  });

  test('a managed control plane has nothing to report', () => {
    const metadata = { name: 'kubernetes', namespace: 'default' };
    const subsets = [{ addresses: [{ ip: '192.0.2.1' }] }];
    expect(checked(viewOf([{ apiVersion: 'v1', kind: 'Endpoints', metadata, subsets }]))).toEqual([]);
  });

  test("a workload cluster's Machines are not its management cluster's hosts", () => {
    const management = clusterOf(healthy(3, { 3: down }), { separate: true });
    const workload = { management, namespace: 'default', name: 'prod' };
    expect(problems(management)).toEqual([]);
    expect(problems(management.workloads.get('default/prod'), workload)).toEqual(['etcd-quorum node/cp-3']);
  });

  test('a member without a host comes with its exact command, and an odd leader with the hand-over', () => {
    const remedy = (hosts, rule) => checked(clusterOf(hosts)).find((one) => one.rule === rule).remedy;
    expect(remedy(healthy(4, { 4: { down: true, noNode: true, noMachine: true } }), 'etcd-membership')).toContain(
      '\netcdctl --endpoints https://192.0.2.11:2379 member remove 8000000000000004',
    );
    expect(remedy(healthy(3, { 1: hashed(2) }), 'etcd-divergence')).toContain(
      '\netcdctl --endpoints https://192.0.2.11:2379 move-leader 8000000000000002',
    );
  });

  test('what leaves a rollout exposed is advice', () => {
    const advice = (...args) => JSON.stringify(checked(clusterOf(...args)));
    expect(advice(healthy(3))).toMatch(/no --shutdown-delay-duration/);
    expect(advice(healthy(3))).not.toContain('retire');
    expect(advice(Array(3).fill({ flags: ['--shutdown-delay-duration=20s'] }))).not.toContain('shutdown-delay');
    expect(advice(healthy(3), { kcp: { spec: { version: 'v1.30.3' } } })).toContain('does not wait for hooks');
  });
});
