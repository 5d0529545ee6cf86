import { describe, expect, test } from 'vitest';
import { parsed } from '../../../support/view.ts';
import { clusterOf, crashLooping, healthy, judged, machineOf, nodeOf, NOW, removal, using } from './fixtures.ts';

const down = { down: true };
const odd = { hash: { hash: 2 } };
const going = { deletionTimestamp: '2026-01-05T11:00:00Z' };
const [MACHINE, NODE, CORDON, OFF] = ['delete-machine', 'delete-node', 'cordon', 'power-off'];
const [QUORUM, BUDGET, DIVERGENCE, ROTATION] = [
  'etcd-quorum',
  'control-plane-budget',
  'etcd-divergence',
  'apiserver-rotation',
];

// Each row removes cp-2: what it shows, the step, the hosts, the verdict, the rule that gives it, and the options.
// prettier-ignore
const ROWS = [
  ['three healthy', MACHINE, healthy(3), 'allow'],
  ['v1beta1', MACHINE, healthy(3, { 3: down }), 'deny', QUORUM, { apiVersion: 'v1beta1' }],
  ['the broken member itself', MACHINE, healthy(3, { 2: down }), 'allow'],
  ['a broken member, without quorum', MACHINE, healthy(3, { 2: down, 3: down }), 'deny', QUORUM],
  ['two members, removed', MACHINE, healthy(2), 'allow'],
  ['two members, no cleanup hook', MACHINE, healthy(2, { 2: { noHook: true } }), 'deny', QUORUM],
  ['two members, powered off', OFF, healthy(2), 'deny', QUORUM],
  ['two members, cordoned', CORDON, healthy(2, { 1: { unrouted: true } }), 'warn'],
  ['four with one down, removed', MACHINE, healthy(4, { 3: down }), 'wait', BUDGET],
  ['four with one down, powered off', OFF, healthy(4, { 3: down }), 'deny', QUORUM],
  ['five with one down', CORDON, healthy(5, { 3: down }), 'allow'],
  ['five with one down and cordoned', CORDON, healthy(5, { 3: { down: true, cordoned: true } }), 'wait', BUDGET],
  ['five with two down', CORDON, healthy(5, { 3: down, 4: down }), 'deny', QUORUM],
  ['seven with three down', MACHINE, healthy(7, { 3: down, 4: down, 5: down }), 'deny', QUORUM],
  ['a learner is no voter', OFF, healthy(3, { 3: { learner: true } }), 'deny', QUORUM],
  ['a learner may go while another is down', MACHINE, healthy(4, { 2: { learner: true }, 3: down }), 'allow'],
  ['a learner that is down holds nobody', MACHINE, healthy(4, { 4: { learner: true, down: true } }), 'allow'],
  ['an unstarted member is a voter', OFF, healthy(4, { 4: { unstarted: true, noNode: true, noNodeRef: true } }), 'deny', QUORUM],
  ['a Machine without nodeRef has a member', MACHINE, healthy(3, { 2: { noNodeRef: true, noNode: true }, 3: down }), 'deny', QUORUM],
  ['a member without a leader', MACHINE, healthy(3, { 3: { status: { leader: 0n } } }), 'deny', QUORUM],
  ['another member has an alarm', MACHINE, healthy(3, { 3: { alarm: 'CORRUPT' } }), 'deny', QUORUM],
  ['the member with the alarm', MACHINE, healthy(3, { 2: { alarm: 'CORRUPT' } }), 'allow'],
  ['a host with no member, while another is going', MACHINE, healthy(4, { 2: { noMember: true }, 3: { deleting: true } }), 'allow'],
  ['a broken member, while another is going', MACHINE, healthy(3, { 2: down, 3: { deleting: true } }), 'allow'],
  ['another is being deleted', MACHINE, healthy(3, { 3: { deleting: true } }), 'wait', BUDGET],
  ['another is cordoned', CORDON, healthy(3, { 3: { cordoned: true } }), 'wait', BUDGET],
  ['another has lost its Node', CORDON, healthy(3, { 3: { noNode: true, noMachine: true } }), 'wait', BUDGET],
  ['the drain of a Machine that is going', CORDON, healthy(3, { 2: { deleting: true }, 3: down }), 'allow'],
  ['deleting it again', MACHINE, healthy(3, { 2: { deleting: true }, 3: down }), 'allow'],
  ['its Node, once the member is gone', NODE, healthy(2, { 2: { noMember: true, noMachine: true } }), 'allow'],
  ['its drained Node, while its pods still look Ready', NODE, healthy(2, { 2: { cordoned: true, noMachine: true } }), 'allow', undefined, { etcd: false }],
  ['the last API server in rotation', MACHINE, healthy(3, { 1: { unrouted: true }, 3: { unrouted: true } }), 'deny', ROTATION],
  ['the other in rotation has no member', MACHINE, healthy(4, { 1: { unrouted: true }, 3: { unrouted: true }, 4: { noMember: true } }), 'deny', ROTATION],
  ['the other in rotation is not ready', MACHINE, healthy(2), 'deny', ROTATION, { evidence: { apiServers: [{ url: 'https://192.0.2.11:6443', ready: false }] } }],
  ['the others in rotation keep crashing', OFF, healthy(3, { 1: crashLooping, 3: crashLooping }), 'deny', ROTATION],
  ['every API server names only its member', OFF, Array(3).fill(using(2)), 'deny', ROTATION],
  ['the same, from the pods', OFF, Array(3).fill(using(2)), 'deny', ROTATION, { etcd: false }],
  ['they also name addresses that have no member', MACHINE, Array(3).fill(using(2, 8, 9)), 'deny', ROTATION],
  ['they also name a member that is down', OFF, [using(2, 5), using(2, 5), using(2, 5), using(2, 5), down], 'deny', ROTATION],
  ['one of two names only its member', OFF, healthy(3, { 1: using(2) }), 'warn'],
  ['they name another member too', OFF, Array(3).fill(using(1, 2, 9)), 'allow'],
  ['they also have a name that may be a balancer', OFF, Array(3).fill(using(2, 'etcd.example.test')), 'allow'],
  ['a dead host, powered off without quorum', OFF, healthy(3, { 2: down, 3: down }), 'allow'],
  ['the dead one of two, powered off', OFF, healthy(2, { 2: down }), 'allow'],
  ['a dead host, cordoned while the others disagree', CORDON, healthy(3, { 2: down, 3: odd }), 'allow'],
  ['a member without a leader is not dead', OFF, healthy(3, { 1: down, 2: { status: { leader: 0n } }, 3: down }), 'deny', QUORUM],
  ['a host is not dead on old evidence', OFF, healthy(3, { 2: down }), 'unknown', QUORUM, { live: true, etcd: { at: NOW - 3000 } }],
  ['a good member, beside an odd one', MACHINE, healthy(3, { 3: odd }), 'deny', DIVERGENCE],
  ['the odd member', MACHINE, healthy(3, { 2: odd }), 'allow'],
  ['the odd member, while a good one is cordoned', CORDON, healthy(3, { 2: odd, 3: { cordoned: true } }), 'wait', BUDGET],
  ['three hashes', MACHINE, healthy(3, { 2: odd, 3: { hash: { hash: 3 } } }), 'deny', DIVERGENCE],
  ['the silent member, while the others disagree', MACHINE, healthy(3, { 2: down, 3: odd }), 'deny', DIVERGENCE],
  ['a kubeadm Node keeps its vote', NODE, healthy(2), 'deny', QUORUM],
  ['a k3s Node loses its member', NODE, healthy(2), 'allow', undefined, { flavour: 'k3s' }],
  ['an RKE2 Node loses its member', NODE, healthy(2), 'allow', undefined, { flavour: 'rke2' }],
  ['k3s, whose members have other names', NODE, healthy(3, { 3: down }), 'deny', QUORUM, { flavour: 'k3s' }],
  ['RKE2, whose members have other names', NODE, healthy(3, { 3: down }), 'deny', QUORUM, { flavour: 'rke2' }],
  ['k3s, from its Nodes alone', CORDON, healthy(3, { 3: down }), 'deny', QUORUM, { flavour: 'k3s', etcd: false }],
  ['OpenShift with its hook', MACHINE, healthy(2), 'allow', undefined, { flavour: 'openshift' }],
  ['OpenShift without it', MACHINE, healthy(2, { 2: { noHook: true } }), 'deny', QUORUM, { flavour: 'openshift' }],
  ['OpenShift, from its pods', MACHINE, healthy(3, { 3: down }), 'deny', QUORUM, { flavour: 'openshift', etcd: false }],
  ['from the pods, healthy', MACHINE, healthy(3), 'allow', undefined, { etcd: false }],
  ['from a member list and the pods', MACHINE, healthy(3, { 3: down }), 'deny', QUORUM, { etcd: { statuses: undefined } }],
  ['from statuses and the pods', MACHINE, healthy(3, { 3: down }), 'deny', QUORUM, { etcd: { members: undefined } }],
  ['from statuses alone', MACHINE, healthy(3, { 3: down }), 'unknown', QUORUM, { etcd: { members: undefined }, pods: false }],
  ['from nothing', MACHINE, healthy(3), 'unknown', QUORUM, { etcd: false, pods: false }],
  ['external etcd', OFF, healthy(2), 'allow', undefined, { external: true }],
  ['external etcd, last API server', MACHINE, healthy(2, { 1: down }), 'deny', ROTATION, { external: true }],
  ['health from 2 s ago', MACHINE, healthy(3), 'allow', undefined, { live: true, etcd: { at: NOW - 2000 } }],
  ['health from 3 s ago', MACHINE, healthy(3), 'unknown', QUORUM, { live: true, etcd: { at: NOW - 3000 } }],
  ['etcd does not answer', MACHINE, healthy(3), 'unknown', QUORUM, { etcd: false, evidence: { etcdFailure: 'no answer' } }],
  ['a workload cluster', MACHINE, healthy(3), 'allow', undefined, { separate: true }],
  ['a degraded workload cluster', MACHINE, healthy(3, { 3: down }), 'deny', QUORUM, { separate: true }],
  ['a workload cluster that was not read', MACHINE, healthy(3), 'unknown', QUORUM, { separate: 'unread' }],
  ['a cluster that never came up', MACHINE, Array(2).fill({ noNodeRef: true }), 'allow', undefined, { separate: 'unread' }],
  ['the Cluster is being deleted', MACHINE, healthy(3, { 3: down }), 'allow', undefined, { cluster: going }],
  ['the control plane is being deleted', CORDON, healthy(3, { 3: down }), 'allow', undefined, { kcp: { metadata: going } }],
  ['clusterctl move', MACHINE, healthy(3, { 2: { annotations: { 'clusterctl.cluster.x-k8s.io/delete-for-move': '' } }, 3: down }), 'allow'],
  ['the garbage collector', MACHINE, healthy(3, { 3: down }), 'allow', undefined, { actor: { username: 'system:serviceaccount:kube-system:generic-garbage-collector', groups: [] } }],
];

