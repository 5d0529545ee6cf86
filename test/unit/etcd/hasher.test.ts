import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Hasher } from '../../../src/etcd/hasher.ts';

const [PREVIOUS, LAST, NEWEST] = [100, 200, 300];

/** Members that were compacted to PREVIOUS and then to LAST. A scan takes a second of their clock. */
function etcdOf(...options) {
  const etcd = { now: 0, scans: [], scanning: 0, mostAtOnce: 0 };
  const members = options.map((given, index) => {
    const { version = '3.5.21', stored = 1, scanned = 2, revision = NEWEST, appliedIndex = revision } = given;
    const hash = async (at) => {
      if (at === PREVIOUS && stored) return { revision: at, compactRevision: 50, hash: stored };
      if (at < LAST) throw new Error('required revision has been compacted');
      etcd.scans.push(at);
      etcd.mostAtOnce = Math.max(etcd.mostAtOnce, ++etcd.scanning);
      await nextTurn();
      etcd.scanning--;
      etcd.now += 1000;
      given.onScan?.();
      return { revision: at, compactRevision: LAST, hash: scanned };
    };
    const value = async (_, at) => (given.neverCompacted ? undefined : String(at === LAST ? PREVIOUS : LAST));
    return { connection: { hash, value }, status: { memberId: BigInt(index), version, revision, appliedIndex } };
  });
  const hasher = new Hasher(() => etcd.now);
  etcd.hashes = async (signal = new AbortController().signal) =>
    (await hasher.hashesOf('', members, signal)).map(({ hash }) => hash);
  return etcd;
}

test('stored hashes that agree cost no scan', async () => {
  const etcd = etcdOf({}, {}, {});
  expect([await etcd.hashes(), etcd.scans]).toEqual([[1, 1, 1], []]);
});

test.each([
  ['a release that stores none', { version: '3.5.4' }],
  ['a member that has restarted', { stored: 0 }],
  ['a cluster that was never compacted', { neverCompacted: true }],
  ['a stored hash that differs', { stored: 9 }],
  ['a member that is missing writes', { appliedIndex: NEWEST + 5, revision: NEWEST - 1 }],
])('with %s, members are scanned one at a time, at a revision that all have', async (_, first) => {
  const etcd = etcdOf({ revision: NEWEST - 1, ...first }, {}, {});
  expect(await etcd.hashes()).toEqual([2, 2, 2]);
  expect(etcd).toMatchObject({ scans: Array(3).fill(NEWEST - 1), mostAtOnce: 1 });
});

test.each([
  ['agree', 2, 500],
  ['differ', 9, 50],
])('scans that %s serve until the members have rested', async (_, scanned, multiple) => {
  const etcd = etcdOf({ stored: 0, scanned }, {}, {});
  await etcd.hashes();
  etcd.now += 3000 * multiple - 1;
  expect([await etcd.hashes(), etcd.scans.length]).toEqual([[scanned, 2, 2], 3]);
  etcd.now += 1;
  await etcd.hashes();
  expect(etcd.scans).toHaveLength(6);
});

test('stored hashes from before a divergence do not clear it', async () => {
  const odd = { neverCompacted: true, scanned: 9 };
  const etcd = etcdOf(odd, {}, {});
  await etcd.hashes();
  odd.neverCompacted = false;
  expect(await etcd.hashes()).toEqual([9, 2, 2]);
});

test('once time is up, no further member is scanned', async () => {
  const deadline = new AbortController();
  const etcd = etcdOf({ stored: 0, onScan: () => deadline.abort() }, {}, {});
  expect([await etcd.hashes(deadline.signal), etcd.scans.length]).toEqual([[2], 1]);
});
