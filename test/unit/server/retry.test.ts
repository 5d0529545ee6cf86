import { expect, test, vi } from 'vitest';
import { retry } from '../../../src/server/retry.ts';

test('work that throws is logged once, and started again', async () => {
  const log = { error: vi.fn() };
  let attempts = 0;
  const result = await retry('a step', log, new AbortController().signal, async () => {
    if (++attempts < 3) throw new Error('boom');
    return 'done';
  });
  expect([result, attempts]).toEqual(['done', 3]);
  expect(log.error.mock.calls).toEqual([[{ cause: 'boom' }, 'a step failed; retrying']]);
});
