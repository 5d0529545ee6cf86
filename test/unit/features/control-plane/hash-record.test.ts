import { expect, test } from 'vitest';
import { recordedHashes, recordHashes } from '../../../../src/features/control-plane/members/hash-record.ts';

const hashes = [
  { endpoint: 'https://192.0.2.11:2379', memberId: 2n ** 64n - 1n, revision: 9, compactRevision: 5, hash: 7 },
];
const workload = { namespace: 'default', name: 'prod' };

function homeWith(data = {}) {
  const client = { get: async () => ({ data }), patch: async (_, __, body) => Object.assign(data, body.data) };
  return { client, namespace: 'guard', now: () => 1000 };
}

test("a record is one cluster's, keeps a 64-bit id, and lasts until it lapses or is removed", async () => {
  const home = homeWith();
  await recordHashes(home, workload, { hashes, until: 2000 });
  expect(await recordedHashes(home, workload)).toEqual(hashes);
  expect(await recordedHashes(home, undefined)).toBeUndefined();
  expect(await recordedHashes({ ...home, now: () => 2000 }, workload)).toBeUndefined();
  await recordHashes(home, workload, undefined);
  expect(await recordedHashes(home, workload)).toBeUndefined();
});

test.each(['{', '{"until":2000,"hashes":[{}]}'])('the damaged record %s counts as none', async (own) => {
  expect(await recordedHashes(homeWith({ own }), undefined)).toBeUndefined();
});
