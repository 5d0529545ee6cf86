import { once } from 'node:events';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Metrics } from '../../../src/audit/metrics.ts';
import { Controller } from '../../../src/kube/controller.ts';
import { ControllerRunner } from '../../../src/server/controllers.ts';
import { createOpsServer } from '../../../src/server/health.ts';

async function replicaWith(reconciler) {
  const metrics = new Metrics();
  const runner = new ControllerRunner(metrics, pino({ level: 'silent' }));
  const health = { whyNotLive: () => runner.whyNotLive(), whyNotReady() {}, measure: () => runner.measure() };
  const server = createOpsServer(metrics, health).listen(0, '127.0.0.1');
  const stop = new AbortController();
  onTestFinished(() => {
    vi.restoreAllMocks();
    stop.abort();
    server.close().closeAllConnections();
  });
  void runner.run([new Controller(reconciler)], stop.signal);
  await once(server, 'listening');
  return async (path) => {
    const response = await fetch(`http://127.0.0.1:${server.address().port}${path}`);
    return [response.status, await response.text()];
  };
}

test('/livez fails once a controller has stopped making progress, and names it', async () => {
  const get = await replicaWith({
    name: 'stuck',
    watch: (enqueue) => ['a', 'b', 'c'].forEach((key) => enqueue(key)),
    reconcile: () => new Promise(() => {}),
  });
  expect(await get('/livez')).toEqual([200, 'ok\n']);
  expect((await get('/metrics'))[1]).toContain('controller_queue_depth{controller="stuck"} 2');
  vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 6 * 60_000);
  expect(await get('/livez')).toEqual([503, 'no progress in stuck\n']);
});

test('a controller that only fails is counted, and leaves /livez alone', async () => {
  const get = await replicaWith({ name: 'failing', reconcile: () => Promise.reject(new Error('no API server')) });
  await expect
    .poll(async () => (await get('/metrics'))[1], { timeout: 20_000 })
    .toMatch(/duration_seconds_count\{controller="failing"\} [2-9]/);
  expect((await get('/metrics'))[1]).toMatch(/errors_total\{controller="failing"\} [2-9]/);
  expect(await get('/livez')).toEqual([200, 'ok\n']);
});
