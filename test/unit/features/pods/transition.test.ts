import { describe, expect, test } from 'vitest';
import { holdFor } from '../../../../src/features/pods/eviction/new-hold.ts';
import { nextStep } from '../../../../src/features/pods/eviction/step.ts';
import { nextTransition } from '../../../../src/features/pods/eviction/transition.ts';
import { holdOf } from '../../../../src/features/pods/holds.ts';
import {
  ago,
  alone,
  askedBefore,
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
import { ADMIN, contextOf, NOW, parsed } from '../../../support/view.ts';

describe('between requests, a hold that is', () => {
  const next = (held, more) => nextTransition(pair(held, more), parsed(held), holdOf(parsed(held)), contextOf());
  const detached = (hold) =>
    pod('a', { owner: 'Deployment', hold: { detached: true, owner: { name: 'api-abc' }, ...hold } });
  const unrouted = routing(['b']);
  const draining = { caller: ADMIN.username, eviction: { cordoned: true } };
  const cordoned = node('node-of-a', { unschedulable: true });
  const stay = { type: 'stay' };
  const putBack = { type: 'put-back', why: expect.any(String) };

  // prettier-ignore
  test.each([
    ['still routed', withdrawn(), [], stay],
    ['newly unrouted', withdrawn(), unrouted, { type: 'note-routing', unroutedAt: NOW }],
    ['routed again', withdrawn({ unroutedAt: ago(10) }), [], { type: 'note-routing', unroutedAt: undefined }],
    ['settled, with its caller coming back', withdrawn({ unroutedAt: ago(5000) }), unrouted, stay],
    ['between two tries of kubectl drain', withdrawn({ requestedAt: ago(9000) }), [], stay],
    ['still serving, between two tries of Cluster API', detached({ requestedAt: ago(21_000) }), [], stay],
    ['still serving, and abandoned', detached({ requestedAt: ago(25_000) }), [], putBack],
    ['waiting for a caller known to be slow', withdrawn({ requestedAt: ago(25_000), lastsMs: 30_000 }), [], stay],
    ['past putBackAfter, however slow its caller', withdrawn({ requestedAt: ago(120_000), lastsMs: 170_000 }), [], putBack],
    ['abandoned by a caller that may come back', withdrawn({ ...draining, since: ago(40_000), requestedAt: ago(10_000) }), [cordoned], { ...putBack, asked: expect.objectContaining({ caller: ADMIN.username, since: NOW - 40_000, cordoned: true }) }],
    ["an earlier release's, for a deletion that it meant to finish", withdrawn({ finish: true, requestedAt: ago(10_000) }), [], putBack],
    ['on a Node that is still cordoned', withdrawn(draining), [cordoned], stay],
    ['on a Node that was uncordoned', withdrawn(draining), [node('node-of-a')], putBack],
    ['detached from a ReplicaSet that is gone', detached({ owner: { name: 'deleted' } }), [], putBack],
    ['detached from a ReplicaSet that wants no pods', detached(), [deployment({ replicas: 0 })], putBack],
    ["left as its Service's last hope", withdrawn(), [pod('b', { ready: false })], putBack],
    ['needed by its budget', withdrawn(draining), [cordoned, budget({ desiredHealthy: 2, currentHealthy: 1, expectedPods: 2 })], putBack],
    ['no longer protected', withdrawn(), [service({ annotations: { 'kube-interlock.dev/protect': 'false' } })], putBack],
  ])('%s', (_, held, more, expected) => {
    expect(next(held, more)).toEqual(expected);
  });
});

describe('a new hold', () => {
  const begin = (view, asked = removal()) => holdFor(view, nextStep(view, asked, contextOf()), asked, contextOf());
  const after = (absenceMs) =>
    pod('a', { annotations: askedBefore({ since: ago(absenceMs), requestedAt: ago(absenceMs) }) });

  test('of a pod with no sleep takes its label, and detaches it', () => {
    expect(begin(pair())).toMatchObject({
      since: NOW,
      caller: ADMIN.username,
      withdrawnBy: 'label',
      removedLabels: { app: 'api' },
      detached: true,
    });
  });

  test('of a last backend only detaches it', () => {
    const { withdrawnBy, removedLabels, detached } = begin(alone());
    expect({ withdrawnBy, removedLabels, detached }).toEqual({ removedLabels: {}, detached: true });
  });

  test("counts from its caller's first request, and outlasts that caller's pause", () => {
    expect(begin(pair(after(20_000)))).toMatchObject({ since: NOW - 20_000, lastsMs: 30_000 });
  });

  test.each([
    ['has used up maxWait', pair(after(600_000)), removal()],
    ['is the descheduler', pair(), removal({ requestedBy: 'sigs.k8s.io/descheduler' })],
  ])('ends within one review if its caller %s', (_, view, asked) => {
    expect(begin(view, asked)).toMatchObject({ since: NOW - 90_000 + 2500, lastsMs: undefined });
  });
});
