import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { overrideFault, overrideOn } from '../../../src/engine/override.ts';
import { commandsAgainst } from '../../support/api-server.ts';
import { NOW, parsed } from '../../support/view.ts';

const HOUR = 3_600_000;
const PREFIX = 'kube-interlock.dev/override-';

/** Overrides a Node on an API server whose clock is `skew` ahead, and resolves with the patch and that server's time. */
async function overrideWith(skew, duration) {
  let patched;
  const server = createServer(async (request, response) => {
    if (request.method === 'PATCH') patched = { patch: JSON.parse(await text(request)), now: Date.now() + skew };
    response.setHeader('date', new Date(Date.now() + skew).toUTCString()).end('{"metadata":{}}');
  });
  const run = await commandsAgainst(server);
  await run('override', 'node/a', '--reason', 'x', '--for', duration);
  return patched;
}

test.each([
  [2 * HOUR, '30m', HOUR / 2],
  [-2 * HOUR, '30m', HOUR / 2],
  [-2 * HOUR, '24h', 24 * HOUR],
])("with the API server's clock %i ms ahead, --for %s lasts that long by it", async (skew, duration, ms) => {
  const { patch, now } = await overrideWith(skew, duration);
  const { until } = overrideOn({ kind: 'Node', ...patch }, now) ?? {};
  expect(Math.abs(Date.parse(until) - now - ms)).toBeLessThan(60_000);
});

test.each([
  ['a week before its end', 7 * 24 * HOUR, false],
  ['a day before its end', 24 * HOUR, true],
])('an hour before its end, is an override in force that was set %s?', (_, ms, expected) => {
  const annotations = { [`${PREFIX}reason`]: 'x', [`${PREFIX}until`]: new Date(NOW + HOUR).toISOString() };
  const entry = (time, key) => ({
    time: new Date(time).toISOString(),
    fieldsV1: { 'f:metadata': { 'f:annotations': { [`f:${key}`]: {} } } },
  });
  const managedFields = [entry(NOW - 100 * HOUR, 'other'), entry(NOW + HOUR - ms, `${PREFIX}until`)];
  for (const kind of ['Node', 'ConfigMap']) {
    // A dump holds what was parsed, and is parsed again.
    const object = parsed(parsed({ apiVersion: 'v1', kind, metadata: { name: 'a', annotations, managedFields } }));
    expect([overrideOn(object, NOW) !== undefined, overrideFault(object, NOW) === undefined]).toEqual([
      expected,
      expected,
    ]);
  }
});
