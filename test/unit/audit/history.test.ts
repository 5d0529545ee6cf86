import { describe, expect, test } from 'vitest';
import { mergeAcrossReplicas, select } from '../../../src/audit/history.ts';
import { decodeSegment } from '../../../src/audit/segment.ts';
import { summarize } from '../../../src/audit/summary.ts';
import { NOW } from '../../support/view.ts';

const MINUTE = 60_000;
const at = (minutes) => new Date(NOW + minutes * MINUTE).toISOString();
const entry = (fields = {}) => ({
  id: 'a',
  firstAt: at(0),
  lastAt: at(5),
  count: 1,
  rule: 'etcd-quorum',
  verdict: 'deny',
  outcome: 'refused',
  mode: 'enforce',
  user: 'alice',
  action: 'delete',
  object: 'machine/prod/cp-2',
  message: 'cp-3 is down',
  replica: 'r1',
  ...fields,
});

test('repeats are merged across replicas, and a rewritten entry counts once', () => {
  const merged = mergeAcrossReplicas([
    entry({ id: 'later', firstAt: at(60), lastAt: at(60) }),
    entry({ count: 7 }),
    entry({ count: 2 }),
    entry({ id: 'b', replica: 'r2', count: 3, firstAt: at(1), lastAt: at(6) }),
  ]);
  expect(merged).toMatchObject([
    { count: 10, firstAt: at(0), lastAt: at(6), replicas: ['r1', 'r2'] },
    { count: 1, firstAt: at(60) },
  ]);
});

test.each([
  [{ since: NOW + 4 * MINUTE, until: NOW + 4 * MINUTE }, true],
  [{ since: NOW + 6 * MINUTE }, false],
  [{ until: NOW - 1 }, false],
  [{ rule: 'etcd-quorum', verdict: 'deny', user: 'alice' }, true],
  [{ rule: 'last-backend' }, false],
  [{ verdict: 'wait' }, false],
  [{ user: 'ali' }, false],
  [{ object: 'machine/prod/cp-2' }, true],
  [{ object: 'machine/prod' }, true],
  [{ object: 'cp-2' }, true],
  [{ object: 'machine/prod/cp' }, true],
  [{ object: 'cp-' }, true],
  [{ object: 'p-2' }, false],
  [{ object: 'machine/prod/cp-20' }, false],
])('the filter %j matches: %s', (filter, expected) => expect(select([entry()], filter).length > 0).toBe(expected));

test('a whole name is not taken for a prefix', () => {
  const decisions = [entry({ object: 'node/cp-1' }), entry({ object: 'node/cp-10' })];
  expect(select(decisions, { object: 'node/cp-1' })).toEqual([decisions[0]]);
});

test('the summary tells what enforce mode would have stopped from what it did', () => {
  const observed = (ifEnforced) => ({ mode: 'audit', outcome: 'observed', evidence: { ifEnforced } });
  const { summary: rows, unprotected } = summarize([
    entry({ ...observed('refused'), count: 2 }),
    entry({ ...observed('refused'), mode: 'warn', outcome: 'warned', count: 3, object: 'node/cp-1', user: 'bob' }),
    entry({ ...observed('delayed'), verdict: 'unknown' }),
    entry(),
    // Enforce mode lets all of these through.
    entry({ ...observed('warned'), verdict: 'unknown', object: 'pod/web/a' }),
    entry({ ...observed('overridden') }),
    entry({ outcome: 'overridden' }),
    entry({ outcome: 'warned', verdict: 'unknown' }),
    entry({ ...observed('warned'), mode: 'warn', outcome: 'warned', verdict: 'allow', object: 'pod/web/b' }),
    // Neither of these is a request that went through.
    entry({ outcome: 'warned', user: 'kube-interlock' }),
    entry({ outcome: 'warned', evidence: { step: 'refused' } }),
  ]);
  expect(unprotected).toMatchObject([
    { effect: 'warned', enforced: false, requests: 2, objects: ['pod/web/a', 'pod/web/b'] },
    { effect: 'warned', enforced: true, requests: 1 },
    { effect: 'overridden', enforced: false, requests: 1 },
    { effect: 'overridden', enforced: true, requests: 1 },
  ]);
  expect(rows).toMatchObject([
    {
      effect: 'refused',
      enforced: false,
      requests: 5,
      objects: ['node/cp-1', 'machine/prod/cp-2'],
      users: ['bob', 'alice'],
    },
    { effect: 'refused', enforced: true, requests: 1 },
    { effect: 'delayed', enforced: false, requests: 1 },
  ]);
});

describe('a stored segment', () => {
  const decode = (data) => decodeSegment({ metadata: { name: 's' }, data });

  test('of version 1 is read, past a damaged line', () => {
    const entries = `{"id":\n${JSON.stringify(entry())}`;
    expect(decode({ formatVersion: '1', sequence: '7', entries })).toMatchObject({
      sequence: 7,
      entries: [entry()],
      damaged: 1,
    });
  });

  test('of a newer version is not guessed at', () => {
    const segment = decode({ formatVersion: '2', sequence: '8', entries: JSON.stringify(entry()) });
    expect(segment).toMatchObject({ sequence: 8, entries: [], newerFormat: true });
  });
});
