import { describe, expect, test } from 'vitest';
import { contentsOf } from '../../support/cases.ts';
import { folderOf, inProcess, jsonOf } from '../../support/cli.ts';

/** Three Ready hosts with their pods, and no output of etcdctl. */
const { objects } = contentsOf('everyday-etcdctl-handshake');
const ALL = [1, 2, 3];
const LOOPBACK = 'https://127.0.0.1:2379';

const url = (n) => `https://192.0.2.1${n}:2379`;
const member = (n, { id = `a${n}`, urls = [url(n)] } = {}) =>
  `${id}, started, cp-${n}, https://192.0.2.1${n}:2380, ${urls.join()}, false\n`;
const status = (n, { at = url(n), id = `a${n}`, size = '42 MB', errors = '' } = {}) =>
  `${at}, ${id}, 3.5.26, ${size}, ${n === 1}, false, 7, 9, 9, ${errors}\n`;
const healthy = (at) => `${at} is healthy: successfully committed proposal: took = 9ms\n`;
const unhealthy = (at, error = 'context deadline exceeded') =>
  `${at} is unhealthy: failed to commit proposal: ${error}\n`;
const silent = (at) => `Failed to get the status of endpoint ${at} (context deadline exceeded)\n`;
const warning = (at, cause) =>
  `${JSON.stringify({ level: 'warn', msg: 'retrying of unary invoker failed', target: `etcd-endpoints://0xc0001/${at.slice(8)}`, error: `last connection error: ${cause}` })}\n`;
const BAD_NAME = 'transport: authentication handshake failed: x509: certificate is valid for 127.0.0.1';
const each = (line, hosts = ALL) => hosts.map((n) => line(n)).join('');
const second = (n) => `https://198.51.100.${n}:2379`;
const members = each(member);
const twoUrls = each((n) => member(n, { urls: [url(n), second(n)] }));

// Each row: the files, the members of cp-1 to cp-3, and the verdict on cp-2.
// prettier-ignore
const ROWS = [
  ['one client URL of two answers', [twoUrls, each((n) => healthy(url(n)) + unhealthy(second(n)))], 'up up up', 'allow'],
  ['only the second answers', [twoUrls, each((n) => silent(url(n)) + healthy(second(n)))], 'up up up', 'allow'],
  ['neither answers', [twoUrls, each((n) => healthy(url(n)), [1, 2]) + unhealthy(url(3)) + unhealthy(second(3))], 'up up down', 'deny'],
  ['the later answer of one URL counts', [members, each((n) => healthy(url(n))) + unhealthy(url(3))], 'up up down', 'deny'],
  ['every member lists loopback', [each((n) => member(n, { urls: [LOOPBACK, url(n)] })), healthy(LOOPBACK) + each((n) => healthy(url(n)), [1, 2]) + unhealthy(url(3))], 'up up down', 'deny'],
  ['each status is from loopback', [members, each((n) => status(n, { at: LOOPBACK }))], 'up up up', 'allow'],
  ['the same, with no list', [each((n) => status(n, { at: LOOPBACK }))], 'up up up', 'allow'],
  ['one status from loopback, with no list', [status(1, { at: LOOPBACK })], '? ? ?', 'unknown'],
  ['one of those has an alarm', [each((n) => status(n, { at: LOOPBACK, errors: n === 3 ? 'memberID:163 alarm:NOSPACE' : '' }))], '? ? ?', 'unknown'],
  ['a failed handshake beside two answers', [members, warning(url(1), BAD_NAME) + silent(url(3)) + each(status, [1, 2])], 'up up ?', 'unknown'],
  ['its warning is in another file', [members, warning(url(3), BAD_NAME), each((n) => healthy(url(n)), [1, 2]) + unhealthy(url(3))], 'up up ?', 'unknown'],
  ['a failed handshake, and then an answer', [members, each((n) => warning(url(n), BAD_NAME) + unhealthy(url(n))), each(status)], 'up up up', 'allow'],
  ['no password', [members, each((n) => unhealthy(url(n), 'etcdserver: user name is empty'))], '? ? ?', 'unknown'],
  ['no answer at all, from hosts that are Ready', [members, each((n) => unhealthy(url(n)))], '? ? ?', 'unknown'],
  ['a handshake that hangs', [members, warning(url(3), 'authentication handshake failed: context deadline exceeded') + silent(url(3)) + each(status, [1, 2])], 'up up down', 'deny'],
  ['a refused connection', [members, warning(url(3), 'connect: connection refused') + silent(url(3)) + each(status, [1, 2])], 'up up down', 'deny'],
  ['two lists in one file', [`${each(member, [1, 2])}on cp-3\n${member(3, { id: 'b3' })}${each(status, [1, 2])}`], 'up up none', 'deny'],
  ['a wiped member is still listed', [members + each(status, [1, 2]), member(3, { id: 'b3' }) + status(3, { id: 'b3' })], 'up up down', 'deny'],
  ['each host has a cluster of its own', ALL.map((n) => member(n) + status(n)), undefined, 'unknown'],
  ['only the wiped host was asked', [member(3) + status(3)], 'none none ?', 'unknown'],
  ['the longer list is from before a restore', [members, member(1, { id: 'b1' }) + status(1, { id: 'b1' })], '? ? ?', 'unknown'],
];

