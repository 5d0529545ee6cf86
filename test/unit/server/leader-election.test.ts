import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ApiError } from '../../../src/kube/api/errors.ts';
import { LeaderElection } from '../../../src/server/leader-election.ts';

/** Replicas of one Lease, on fake timers. The lab covers the real API server; this covers the timing. */
function electorate() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => vi.useRealTimers());
  let lease;
  let version = 0;
  const leaders = new Set();
  const history = [];
  const join = (identity, skewMs = 0) => {
    const replica = { cutOff: false, stop: new AbortController() };
    const call = (act) => async (_, body) => {
      if (replica.cutOff) throw new Error('no route');
      return act(body);
    };
    const write = call((body) => {
      if (body.metadata.resourceVersion !== (lease?.metadata.resourceVersion ?? ''))
        throw new ApiError(409, 'conflict');
      return (lease = { ...body, metadata: { ...body.metadata, resourceVersion: String(++version) } });
    });
    const get = call(() => lease ?? Promise.reject(new ApiError(404, 'not found')));
    void new LeaderElection({
      ...{ identity, namespace: 'guard', client: { get, create: write, replace: write } },
      ...{ now: () => Date.now() + skewMs, log: { info: vi.fn(), error: vi.fn() }, annotations: () => ({}) },
      async lead(signal) {
        history.push([...leaders.add(identity)]);
        await once(signal, 'abort');
        leaders.delete(identity);
      },
    }).run(replica.stop.signal);
    return replica;
  };
  return { join, leaders, history, pass: (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000) };
}

test('a leader that is cut off stops before another begins, whatever their clocks say', async () => {
  const { join, leaders, history, pass } = electorate();
  const behind = join('behind', -3_600_000);
  join('ahead', 3_600_000);
  await pass(60);
  expect(history).toEqual([['behind']]);
  behind.cutOff = true;
  await pass(12);
  expect(leaders.size).toBe(0);
  await pass(8);
  behind.cutOff = false;
  await pass(60);
  expect(history).toEqual([['behind'], ['ahead']]);
});

test('a leader that exits hands over at once', async () => {
  const { join, history, pass } = electorate();
  const first = join('first');
  join('second');
  await pass(5);
  first.stop.abort();
  await pass(2);
  expect(history).toEqual([['first'], ['second']]);
});
