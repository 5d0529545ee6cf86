import { pino } from 'pino';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { Controller } from '../../../src/kube/controller.ts';

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setImmediate', 'performance'] });
  return () => vi.useRealTimers();
});

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const taking = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function start(reconciler) {
  const [keys, lines, failures] = [[], [], []];
  const controller = new Controller({
    name: 'test',
    watch() {},
    ...reconciler,
    reconcile: (key, ...rest) => (keys.push(key), reconciler.reconcile?.(key, ...rest)),
  });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
  const stopped = controller.run(stop.signal, { log, onReconciled: (_, __, failed) => failures.push(failed) });
  return { controller, keys, lines, failures, stop, stopped };
}

test('a key that is enqueued many times during its step runs once more, and never beside itself', async () => {
  const { controller, keys } = start({ workers: 4, reconcile: () => taking(100) });
  controller.enqueue('a');
  await pass(10);
  for (let count = 0; count < 5; count++) controller.enqueue('a');
  await pass(10);
  expect(keys).toEqual(['a']);
  await pass(1000);
  expect(keys).toEqual(['a', 'a']);
});

test('keys beyond the workers wait in order, and count as depth', async () => {
  const { controller, keys } = start({ workers: 2, reconcile: () => taking(100) });
  for (const key of 'abcde') controller.enqueue(key);
  await pass(10);
  expect([keys, controller.depth]).toEqual([['a', 'b'], 3]);
  await pass(1000);
  expect([keys.join(''), controller.depth]).toEqual(['abcde', 0]);
});

test('requeueAfter brings a key back, and an earlier request replaces it', async () => {
  const { controller, keys } = start({ watch: undefined, reconcile: () => ({ requeueAfter: 1000 }) });
  await pass(1500);
  expect(keys).toEqual(['', '']);
  controller.enqueue('', 100);
  await pass(900);
  expect(keys).toHaveLength(3);
});

test('work that throws is logged once and tried again, and events do not cut its backoff short', async () => {
  let broken = true;
  const { controller, keys, lines, failures } = start({
    reconcile(key) {
      if (key === 'bad' && broken) throw new Error('boom');
    },
  });
  for (let count = 0; count < 100; count++, await pass(10)) controller.enqueue('bad');
  expect(keys.length).toBeGreaterThan(2);
  expect(keys.length).toBeLessThan(6);
  controller.enqueue('good');
  await pass(5);
  expect(keys).toContain('good');
  broken = false;
  await pass(10_000);
  expect([keys.at(-1), failures[0], failures.at(-1)]).toEqual(['bad', true, false]);
  expect(lines).toMatchObject([{ controller: 'test', key: 'bad', cause: 'boom' }]);
});

test('stopping waits for the step under way, and starts no other', async () => {
  const { controller, keys, stop, stopped } = start({ reconcile: () => taking(100) });
  const ended = vi.fn();
  void stopped.then(ended);
  for (const key of 'ab') controller.enqueue(key);
  await pass(10);
  stop.abort();
  await pass(10);
  expect(ended).not.toHaveBeenCalled();
  await pass(1000);
  expect([ended.mock.calls.length, keys]).toEqual([1, ['a']]);
});

test.each([
  ['never ends', () => new Promise(() => {}), true],
  ['keeps failing, as while the API server is away', () => taking(30_000).then(() => Promise.reject('away')), false],
  [
    'is long and reports progress',
    async (_, signal, progress) => {
      for (; !signal.aborted; progress()) await taking(60_000);
    },
    false,
  ],
])('a step that %s', async (_, reconcile, stalled) => {
  const { controller } = start({ watch: undefined, reconcile });
  await pass(20 * 60_000);
  expect(controller.stalled).toBe(stalled);
});
