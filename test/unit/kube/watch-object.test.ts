import { PassThrough } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { watchObject } from '../../../src/kube/reflector.ts';

test('calls back for changes and failures, and not for a bookmark or a watch that is renewed', async () => {
  const event = (type, resourceVersion) => `${JSON.stringify({ type, object: { metadata: { resourceVersion } } })}\n`;
  const answers = [event('ADDED', '1') + event('BOOKMARK', '2'), '', event('ERROR'), ''];
  const stop = new AbortController();
  const onChange = vi.fn();
  const asked = [];
  const stream = async (_, { resourceVersion }) => {
    if (asked.push([resourceVersion, onChange.mock.calls.length]) === answers.length) stop.abort();
    return new PassThrough().end(answers[asked.length - 1]);
  };
  const get = async () => ({ metadata: { resourceVersion: 'listed' } });
  await watchObject({ get, stream }, { path: '/secrets', name: 'one' }, onChange, stop.signal);
  expect(asked).toEqual([
    ['listed', 1],
    ['2', 2],
    ['2', 2],
    ['listed', 4],
  ]);
});