const stateOf = ({ member }) => (!member ? 'none' : member.unknown ? '?' : member.healthy ? 'up' : 'down');
const savedWith = (files, kept = objects) => folderOf({ ...files, objects: kept });

describe("what etcdctl's output says of the members", () => {
  test.each(ROWS)('%s', async (_, files, states, verdict) => {
    const from = savedWith(files);
    const { hosts, findings } = await jsonOf(['check', '--from', from]);
    if (states) expect(hosts.map(stateOf).join(' ')).toBe(states);
    expect(JSON.stringify(findings)).not.toMatch(/lost quorum|snapshot|member remove/);
    expect(await jsonOf(['can-remove', 'node/cp-2', '--from', from])).toMatchObject({ verdict });
  });

  test('where nothing shows which cluster is the right one, no host is blamed', async () => {
    const { findings } = await jsonOf(['check', '--from', savedWith(ALL.map((n) => member(n) + status(n)))]);
    expect(findings.filter(({ severity }) => severity !== 'info')).toMatchObject([
      { rule: 'etcd-membership', object: 'etcd', message: expect.stringContaining('3 etcd clusters') },
    ]);
  });

  test.each([
    [{ size: '2.0 GB' }, 'etcd-capacity'],
    [{ errors: 'etcdserver: no leader' }, 'etcd-quorum'],
  ])('a status from loopback with %j is reported, beside Nodes that it cannot be placed on', async (fault, rule) => {
    const nodes = objects.filter(({ kind }) => kind === 'Node');
    const from = savedWith([status(2, { at: LOOPBACK, ...fault })], nodes);
    const { findings, etcd } = await jsonOf(['check', '--from', from]);
    expect(findings.filter(({ severity }) => severity !== 'info')).toMatchObject([{ rule }]);
    expect(etcd).toMatchObject({ external: false, voters: 0 });
    expect(await jsonOf(['can-remove', 'node/cp-2', '--from', from])).toMatchObject({ verdict: 'unknown' });
  });
});

test('what was not saved is unknown, and not "no"', async () => {
  const kept = objects.filter(({ kind, metadata }) => ['Node', 'Pod'].includes(kind) && metadata.name !== 'etcd-cp-3');
  const from = savedWith([], kept);
  const [check, shown] = [await inProcess(['check', '--from', from]), await inProcess(['status', '--from', from])];
  expect(check.stdout).toMatch(/^cp-3 +unknown +ready +unknown$/m);
  expect((await jsonOf(['check', '--from', from])).hosts[0].apiServer).toEqual({ ready: true });
  expect(shown.stdout).toMatch(/Which Services are protected is unknown.*cp-1 +unknown/s);
});
