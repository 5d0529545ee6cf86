import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { referenceTo, startLab, until } from '../../lab/index.ts';
import { KubeProxy } from '../../lab/kube-proxy.ts';
import { untilNothingHeld } from '../support/install.ts';
import { giveSleeps, holdOn } from '../support/pod-lab.ts';
import { crashAtEveryStep, Tap } from '../support/tap.ts';
import { askingGuard, underLoad } from './trial.ts';

const pods = { settle: '500ms' };

let lab, tap, guard, backends;

beforeAll(async () => {
  lab = await startLab();
  tap = await Tap.start(lab);
  const [sleepless, single] = await Promise.all([
    lab.deployAggregatedApi({ name: 'sleepless' }),
    lab.deployAggregatedApi({ name: 'single', replicas: 1 }),
  ]);
  guard = await lab.startGuard({ config: { pods }, server: tap.url, pinned: true });
  await lab.untilGuarded(sleepless.namespace);
  backends = { sleepless, single: await giveSleeps(lab, single, 1) };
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

/** Holds a pod and puts it back, killing the guard after each write on the way there and back. */
const holding =
  (name, isHeld) =>
  async ({ task }) => {
    const backend = backends[name];
    const [pod] = await backend.untilSettled();
    await underLoad({ lab, backends: [backend], task, unsafe: await askingGuard(lab, 'cp-1') }, async () => {
      guard.configure({ pods });
      const allowEvictions = await refuseEvictions();
      // Of the pod and its replacement, the ReplicaSet then gives up the one that never started.
      lab.controllers.scheduler.pause();
      const crashes = crashAtEveryStep(tap, guard);
      try {
        await until(
          'the pod to be held',
          async () => {
            await guard.replicas[0].untilReady();
            await lab.api.evict(referenceTo(pod));
            return isHeld(holdOn(await lab.api.get('Pod', referenceTo(pod))));
          },
          90_000,
        );
        guard.configure({ pods: { ...pods, putBackAfter: '1s' } });
        await untilNothingHeld(lab, backend);
      } finally {
        const steps = await crashes.stop();
        console.info(`${task.name}: killed ${steps.length} times`);
        lab.controllers.scheduler.resume();
        await allowEvictions();
      }
      const writes = [...crashes.steps].filter((step) => step.includes(`/pods/${pod.metadata.name}`));
      expect(writes).toContainEqual(expect.stringContaining('/hold":"'));
      expect(writes).toContainEqual(expect.stringContaining('/hold":null'));
    });
  };

test(
  'killed at each step of a withdrawal by label',
  holding('sleepless', (hold) => hold?.unroutedAt),
);

test(
  'killed at each step of detaching a last backend',
  holding('single', (hold) => hold?.detached),
);

test('killed at each step of an address repair', async ({ task }) => {
  const proxy = new KubeProxy(lab);
  const dead = `https://${lab.site.address()}:6443`;
  guard.configure({ rules: { 'api-address': 'audit' } });
  await guard.restart();
  await proxy.install(dead);
  await underLoad({ lab, backends: [backends.sleepless], task, unsafe: await askingGuard(lab, 'cp-1') }, async () => {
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
    const steps = [...crashes.steps];
    for (const phase of [/^PATCH .*phase\W+canary/, /^PATCH .*phase\W+rolling/]) {
      expect(steps).toContainEqual(expect.stringMatching(phase));
    }
    const restarts = steps.filter((step) => /^DELETE \S+\/pods\/kube-proxy-/.test(step));
    expect(restarts.length).toBeGreaterThanOrEqual(lab.kubelets.size);
  });
  expect(await proxy.server()).toBe(lab.site.server);
  await proxy.untilInContact();
});
