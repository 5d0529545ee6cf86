import { expect, test } from 'vitest';
import { policyFor } from '../../../../src/engine/policy.ts';
import { refusedBy, usualMinimum } from '../../../../src/features/control-plane/guard-pods/budget.ts';
import { guardReplicaSet } from '../../../../src/features/control-plane/guard-pods/replica-set.ts';
import { wantsGuardPods } from '../../../../src/features/control-plane/guard-pods/wanted.ts';
import { asJudged, guardSetName } from '../../../../src/topology/guard-pods.ts';
import { controlPlaneIn } from '../../../../src/topology/locate.ts';
import { ADMIN, contextOf, parsed, viewOf } from '../../../support/view.ts';
import { clusterOf, healthy, nodeOf, NOW } from './fixtures.ts';

const namespace = 'kube-interlock';
const setOf = (node) => guardReplicaSet(parsed(node), { image: { image: 'a' }, resources: {} });

/** Each host's pod is `ready`, `unready`, `pending` or `missing`. */
function planeWith(states) {
  const view = clusterOf(healthy(states.length));
  for (const [index, state] of states.entries()) {
    const { metadata } = setOf(nodeOf(index + 1));
    const conditions = [{ type: 'Ready', status: state === 'ready' ? 'True' : 'False' }];
    const status = { phase: state === 'pending' ? 'Pending' : 'Running', conditions };
    const pod = {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { ...metadata, namespace, name: `${metadata.name}-x2x2x` },
      status,
    };
    if (state !== 'missing') view.put('Pod', parsed(pod));
  }
  return controlPlaneIn(view);
}

test.each([
  ['ready ready ready', []],
  ['ready ready unready', ['cp-1 1', 'cp-2 1']],
  ['ready ready pending', ['cp-1 1', 'cp-2 1']],
  ['ready unready missing', ['cp-1 0', 'cp-2 1']],
  ['ready ready ready ready missing', ['cp-1 3', 'cp-2 3', 'cp-3 3', 'cp-4 3']],
])('with the pods %s, the usual budget refuses %j', (states, expected) => {
  const plane = planeWith(states.split(' '));
  const refused = refusedBy(plane, usualMinimum(plane));
  expect(refused.map(({ node, needs }) => `${node.metadata.name} ${needs}`)).toEqual(expected);
});

test("a pod's name alone shows its host, however long and alike the hosts' names are", () => {
  const names = ['cp-1', 'cp-1-extra', ...[1, 2].map((n) => `ip-192-0-2-10.eu-central-1.compute.internal.site-${n}`)];
  const view = viewOf(
    names.map((name, index) => ({ ...nodeOf(index), metadata: { ...nodeOf(index).metadata, name } })),
  );
  const hostOf = (name) =>
    asJudged(view, { type: 'remove-pod', by: 'eviction', namespace, name, actor: ADMIN }).node?.metadata.name;
  for (const name of names) expect(`${guardSetName(name)}-x2x2x`).toMatch(/^[a-z0-9][a-z0-9-]{1,62}$/);
  expect(names.map((name) => hostOf(`${guardSetName(name)}-x2x2x`))).toEqual(names);
  expect(hostOf('kube-interlock-guard-cp-1')).toBe('cp-1');
});

test("the pod tolerates its host's own taints, and none that marks a drain", () => {
  const keys = [
    'dedicated',
    'node.kubernetes.io/unschedulable',
    'node.kubernetes.io/disk-pressure',
    'karpenter.sh/disrupted',
  ];
  const { tolerations } = setOf({ ...nodeOf(1), spec: { taints: keys.map((key) => ({ key, effect: 'NoSchedule' })) } })
    .spec.template.spec;
  expect(tolerations.map(({ key, effect }) => key ?? effect)).toEqual([
    'NoExecute',
    'dedicated',
    'node-role.kubernetes.io/control-plane',
  ]);
});

test('a replica that outlives every pod of the guard still wants the guard pods', () => {
  const view = clusterOf(healthy(3));
  const { settings } = contextOf();
  const wants = () => wantsGuardPods(view, policyFor(view, settings, NOW), settings);
  expect(wants()).toBe(false);
  const { metadata } = setOf(nodeOf(1));
  view.put('ReplicaSet', parsed({ apiVersion: 'apps/v1', kind: 'ReplicaSet', metadata: { ...metadata, namespace } }));
  expect(wants()).toBe(true);
});
