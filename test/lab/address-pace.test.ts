import { expect, test } from 'vitest';
import { installClusterApi, until } from '../../lab/index.ts';
import { KubeProxy } from '../../lab/kube-proxy.ts';
import { startLabForTest } from '../support/lab.ts';
import { slow } from '../support/slow.ts';

const GONE = 'https://gone.test:6443';
const config = { apiAddress: { failingFor: '1s' } };

const steps = (guard) => guard.audit().filter(({ outcome }) => outcome === 'acted');
const finished = (guard) => steps(guard).filter(({ evidence }) => evidence.phase === 'done');

test('after the canary, the other eleven pods are restarted two at a time', async () => {
  const lab = await startLabForTest({ workers: 11 });
  const proxy = new KubeProxy(lab);
  await proxy.install(GONE);
  const old = new Set((await proxy.pods()).map(({ metadata }) => metadata.uid));
  const guard = await lab.startGuard({ config });

  let mostAtOnce = 0;
  await until(
    'the repair to finish',
    async () => {
      // Read in this order, a restart that ends between the two reads is not counted beside the next.
      const left = (await proxy.pods()).filter(({ metadata }) => old.has(metadata.uid) && !metadata.deletionTimestamp);
      const inContact = await proxy.nodesInContact();
      mostAtOnce = Math.max(mostAtOnce, old.size - left.length - inContact.length);
      return finished(guard).length;
    },
    120_000,
  );
  expect(mostAtOnce).toBe(2);
  expect(await proxy.nodesInContact()).toHaveLength(12);
});

slow('two workload clusters that break together are repaired one after the other', async () => {
  const management = await startLabForTest({ workers: 0 });
  const guard = await management.startGuard({ config, optional: ['workload-clusters'] });
  const clusters = [];
  for (const name of ['east', 'west']) {
    const workload = await startLabForTest({ workers: 1 });
    const capi = await installClusterApi(workload, { management, controllers: false, name });
    const proxy = new KubeProxy(workload);
    await proxy.install(GONE);
    clusters.push({ capi, proxy, server: workload.site.server });
  }

  const declare = ({ capi, server }) =>
    capi.api.patch(capi.kinds.cluster, capi.reference, {
      metadata: { annotations: { 'kube-interlock.dev/api-address': server } },
    });
  await Promise.all(clusters.map(declare));
  await until('both repairs to finish', () => finished(guard).length === 2, 120_000);

  expect(steps(guard).map(({ evidence }) => evidence.phase)).toEqual([
    ...['canary', 'rolling', 'done'],
    ...['canary', 'rolling', 'done'],
  ]);
  for (const { proxy, server } of clusters) {
    expect([await proxy.server(), await proxy.nodesInContact()]).toEqual([server, ['cp-1', 'worker-1']]);
  }
});
