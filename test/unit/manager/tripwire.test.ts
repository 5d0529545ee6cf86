import { PassThrough } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { tripwire } from '../../../src/manager/tripwire.ts';

test('rings for changes and failures, and not for a bookmark or a watch that is renewed', async () => {
  const event = (type, resourceVersion) => `${JSON.stringify({ type, object: { metadata: { resourceVersion } } })}\n`;
  const answers = [event('ADDED', '1') + event('BOOKMARK', '2'), '', event('ERROR'), ''];
  const stop = new AbortController();
  const ring = vi.fn();
  const asked = [];
  const stream = async (_, { resourceVersion }) => {
    if (asked.push([resourceVersion, ring.mock.calls.length]) === answers.length) stop.abort();
    return new PassThrough().end(answers[asked.length - 1]);
  };
  const get = async () => ({ metadata: { resourceVersion: 'listed' } });
  await tripwire({ get, stream }, { collection: '/secrets', name: 'one' }, ring, stop.signal);
  expect(asked).toEqual([
    ['listed', 1],
    ['2', 2],
    ['2', 2],
    ['listed', 4],
  ]);
});
