import { describe, expect, test } from 'vitest';
import { holdOf } from '../../../../src/features/pods/holds.ts';
import { holdFor } from '../../../../src/features/pods/new-hold.ts';
import { nextStep } from '../../../../src/features/pods/step.ts';
import { nextTransition } from '../../../../src/features/pods/transition.ts';
import {
  ago,
  budget,
  deployment,
  node,
  pair,
  pod,
  removal,
  routing,
  service,
  withdrawn,
} from '../../../support/pods.ts';
import { contextOf, NOW, parsed } from '../../../support/view.ts';

const next = (held, more, circumstances) =>
  nextTransition(pair(held, more), parsed(held), holdOf(parsed(held)), {
    ...contextOf(),
    enforced: true,
    ...circumstances,
  });

describe('between requests, a hold that is', () => {
  const orphan = (hold) =>
    pod('a', {
      gate: false,
      owner: null,
      labels: {},
      hold: { withdrawnBy: 'label', removedLabels: { app: 'api' }, owner: { name: 'api-abc' }, ...hold },
    });
  const unrouted = routing(['b']);
  const draining = { eviction: { cordoned: true } };
  const scaledAway = orphan({ finish: true, ownerAsked: { generation: 2, replicas: 2 } });
  const ordered = pod('a', {
    owner: 'StatefulSet',
    hold: { withdrawnBy: 'gate', finish: true, ownerAsked: { generation: 2 } },
  });
  const statefulSet = (generation) => ({
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { namespace: 'monitoring', name: 'api-abc', generation },
  });

  // prettier-ignore
  test.each([
    ['still routed', withdrawn(), [], undefined],
    ['newly unrouted', withdrawn(), unrouted, { type: 'note-routing', unroutedAt: NOW }],
    ['routed again', withdrawn({ unroutedAt: ago(10) }), [], { type: 'note-routing', unroutedAt: undefined }],
    ['abandoned', withdrawn({ requestedAt: ago(120_000) }), [], { type: 'put-back' }],
    ['settled, with its caller coming back', orphan({ unroutedAt: ago(5000) }), unrouted, undefined],
    ['settled, with nobody coming back', orphan({ unroutedAt: ago(5000), finish: true }), unrouted, { type: 'delete' }],
    ['settling, with nobody coming back', orphan({ unroutedAt: ago(500), finish: true }), unrouted, undefined],
    ['orphaned, and its ReplicaSet gone', orphan({ owner: { name: 'deleted' } }), [], { type: 'delete' }],
    ['between two tries of a drain', withdrawn({ requestedAt: ago(9000) }), [], undefined],
    ['left by a drain that has not come back', withdrawn({ requestedAt: ago(10_000), lastsMs: 10_000 }), [], { type: 'put-back' }],
    ['written by release 0.1.0, whose drain may still be asking', withdrawn({ requestedAt: ago(30_000) }), [], undefined],
    ['waiting for a caller known to be slow', withdrawn({ requestedAt: ago(25_000), lastsMs: 30_000 }), [], undefined],
    ['past putBackAfter, however slow its caller', withdrawn({ requestedAt: ago(120_000), lastsMs: 170_000 }), [], { type: 'put-back' }],
    ['on a Node that is still cordoned', withdrawn(draining), [node('node-of-a', { unschedulable: true })], undefined],
    ['on a Node that was uncordoned', withdrawn(draining), [node('node-of-a')], { type: 'put-back' }],
    ["left as its Service's last hope", withdrawn(), [pod('b', { ready: false })], { type: 'put-back' }],
    ['needed by its budget', withdrawn(draining), [budget({ desiredHealthy: 2, currentHealthy: 1, expectedPods: 2 })], { type: 'put-back' }],
    ['no longer protected', withdrawn(), [service({ annotations: { 'kube-interlock.dev/protect': 'false' } })], { type: 'put-back' }],
    ['scaled away, and its ReplicaSet scaled up again', scaledAway, [deployment({ replicas: 3, generation: 3 })], { type: 'put-back' }],
    ['scaled away, and its ReplicaSet scaled down further', scaledAway, [deployment({ replicas: 1, generation: 3 })], undefined],
    ['scaled away, before the cache shows it', scaledAway, [deployment({ replicas: 3, generation: 1 })], undefined],
    ['rolled away, and its ReplicaSet pruned', orphan({ finish: true, owner: { name: 'deleted' } }), [], undefined],
    ["a StatefulSet's, which has changed since", ordered, [statefulSet(3)], { type: 'put-back' }],
    ["a StatefulSet's, which has not", ordered, [statefulSet(2)], undefined],
  ])('%s', (_, held, more, expected) => {
    expect(next(held, more)).toEqual(expected && expect.objectContaining(expected));
  });

  test('admitted, and refused by something else', () => {
    const held = withdrawn({ since: ago(6000), requestedAt: ago(6000) });
    expect(next(held, [], { admittedAt: NOW - 1000 })).toBeUndefined();
    expect(next(held, [], { admittedAt: NOW - 3000 })).toMatchObject({ type: 'put-back', refused: true });
  });

  test('for a rule that is no longer enforced', () => {
    expect(next(withdrawn(), [], { enforced: false }).type).toBe('put-back');
  });
});

describe('a new hold', () => {
  const begin = (view, asked, lastRequestedAt) =>
    holdFor(view, nextStep(view, asked, contextOf()), asked, contextOf(), lastRequestedAt);
  const replicaSets = { username: 'system:serviceaccount:kube-system:replicaset-controller', groups: [] };

  test("takes a ReplicaSet's surplus off its hands, and notes what it wanted", () => {
    expect(begin(pair(deployment({ generation: 7 })), removal({ by: 'delete', actor: replicaSets }))).toMatchObject({
      detached: true,
      finish: true,
      ownerAsked: { generation: 7, replicas: 1 },
    });
  });

  test.each([
    [undefined, 10_000],
    [NOW - 20_000, 30_000],
    [NOW - 600_000, 10_000],
  ])('after an earlier one was last asked for at %s lasts %i ms', (lastRequestedAt, lastsMs) => {
    expect(begin(pair(), removal(), lastRequestedAt)).toMatchObject({ lastsMs, finish: false });
  });
});
