import { pino } from 'pino';
import { describe, expect, test, vi } from 'vitest';
import { Aggregator } from '../../../src/audit/aggregator.ts';
import { Metrics } from '../../../src/audit/metrics.ts';
import { createAuditTrail } from '../../../src/audit/recorder.ts';
import { ApiError } from '../../../src/kube/api/errors.ts';
import { NOW } from '../../support/view.ts';

const decision = (fields = {}, name = 'a') => ({
  rule: 'last-backend',
  verdict: 'wait',
  outcome: 'delayed',
  mode: 'enforce',
  user: 'alice',
  action: 'evict',
  object: { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'web', name, uid: 'u' } },
  message: 'it is 100%s the last backend.',
  ...fields,
});

function recorderWith(client) {
  const state = { time: NOW, lines: [], metrics: new Metrics() };
  const log = pino({}, { write: (line) => state.lines.push(JSON.parse(line)) });
  const store = client && { client, namespace: 'guard', identity: 'replica-1' };
  const { record, controller, close } = createAuditTrail({ log, metrics: state.metrics, now: () => state.time, store });
  return Object.assign(state, { record, run: (signal) => controller.run(signal, { log }).then(close) });
}

/** Takes every write, unless `refuse` throws. */
function emptyCluster(refuse = () => undefined) {
  const created = [];
  const notFound = () => Promise.reject(new ApiError(404, 'not found'));
  return {
    created,
    get: (path) => (path.endsWith('/configmaps') ? Promise.resolve({ items: [], metadata: {} }) : notFound()),
    patch: notFound,
    async create(path, body) {
      refuse(path);
      return created.push({ path, body });
    },
  };
}

describe('the log', () => {
  test('has who, what, the rule, the verdict and the evidence', () => {
    const { record, lines } = recorderWith();
    record(decision({ evidence: { ready: 1 } }));
    expect(lines).toMatchObject([
      {
        audit: true,
        rule: 'last-backend',
        verdict: 'wait',
        user: 'alice',
        object: 'pod/web/a',
        evidence: { ready: 1 },
        msg: 'it is 100%s the last backend.',
      },
    ]);
  });

  test('gets a few lines from a drain that retries for an hour, and every try is counted', async () => {
    const recorder = recorderWith();
    for (let tries = 0; tries < 720; tries++, recorder.time += 5000) {
      const waited = tries < 24 ? `${tries * 5}s` : `${Math.round(tries / 12)}m`;
      recorder.record(decision({ message: `cp-3 has not answered for ${waited}, since revision ${tries}.` }));
    }
    await recorder.run(AbortSignal.abort());
    expect(recorder.lines.length).toBeLessThan(10);
    expect(recorder.lines.at(-1).count).toBe(720);
    expect((await recorder.metrics.decisions.get()).values[0].value).toBe(720);
  });

  test('keeps different decisions apart', () => {
    const recorder = recorderWith();
    const different = [{}, { user: 'bob' }, { dryRun: true }, { message: 'cp-2 is down' }, { message: 'cp-3 is down' }];
    for (const fields of [...different, ...different]) recorder.record(decision(fields));
    expect(recorder.lines).toHaveLength(different.length);
  });
});

test('a repeat after a long quiet starts a new entry', () => {
  const reports = [];
  const aggregator = new Aggregator('r', ({ entry }) => reports.push(entry));
  for (const ms of [0, 1000, 3_600_000]) aggregator.add(decision(), NOW + ms);
  expect(reports.map(({ id, count }) => [id === reports[0].id, count])).toEqual([
    [true, 1],
    [true, 2],
    [false, 1],
  ]);
});

test('open series are bounded, and one that is pushed out reports its count', () => {
  const counts = [];
  const aggregator = new Aggregator('r', ({ entry }) => entry.object === 'pod/web/a' && counts.push(entry.count));
  aggregator.add(decision(), NOW);
  aggregator.add(decision(), NOW);
  for (let index = 0; index < 5000; index++) aggregator.add(decision({}, `p${index}`), NOW);
  expect(counts).toEqual([1, 2]);
});

test('an oversized decision is cut, and a repeat brings its own evidence', () => {
  const reports = [];
  const aggregator = new Aggregator('r', ({ entry }) => reports.push(entry));
  const long = 'x'.repeat(100_000);
  aggregator.add(decision({ user: long, message: long, evidence: { long } }), NOW);
  aggregator.add(decision({ user: long, message: long, evidence: { ready: 1 } }), NOW);
  aggregator.closeAll(NOW);
  expect(reports.map(({ user, message, evidence }) => [user.length, message.length, evidence])).toEqual([
    [600, 2000, { truncated: true }],
    [600, 2000, { ready: 1 }],
  ]);
});

describe('writes to the cluster', () => {
  test('are flushed at shutdown, and leave out dry runs', async () => {
    const cluster = emptyCluster();
    const { record, run } = recorderWith(cluster);
    record(decision({ dryRun: true }, 'rehearsed'));
    record(decision());
    await run(AbortSignal.abort());
    expect(cluster.created.map(({ path }) => path).sort()).toEqual([
      '/api/v1/namespaces/guard/configmaps',
      '/api/v1/namespaces/web/events',
    ]);
    expect(JSON.stringify(cluster.created)).not.toContain('rehearsed');
  });

  test('wait for an API server that is down, and go on past an Event that is refused', async () => {
    let down = true;
    const cluster = emptyCluster((path) => {
      if (down) throw new Error('cannot reach it');
      if (path.includes('/closing/')) throw new ApiError(403, 'the namespace is being deleted');
    });
    const { record, run, lines } = recorderWith(cluster);
    const stop = new AbortController();
    const running = run(stop.signal);
    record(decision({ object: { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'closing', name: 'b' } } }));
    record(decision());
    await vi.waitFor(() => expect(lines.at(-1).cause).toBe('cannot reach it'), 30_000);
    down = false;
    await vi.waitFor(() => expect(cluster.created).toHaveLength(2), 30_000);
    stop.abort();
    await running;
  });
});
