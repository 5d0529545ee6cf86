import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { headlineOf, receiptText } from '../../../src/cli/text/receipt.ts';
import { Screen } from '../../../src/cli/text/screen.ts';
import { pageOf } from '../../../src/cli/watch/page.ts';
import { exitCodeOf } from '../../../src/cli/watch/watched.ts';
import { Happenings, MOST_HAPPENINGS } from '../../../src/features/maintenance/watch/happenings.ts';
import { Probes } from '../../../src/features/maintenance/watch/probes.ts';
import { resultOf } from '../../../src/features/maintenance/watch/receipt.ts';
import { MOST_OUTAGES, Tally } from '../../../src/features/maintenance/watch/tally.ts';
import { Store } from '../../../src/kube/store.ts';
import { spawned } from '../../support/cli.ts';

/** One character a second: a dot worked, and an x failed. */
function tallyOf(seconds, target = 'apiservice/a') {
  const tally = new Tally(target);
  for (const [second, mark] of [...seconds].entries())
    tally.add({
      at: second * 1000,
      everyMs: 1000,
      connection: 'new',
      failure: mark === 'x' ? 'answered 503' : undefined,
    });
  return tally;
}
const spans = ({ outages }) => outages.map(({ from, to }) => [Date.parse(from) / 1000, Date.parse(to) / 1000]);

describe('a tally', () => {
  test.each([
    ['..xx..', [[2, 4]]],
    ['.x.x.x..', [[1, 6]]],
    [
      '.x....x.',
      [
        [1, 2],
        [6, 7],
      ],
    ],
    ['..xxx', [[2, 5]]],
    ['xx...', []],
  ])('makes of %s the outages %j', (seconds, expected) => {
    expect(spans(tallyOf(seconds).receipt(seconds.length * 1000))).toEqual(expected);
  });

  test('sets apart what failed before anything had worked', () => {
    const failingAtStart = { cause: 'answered 503', until: new Date(2000).toISOString() };
    expect(tallyOf('xx.x').receipt(4000)).toMatchObject({ sent: 2, failed: 1, failingAtStart });
  });

  test('ends an outage at the first request that worked, though a timeout is heard of last', () => {
    const tally = tallyOf('.');
    for (const at of [2000, 3000]) tally.add({ at, connection: 'new' });
    tally.add({ at: 1000, connection: 'reused', failure: 'timed out' });
    expect(spans(tally.receipt(9000))).toEqual([[1, 2]]);
  });

  test("puts a pod's late failures where they were sent, with each error", () => {
    const tally = tallyOf('.'.repeat(100) + 'x.');
    for (const [at, failure] of [[5100, 'refused'], [6100, 'timed out'], [6200, 'timed out'], [6500]])
      tally.add({ at, connection: 'new', failure });
    const receipt = tally.receipt(102_000);
    expect(spans(receipt)).toEqual([
      [5.1, 6.5],
      [100, 101],
    ]);
    expect(receipt.outages[0].errors).toEqual([
      { text: 'refused', count: 1 },
      { text: 'timed out', count: 2 },
    ]);
  });

  test('keeps no more of a day than of an hour, and still counts it all', () => {
    const [hour, day] = [360, 8640].map((times) => tallyOf('.....x....'.repeat(times)).receipt(0));
    expect([hour.outages.length, day.outages.length]).toEqual([MOST_OUTAGES, MOST_OUTAGES]);
    expect(day).toMatchObject({ sent: 86_400, failed: 8640, outagesLeftOut: 8640 - MOST_OUTAGES });
  });
});

function receiptOf(tallies, exitCode = 0, end = 4000) {
  const [command, targets] = [{ program: 'patch', exitCode }, tallies.map((tally) => tally.receipt(end))];
  const [from, to] = [0, end].map((ms) => new Date(ms).toISOString());
  const result = resultOf(targets, 'apiserver/home', command);
  return { cluster: 'c', result, command, from, to, targets, happenings: [], gaps: [] };
}

test.each([
  ['....', '....', 0, 0, /^No outage: 0 of 8 requests failed in 4s\.$/],
  ['....', '.x..', 0, 1, /^1 outage: 1 of 8/],
  ['....', '....', 7, 7, /^patch failed with exit code 7: 0 of 8/],
  ['.x..', '....', 7, 7, /^patch failed with exit code 7, and 1 outage: 1 of 8/],
  ['xxxx', 'xxxx', 0, 1, /^Not measured.*no request worked/],
  ['xxxx', '....', 0, 1, /^Not measured/],
  ['....', 'xxxx', 0, 0, /^No outage.* 1 target was not probed throughout/],
])('the address %s, an API %s and a command that exits %i end in %i', (home, api, exitCode, expected, headline) => {
  const receipt = receiptOf([tallyOf(home, 'apiserver/home'), tallyOf(api)], exitCode);
  expect([exitCodeOf(receipt), headlineOf(receipt)]).toEqual([expected, expect.stringMatching(headline)]);
});

