import { afterAll, beforeAll, beforeEach, expect } from 'vitest';
import { referenceTo, startLab, until } from '../../lab/index.ts';
import { KubeProxy } from '../../lab/kube-proxy.ts';
import { untilNothingHeld } from '../support/install.ts';
import { holdOn, isGated, regate } from '../support/pod-lab.ts';
import { crashAtEveryStep, Tap } from './tap.ts';
import { askingGuard, essential, thorough, underLoad } from './trial.ts';

const pods = { settle: '500ms' };

let lab, tap, guard, backends;

beforeAll(async () => {
  lab = await startLab();
  tap = await Tap.start(lab);
  const [gated, ungated, single] = await Promise.all([
    lab.deployAggregatedApi({ name: 'gated' }),
    lab.deployAggregatedApi({ name: 'ungated' }),
    lab.deployAggregatedApi({ name: 'single', replicas: 1 }),
  ]);
  guard = await lab.startGuard({ config: { pods }, server: tap.url });
  await lab.untilGuarded(single.namespace);
  backends = { gated: await regate(lab, gated), ungated, single };
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics(15))));

/**
 * A review that dies with its guard fails open, and the pod would go. With this in place the eviction is refused all
 * the same, so that the next guard finds the pod as the last one left it.
 */
async function refuseEvictions() {
  const webhook = {
    name: 'refuse.lab.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'] }],
    // The guard's own dry run passes, or it would withdraw nothing.
    matchConditions: [{ name: 'real', expression: '!request.dryRun' }],
    clientConfig: { url: `https://${lab.site.address()}:1` },
  };
  const kind = 'ValidatingWebhookConfiguration';
  await lab.api.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind,
    metadata: { name: 'refuse' },
    webhooks: [webhook],
  });
  await lab.untilAdmissionSynced();
  return () => lab.api.delete(kind, 'refuse').then(() => lab.untilAdmissionSynced());
}

/** Withdraws a pod and puts it back, killing the guard after each write on the way there and back. */
const withdrawal =
  (name, expectedHold) =>
  async ({ task }) => {
    const backend = backends[name];
    const [pod] = await backend.untilSettled();
    expect(isGated(pod)).toBe(name === 'gated');
    await underLoad({ lab, backend, task, unsafe: await askingGuard(lab, 'cp-1') }, async () => {
      guard.configure({ pods });
      const allowEvictions = await refuseEvictions();
      const crashes = crashAtEveryStep(tap, guard);
      try {
        const hold = await until(
          'the pod to be out of rotation',
          async () => {
            await guard.replicas[0].untilReady();
            await lab.api.evict(referenceTo(pod));
            const found = holdOn(await lab.api.get('Pod', referenceTo(pod)));
            return found?.unroutedAt && found;
          },
          90_000,
        );
        expect(hold).toMatchObject(expectedHold);
        guard.configure({ pods: { ...pods, putBackAfter: '1s' } });
        await untilNothingHeld(lab, backend);
      } finally {
        const steps = await crashes.stop();
        console.info(`${task.name}: killed ${steps.length} times`);
        await allowEvictions();
      }
      expect(crashes.steps.size).toBeGreaterThanOrEqual(4);
    });
  };

essential('killed at each step of a withdrawal by gate', withdrawal('gated', { withdrawnBy: 'gate' }));

thorough('killed at each step of a withdrawal by label', withdrawal('ungated', { withdrawnBy: 'label' }));

thorough('killed at each step of detaching a last backend', withdrawal('single', { detached: true }));

thorough('killed at each step of an address repair', async ({ task }) => {
  const proxy = new KubeProxy(lab);
  const dead = `https://${lab.site.address()}:6443`;
  guard.configure({ rules: { 'api-address': 'audit' } });
  await guard.restart();
  await proxy.install(dead);
  await underLoad({ lab, backend: backends.gated, task, unsafe: await askingGuard(lab, 'cp-1') }, async () => {
    const crashes = crashAtEveryStep(tap, guard);
    guard.configure({ apiAddress: { failingFor: '1s', restartTimeout: '30s' } });
    try {
      await until(
        'the repair to be done',
        async () => JSON.stringify((await proxy.stored()).metadata.annotations).includes('done'),
        90_000,
      );
    } finally {
      console.info(`${task.name}: killed ${(await crashes.stop()).length} times`);
    }
    expect(crashes.steps.size).toBeGreaterThanOrEqual(2 + lab.kubelets.size);
  });
  expect(await proxy.server()).toBe(lab.site.server);
  await proxy.untilInContact();
});
