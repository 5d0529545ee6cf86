import { describe, expect, test } from 'vitest';
import { receiptText } from '../../../src/cli/text/receipt.ts';
import { Screen } from '../../../src/cli/text/screen.ts';
import { pageOf } from '../../../src/cli/watch/page.ts';
import { Happenings, MOST_HAPPENINGS } from '../../../src/features/maintenance/watch/happenings.ts';
import { MOST_OUTAGES, Tally } from '../../../src/features/maintenance/watch/tally.ts';
import { spawned } from '../../support/cli.ts';

/** One character a second: a dot worked, and an x failed. */
function tallyOf(seconds) {
  const tally = new Tally('apiservice/a');
  for (const [second, mark] of [...seconds].entries())
    tally.add({ at: second * 1000, connection: 'new', failure: mark === 'x' ? 'answered 503' : undefined });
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

  test('keeps no more of a day than of an hour, and still counts it all', () => {
    const [hour, day] = [360, 8640].map((times) => tallyOf('.....x....'.repeat(times)).receipt(0));
    expect([hour.outages.length, day.outages.length]).toEqual([MOST_OUTAGES, MOST_OUTAGES]);
    expect(day).toMatchObject({ sent: 86_400, failed: 8640, outagesLeftOut: 8640 - MOST_OUTAGES });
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
  const outages = [{ from, to, failed: 1, cause: odd, before: happenings }];
  const target = { target: odd, ...counts, connections: { new: counts, reused: counts }, outages, outagesLeftOut: 1 };
  const targets = [{ ...target, failingAtStart: { cause: odd } }];
  const receipt = { cluster: odd, from, to, command: { program: odd, exitCode: 0 }, targets, happenings, gaps: [odd] };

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