test('what was probed, only seen, out of rotation and not watched each look different', () => {
  const [server, service] = [new Tally('apiserver/192.0.2.11:6443'), new Tally('service/a/b')];
  server.host = 'cp-1';
  for (let at = 0; at < 20_000; at += 200) {
    if (at < 10_000) for (const tally of [server, service]) tally.add({ at, connection: 'new' });
    else server.outOfRotation(at, 200);
    service.add({ at });
  }
  const receipt = receiptOf([server, service], 0, 30_000);

  expect(receipt.targets.map(({ periods }) => periods.map(({ state }) => state))).toEqual([
    ['probed', 'out-of-rotation', 'unknown'],
    ['probed', 'endpoints-only', 'unknown'],
  ]);
  expect(receipt.targets[1]).toMatchObject({ sent: 50, endpoints: { sent: 100, failed: 0 } });
  const text = receiptText(new Screen({}), receipt).join('\n');
  expect(text).toMatch(/apiserver\/cp-1 +0 of 50 +10s out of rotation, 9.8s not watched/);
  expect(text).toMatch(/service\/a\/b +0 of 50 +10s only seen in its endpoints/);
  const bars = [...pageOf(receipt).matchAll(/fill="(#\w+)"><title>/g)];
  expect(new Set(bars.map(([, fill]) => fill)).size).toBe(4);
});

describe.each(['API server', 'URL'])('a request to an %s', (kind) => {
  const answer = (response) => response.end();
  const close = ({ socket }) => socket.end();
  const reset = ({ socket }) => socket.resetAndDestroy();
  const refuse = (response) => response.writeHead(500).end('{"kind":"Status","message":"etcdserver: leader changed"}');
  const failed = (text) => ({ failure: expect.stringContaining(text) });

  test.each([
    ['is tried again if its kept connection is closed', [answer, close, answer], { retried: true }],
    ['is tried again only once', [answer, close, close], failed('socket hang up')],
    ['fails if its kept connection is reset', [answer, reset], failed('ECONNRESET')],
    ['fails if a connection that was never used is closed', [close], failed('socket hang up')],
    ['fails with the text of its Status', [refuse], { failure: 'answered 500: etcdserver: leader changed' }],
  ])('%s', async (_, script, expected) => {
    const steps = [...script];
    const server = createServer((_, response) => (steps.shift() ?? answer)(response));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = `http://127.0.0.1:${server.address().port}`;
    const kubeConfig = { getCurrentCluster: () => ({ server: url }), applyToHTTPSOptions: () => undefined };
    const probes = new Probes({ kubeConfig }, [new URL(url)]);
    onTestFinished(() => [probes, server].forEach((one) => one.close()));
    const probe = probes.all(new Store()).at(kind === 'URL' ? 1 : 0);

    if (script.length > 1) expect(await probe.send('reused')).toEqual({ retried: false });
    expect(await probe.send('reused')).toEqual(expected);
  });
});

test('only the latest happenings are kept, and an outage gets those just before it', () => {
  const happenings = new Happenings();
  for (let second = 0; second < 5000; second++)
    happenings.decided({ lastAt: new Date(second * 1000).toISOString(), message: String(second) });
  expect(happenings.list()).toHaveLength(MOST_HAPPENINGS);
  expect(happenings.before(4_500_000).map(({ at }) => Date.parse(at) / 1000)).toEqual([4497, 4498, 4499, 4500, 4501]);
});

test("the cluster's words stay text, on the page and on a terminal", () => {
  const odd = '"><img src=x>\x1b[2J';
  const [from, to] = [new Date(0).toISOString(), new Date(9000).toISOString()];
  const happenings = [{ at: from, what: odd }];
  const counts = { sent: 2, failed: 1 };
  const outages = [{ from, to, failed: 1, cause: odd, errors: [{ text: odd, count: 2 }], before: happenings }];
  const target = { target: odd, ...counts, connections: { new: counts, reused: counts }, outages, outagesLeftOut: 1 };
  const targets = [{ ...target, host: odd, notProbed: odd, periods: [], failingAtStart: { cause: odd } }];
  const receipt = {
    cluster: odd,
    result: 'command-failed',
    from,
    to,
    command: { program: odd, exitCode: 1 },
    targets,
    happenings,
    gaps: [odd],
  };

  const page = pageOf(receipt);
  expect(page).toContain('&quot;&gt;&lt;img src=x&gt;\\u001b[2J');
  expect(page).not.toContain('<img');
  expect(page + receiptText(new Screen({}), receipt).join('\n')).not.toContain('\x1b');
});

test('a URL that is not one is refused without being repeated', async () => {
  const { code, stderr } = await spawned(['watch', '--url', 'ftp://user:hunter2@files.example.test']);
  expect([code, stderr]).toEqual([2, expect.stringContaining('--url takes an http or https URL')]);
  expect(stderr).not.toContain('hunter2');
});
