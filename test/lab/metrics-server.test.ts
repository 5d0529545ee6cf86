import { expect } from 'vitest';
import { Load, outputOf, until } from '../../lab/index.ts';
import { deployMetricsServer, METRICS_PATH } from '../../lab/metrics-server.ts';
import { startLabForTest } from '../support/lab.ts';
import { untilSleepsAdded } from '../../lab/sleeps.ts';
import { drain, sleepOf, stalled } from '../support/pod-lab.ts';
import { slow } from '../support/slow.ts';

async function drainUnderLoad(lab, backend) {
  const call = async () => {
    const { ok, status, message } = await lab.api.request('GET', METRICS_PATH, { timeoutMs: 5000 });
    if (!ok) throw new Error(`${status} ${message}`);
  };
  const [pod] = await backend.untilSettled();
  await until('twenty answers at once', () => Promise.all(Array.from({ length: 20 }, call)));
  const load = new Load(call, { rate: 30 });
  try {
    outputOf(await stalled(lab, () => drain(lab, backend, pod.spec.nodeName), 12_000));
    await backend.untilSettled();
  } finally {
    await load.stop();
  }
  return load.result;
}

slow('the real metrics-server answers throughout a drain, with the endpoint controllers 12 s late', async () => {
  const lab = await startLabForTest();
  const backend = await deployMetricsServer(lab);
  const unguarded = await drainUnderLoad(lab, backend);

  await lab.startGuard();
  await untilSleepsAdded([lab.api], backend.namespace, backend.name);
  outputOf(await lab.kubectl(['-n', backend.namespace, 'rollout', 'restart', `deployment/${backend.name}`]));
  await until('pods with a sleep', async () => (await backend.pods()).every(sleepOf), 90_000);
  const guarded = await drainUnderLoad(lab, backend);

  console.info(`unguarded: ${unguarded.failed} of ${unguarded.sent}; guarded: ${guarded.failed} of ${guarded.sent}`);
  expect(unguarded.failed).toBeGreaterThan(10);
  expect(guarded.failures).toEqual([]);
});
