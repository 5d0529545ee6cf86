import { isSafeNumber, parse } from 'lossless-json';
import { describe, expect, test } from 'vitest';
import { InputError } from '../../../src/base/errors.ts';
import { readEtcdctl } from '../../../src/etcd/etcdctl.ts';
import { joinParts } from '../../../src/etcd/join.ts';
import { clusterOf, healthy, judged, removal } from '../features/control-plane/fixtures.ts';

const read = (text) =>
  readEtcdctl(parse(text, null, (digits) => (isSafeNumber(digits) ? Number(digits) : BigInt(digits))));
const HEADER = '"header":{"cluster_id":11536870250279754812,"member_id":14796873091936494099,"revision":9}';

describe("etcdctl's output", () => {
  test('ids keep all 64 bits, in decimal or with --hex', () => {
    const { members } = read(
      `{${HEADER},"members":[{"ID":14796873091936494099},{"ID":"cd590f3e6c8a1213","isLearner":true}]}`,
    );
    expect(members).toMatchObject([
      { id: 14796873091936494099n, name: '', clientUrls: [] },
      { id: 0xcd590f3e6c8a1213n, learner: true },
    ]);
  });

  test.each([
    [`[{"Endpoint":"a","Status":{${HEADER}}}]`, { statuses: [{ leader: 0n, revision: 9 }] }],
    [`[{"Endpoint":"a","HashKV":{${HEADER},"hash":5,"compact_revision":-1}}]`, { hashes: [{ revision: 9, hash: 5 }] }],
    [`[{"Endpoint":"a","HashKV":{${HEADER},"hash":5,"hash_revision":7}}]`, { hashes: [{ revision: 7 }] }],
    ['[{"endpoint":"a","health":false,"took":"5s","error":"late"}]', { health: [{ healthy: false, error: 'late' }] }],
    [`{${HEADER},"alarms":[{"memberID":4,"alarm":2}]}`, { alarms: [{ memberId: 4n, alarm: 'CORRUPT' }] }],
    [`{${HEADER}}`, { alarms: [] }],
  ])('recognises %s', (text, expected) => expect(read(text)).toMatchObject(expected));

  test.each(['{}', '[]', 'null', '[1]', '{"members":[]}', `{${HEADER},"kvs":[]}`])('passes over %s', (text) => {
    expect(read(text)).toBeUndefined();
  });

  test('names the field of a malformed document', () => {
    expect(() => read(`{${HEADER},"members":[{"ID":true}]}`)).toThrow(InputError);
    expect(() => read(`{${HEADER},"members":[{"ID":true}]}`)).toThrow('members.0.ID');
    expect(() => read('[{"Endpoint":"a","Status":{"header":{"revision":null}}}]')).toThrow('header.revision');
  });

  test('files from several hosts add up, and a member in none of them did not answer', () => {
    const verdictWith = (...hosts) => {
      const parts = hosts.map((n) => read(`[{"endpoint":"192.0.2.1${n}:2379","health":true}]`));
      const { health } = joinParts(parts);
      const view = clusterOf(healthy(3), { etcd: { statuses: undefined, health } });
      return judged(view, removal('delete-machine', 2, healthy(3))).verdict;
    };
    expect([verdictWith(1, 2, 3), verdictWith(1, 2)]).toEqual(['allow', 'deny']);
  });
});
