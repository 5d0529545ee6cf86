import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { InputError } from '../../../src/base/errors.ts';
import { folderOf } from '../../support/cli.ts';
import { loadSaved } from '../../support/features.ts';

const NODE = { apiVersion: 'v1', kind: 'Node', metadata: { name: 'n' } };
const load = (text, notes = []) => loadSaved(folderOf({ out: text, 'node.json': NODE }), (line) => notes.push(line));
const etcdIn = async (text) => (await load(text)).evidence.controlPlane?.etcd;

const clusters = fc
  .uniqueArray(fc.record({ id: fc.bigInt(1n, 2n ** 64n - 1n), down: fc.boolean(), learner: fc.boolean() }), {
    selector: ({ id }) => id,
    minLength: 1,
    maxLength: 5,
  })
  .chain((members) =>
    fc
      .constantFrom('192.0.2.N', '[2001:db8::N]', 'etcd-N.example.test')
      .map((host) =>
        members.map((member, n) => ({ ...member, name: `cp-${n}`, url: `https://${host.replace('N', n + 1)}:2379` })),
      ),
  );

function table(headings, rows) {
  const widths = headings.map((_, column) => Math.max(...[headings, ...rows].map((row) => String(row[column]).length)));
  const border = `+${widths.map((width) => '-'.repeat(width + 2)).join('+')}+`;
  const line = (row) => `| ${row.map((cell, column) => String(cell).padStart(widths[column])).join(' | ')} |`;
  return [border, line(headings), border, ...rows.map(line), border];
}

/** What `member list`, `endpoint status` and `endpoint health` print, each with its stderr. */
function printed(members, version, form) {
  const print = (headings, rows) =>
    form === 'table' ? table(headings.split(','), rows) : rows.map((row) => row.join(', '));
  const up = members.filter(({ down }) => !down);
  const newer = version.startsWith('3.6');
  const sizes = newer ? ['3.6.0', '42 MB', '38 MB', '10%', '2.1 GB'] : ['42 MB'];
  const status = print(
    `ENDPOINT,ID,VERSION,${newer ? 'STORAGE VERSION,DB SIZE,IN USE,PERCENTAGE NOT IN USE,QUOTA' : 'DB SIZE'},IS LEADER,IS LEARNER,RAFT TERM,RAFT INDEX,RAFT APPLIED INDEX,ERRORS${newer ? ',DOWNGRADE TARGET VERSION,DOWNGRADE ENABLED' : ''}`,
    up.map(({ url, id, learner }, n) => [
      url,
      id.toString(16),
      version,
      ...sizes,
      n === 0,
      learner,
      7,
      901,
      900,
      '',
      ...(newer ? ['', false] : []),
    ]),
  );
  const failures = members.flatMap(({ url, down }) =>
    down
      ? [
          `{"level":"warn","msg":"retrying of unary invoker failed"}`,
          `Failed to get the status of endpoint ${url} (context deadline exceeded)`,
        ]
      : [],
  );
  return {
    'member list': print(
      'ID,STATUS,NAME,PEER ADDRS,CLIENT ADDRS,IS LEARNER',
      members.map(({ id, name, url, learner }) => [
        id.toString(16),
        'started',
        name,
        url.replace(/2379$/, '2380'),
        url,
        learner,
      ]),
    ),
    'endpoint status': [...failures, ...status],
    'endpoint health':
      form === 'table'
        ? print(
            'ENDPOINT,HEALTH,TOOK,ERROR',
            members.map(({ url, down }) => [url, !down, '9ms', down ? 'context deadline exceeded' : '']),
          )
        : members.map(
            ({ url, down }) =>
              `${url} is ${down ? 'unhealthy: failed to commit proposal: context deadline exceeded' : 'healthy: successfully committed proposal: took = 9ms'}`,
          ),
  };
}

const sessions = fc
  .record({
    members: clusters,
    version: fc.constantFrom('3.4.16', '3.5.26', '3.6.4'),
    form: fc.constantFrom('table', 'default'),
    prompt: fc.constantFrom('', '$ ', 'root@cp-1:~# ', 'sh-5.1# ', '[core@cp-1 ~]$ ', 'PS C:\\> '),
    indent: fc.constantFrom('', '    ', '> '),
    end: fc.constantFrom('\n', '\r\n', '\r\r\n', '\r', '  \n'),
    space: fc.constantFrom(' ', '\u00a0'),
  })
  .map(({ members, version, form, prompt, indent, end, space }) => {
    const lines = Object.entries(printed(members, version, form)).flatMap(([command, output]) => [
      ...(prompt ? [`${prompt}etcdctl ${command}`] : []),
      ...output.map((line) => indent + line.replaceAll(' ', space)),
    ]);
    return { members, text: lines.join(end) + end };
  });

