import { expect, test, vi } from 'vitest';
import { supervise } from '../../../src/manager/supervise.ts';

test('work that throws is logged once, stopped, and started again', async () => {
  const log = { error: vi.fn() };
  const attempts = [];
  const result = await supervise('a duty', log, new AbortController().signal, async (signal) => {
    if (attempts.push(signal) < 3) throw new Error('boom');
    return 'done';
  });
  expect(result).toBe('done');
  expect(attempts.map(({ aborted }) => aborted)).toEqual([true, true, false]);
  expect(log.error.mock.calls).toEqual([[{ cause: 'boom' }, 'a duty failed; retrying']]);
});
