import pino from 'pino';
import { expect, test, vi } from 'vitest';
import { policyFor } from '../../../../src/engine/policy.ts';
import { HookController } from '../../../../src/features/control-plane/hook/hook-controller.ts';
import { retirementController } from '../../../../src/features/control-plane/hook/retirement-controller.ts';
import { contextOf, NOW, parsed } from '../../../support/view.ts';
import { clusterOf, healthy, HOOKS, machineOf } from './fixtures.ts';

test('Machines whose retirement hangs do not keep the hook off one whose deletion got past the webhook', async () => {
  const view = clusterOf(healthy(3, { 2: { deleting: true } }));
  for (let n = 1; n <= 100; n++) {
    const machine = machineOf(1, { deleting: true, annotations: { [`${HOOKS}/kube-interlock`]: '' } });
    view.put('Machine', parsed({ ...machine, metadata: { ...machine.metadata, name: `deleting-${n}` } }));
  }
  const stopping = new AbortController();
  const stopped = new Promise((resolve) => stopping.signal.addEventListener('abort', resolve));
  const [hanging, hooked] = [new Set(), new Set()];
  const patch = async (path) => {
    const name = path.split('/').at(-1);
    if (!name.startsWith('deleting-')) return hooked.add(name);
    hanging.add(name);
    await stopped;
  };
  const { settings } = contextOf();
  const runtime = {
    cluster: { view, onChange: () => undefined },
    client: { patch },
    gatherer: { gather: async () => undefined },
    rules: [],
    config: () => settings,
    now: () => NOW,
    policyFor: (object) => policyFor(view, settings, NOW, object),
  };
  const run = (controller) => controller.run(stopping.signal, { log: pino({ enabled: false }) });

  const retirement = retirementController(runtime);
  const running = [run(retirement)];
  await vi.waitUntil(() => hanging.size > 0 && hanging.size + retirement.depth === 100, 10_000);
  expect(retirement.depth).toBeGreaterThan(0);
  running.push(run(new HookController(runtime).controller));
  await vi.waitFor(() => expect([...hooked]).toEqual(['m-2']), 10_000);
  stopping.abort();
  await Promise.all(running);
});