describe("etcdctl's text", () => {
  test('gives the same members and health in every form and release, however it was pasted', async () => {
    await fc.assert(
      fc.asyncProperty(sessions, async ({ members, text }) => {
        const etcd = await etcdIn(text);
        const [down, up] = [true, false].map((state) => members.filter((member) => member.down === state));
        expect(etcd.members).toMatchObject(
          members.map(({ id, name, url, learner }) => ({ id, name, clientUrls: [url], learner })),
        );
        expect(etcd.statuses ?? []).toMatchObject(
          up.map(({ id, learner }) => ({
            memberId: id,
            learner,
            leader: up[0].id,
            dbSize: 42e6,
            appliedIndex: 900,
            errors: [],
          })),
        );
        expect(etcd.silent ?? []).toEqual(down.map(({ url }) => url));
        expect(etcd.health).toMatchObject(members.map(({ url, down }) => ({ endpoint: url, healthy: !down })));
      }),
      { seed: 1, numRuns: 200 },
    );
  });

  test('cut off anywhere, is refused by name or makes no member healthier', async () => {
    const outcomes = new Set();
    await fc.assert(
      fc.asyncProperty(sessions, fc.nat(), async ({ members, text }, at) => {
        const etcd = await etcdIn(text.slice(0, at % text.length)).catch((error) => error);
        outcomes.add(etcd instanceof Error);
        if (etcd instanceof Error)
          return void expect([etcd.constructor, etcd.message]).toEqual([
            InputError,
            expect.stringMatching(/out:\d+: /),
          ]);
        const working = [...(etcd?.statuses ?? []), ...(etcd?.health ?? []).filter(({ healthy }) => healthy)];
        expect(members.filter(({ down }) => !down).map(({ url }) => url)).toEqual(
          expect.arrayContaining(working.map(({ endpoint }) => endpoint)),
        );
      }),
      { seed: 1, numRuns: 300 },
    );
    expect(outcomes.size).toBe(2);
  });

  const row = 'cd590dae0f692213, started, cp-1, https://192.0.2.11:2380, https://192.0.2.11:2379, false';

  test.each([
    ["in Ansible's result", `ok: [cp-1] => {"stdout": "${row}"}`],
    ['with tabs', row.replaceAll(', ', '\t')],
    ['beside a row that can be read', `${row}\n${row.replaceAll(', ', ';')}`],
  ])('%s is reported', async (_, text) => {
    expect((await load(text)).gaps).toContainEqual(
      expect.objectContaining({ cause: expect.stringContaining("etcdctl's output") }),
    );
  });

  test.each([
    ['-w fields', '"ClusterID" : 11536870250279754812'],
    ['a row with a cell too few', row.replace(' cp-1,', '')],
  ])('%s is refused', (_, text) => expect(load(`\n${text}`)).rejects.toThrow(/out:2: cannot read/));

  test.each(['', '$ ', 'root@cp-1:~# ', '[core@cp-1 ~]$ ', 'PS C:\\> ', '➜  ~ ETCDCTL_API=3 '])(
    'the command behind "%s" shows that every member was asked',
    async (prompt) => {
      const answer = 'https://192.0.2.11:2379 is healthy: successfully committed proposal: took = 9ms';
      const askedAll = async (words) => (await etcdIn(`${prompt}etcdctl ${words}\n${answer}`)).askedAll;
      expect(await askedAll('--cacert ca.crt \\\n  endpoint health --cluster')).toBe(true);
      expect(await askedAll('endpoint health')).toBeUndefined();
    },
  );

  test("an alarm is found among a status's errors", async () => {
    const text =
      'https://192.0.2.11:2379, cd590dae0f692213, 3.5.26, 2.1 GB, true, false, 7, 9, 9, memberID:5 alarm:NOSPACE ';
    expect((await etcdIn(text)).statuses[0].errors).toEqual(['memberID:5 alarm:NOSPACE']);
  });
});
