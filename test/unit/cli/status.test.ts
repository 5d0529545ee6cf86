import { expect, test } from 'vitest';
import { inProcess, jsonOf } from '../../support/cli.ts';

const FROM = ['--from', 'test/cases/pods-two-replicas/cluster'];

test('a saved cluster shows what would be protected, and why', async () => {
  const status = await jsonOf(['status', ...FROM]);
  const service = 'service/monitoring/metrics-server';
  expect(status.protected).toEqual([
    expect.objectContaining({ service, reason: 'it backs APIService v1beta1.metrics.k8s.io', readyBackends: 2 }),
  ]);
  expect(status.held).toEqual([]);
  expect(await inProcess(['status', ...FROM])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('It would protect'),
  });
});