describe('removing a control-plane host', () => {
  test.each(ROWS.map(([name, ...row]) => [name, row]))('%s', (_, [step, hosts, expected, rule, options]) => {
    const { verdict, findings } = judged(clusterOf(hosts, options), removal(step, 2, hosts, options));
    expect(verdict).toBe(expected);
    if (rule) expect(findings).toContainEqual(expect.objectContaining({ rule, verdict, remedy: expect.any(String) }));
  });

  const said = (hosts, options) => judged(clusterOf(hosts, options), removal('delete-machine', 2, hosts)).text;

  test('a refusal gives the count, the cause and the command', () => {
    expect(said(healthy(3, { 3: down }))).toContain(
      'removing cp-2 would leave 1 healthy member of 2, and etcd needs 2. cp-3 does not answer.\n' +
        'Bring cp-3 back. To see what is wrong:\nkubectl describe node cp-3\nOnly if cp-3 cannot come back:\nkubectl delete machines.cluster.x-k8s.io -n default m-3',
    );
    expect(said(healthy(3, { 1: down, 2: { status: { leader: 0n } }, 3: down }))).toContain('restore');
    expect(said(healthy(3, { 1: down, 3: down }))).not.toContain('restore');
    expect(said(healthy(3), { etcd: false })).toContain('inferred from the etcd pods');
  });

  test('behind a deleting Machine a second deletion would only queue, so the remedy is etcdctl', () => {
    expect(said(healthy(4, { 1: { deleting: true }, 3: down }))).toContain('member remove 8000000000000003');
  });

  test('workers get no finding', () => {
    const view = clusterOf(healthy(3, { 3: down }));
    const unlabelled = (object) => parsed({ ...object, metadata: { ...object.metadata, labels: {} } });
    const change = removal('cordon', 1, [{}]);
    expect(judged(view, { ...change, node: unlabelled(nodeOf(9)) }).text).toBe('');
    expect(judged(view, { ...change, step: 'delete-machine', machine: unlabelled(machineOf(9)) }).text).toBe('');
  });
});
