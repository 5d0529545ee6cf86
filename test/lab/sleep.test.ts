// CI runs this file on Kubernetes 1.29 too, which refuses a sleep.
import { afterAll, beforeAll, describe, test } from 'vitest';
import { Application } from '../../lab/compare/application.ts';
import { outputOf, sleep } from '../../lab/index.ts';
import { kubernetesVersion } from '../../lab/programs.ts';
import { capGracePeriod, mutatePods } from '../support/admission.ts';
import { createCopy, inBoth, inBothArms, limitPods, startComparisonLab } from '../support/comparison.ts';
import { sleepOf } from '../support/pod-lab.ts';
import { expectSchema } from '../support/schemas.ts';

const HAS_SLEEP = !kubernetesVersion().startsWith('v1.29.');

let lab, guard, observer;

beforeAll(async () => ({ lab, guard, observer } = await startComparisonLab()));
afterAll(() => lab?.stop());

const json = async (command) => JSON.parse((await lab.interlock([command, '-o', 'json'])).stdout);
const statusOf = async (copy) =>
  (await json('status')).protected.find(({ service }) => service === `service/${copy.reference}`);
const hooksOf = ({ spec }) => ({
  sleeps: spec.containers.map(({ lifecycle }) => lifecycle?.preStop?.sleep?.seconds),
  grace: spec.terminationGracePeriodSeconds,
});

/** A copy that the guard has registered for, with no pods yet. */
async function prepare(name, arm, options) {
  const copy = await createCopy(observer, name, arm, options);
  if (arm === 'guarded') await lab.untilGuarded(copy.namespace);
  return copy;
}

describe.runIf(HAS_SLEEP).concurrent('a new pod', () => {
  test.for(['Deployment', 'StatefulSet', 'DaemonSet'])(
    'of a %s gets a sleep, from the first',
    async (kind, { expect }) => {
      const copy = await (await createCopy(observer, kind.toLowerCase(), 'guarded', { kind })).start(2);
      expect(copy.pods().map(hooksOf)).toEqual(Array(2).fill({ sleeps: [5], grace: 35 }));
      expect(await statusOf(copy)).toMatchObject({ withoutSleep: [] });
    },
  );

  test('gets one for a sidecar that a later webhook injects, and its grace period grows once', async ({ expect }) => {
    const copy = await createCopy(observer, 'sidecar', 'guarded');
    const sidecar = { op: 'add', path: '/spec/containers/-', value: { name: 'mesh', image: 'idle' } };
    await mutatePods(lab, copy.namespace, () => [sidecar]);
    await copy.start(1);
    expect(copy.pods().map(hooksOf)).toEqual([{ sleeps: [5, 5], grace: 35 }]);
  });

  const dropSleep = ({ spec }) =>
    spec.containers[0].lifecycle ? [{ op: 'remove', path: '/spec/containers/0/lifecycle/preStop/sleep' }] : [];

  test.for([
    ['a later webhook strips the field', 'Deployment', (namespace) => mutatePods(lab, namespace, dropSleep)],
    ['a later webhook strips the field', 'DaemonSet', (namespace) => mutatePods(lab, namespace, dropSleep)],
    ['a policy caps the grace period', 'StatefulSet', (namespace) => capGracePeriod(lab, namespace, 30)],
  ])('is made as it would be unguarded where %s, in a %s', async ([, kind, interfere], { expect }) => {
    const copies = await inBothArms(async (arm) => {
      const copy = await prepare(`refused-${kind.toLowerCase()}`, arm, { kind });
      await interfere(copy.namespace);
      return copy.deploy(2);
    });
    const pods = await inBothArms((arm) => copies[arm].pods().map(hooksOf));
    expect(pods).toEqual(inBoth(Array(2).fill({ sleeps: [undefined], grace: 30 })));
    await expect
      .poll(async () => (await statusOf(copies.guarded)).notYet.message, { timeout: 30_000 })
      .toContain('its pod was refused with one');
    const withheld = ({ action, object }) => action === 'withhold-sleep' && object.includes(copies.guarded.namespace);
    expect(guard.audit().some(withheld)).toBe(true);
  });

  test('that a quota held up still gets one', async ({ expect }) => {
    const copy = await (await createCopy(observer, 'quota', 'guarded')).start(1);
    await limitPods(lab, copy.namespace, 1);
    await copy.scale(2);
    // Twice as long as the guard otherwise waits for a pod to appear.
    await sleep(4000);
    await limitPods(lab, copy.namespace, 2);
    await copy.untilWhole();
    expect(copy.pods().map(sleepOf)).toEqual([5, 5]);
  });
});

test.runIf(HAS_SLEEP)('status, check and plan name a workload to restart, until it has been', async ({ expect }) => {
  const copy = await (await Application.create(observer, 'unguarded', { namespace: 'older' })).deploy(2);
  outputOf(
    await lab.kubectl(['-n', 'older', 'annotate', '--overwrite', 'service/app', 'kube-interlock.dev/protect=true']),
  );
  await lab.untilGuarded('older');
  const needsRestart = 'deployment/app needs a restart to get its sleep.';
  const status = expectSchema('status', await json('status'));
  const { message, remedy } = (await statusOf(copy)).notYet;
  expect(message).toBe(needsRestart);
  expect(status.notCovered.join()).toMatch(/headless.*longer than the sleep.*keep-alive/);
  expect((await json('check')).findings).toContainEqual(
    expect.objectContaining({ severity: 'info', object: 'service/older/app', message: needsRestart }),
  );
  expect((await json('plan')).notes.join()).toContain('deployment/app in older');

  outputOf(await lab.kubectl(remedy.split('\n').at(-1).split(' ').slice(1)));
  outputOf(await lab.kubectl(['-n', 'older', 'rollout', 'status', 'deployment/app']));
  await copy.untilWhole();
  expect((await statusOf(copy)).notYet).toBeUndefined();
  expect((await json('plan')).notes).toEqual([]);
});

test.runIf(HAS_SLEEP)('check asks for no restart where the installed guard adds no sleep', async ({ expect }) => {
  await lab.api.patch('ConfigMap', 'kube-interlock/kube-interlock-config', {
    data: { 'config.yaml': 'pods: { sleep: 0s }' },
  });
  await (await Application.create(observer, 'guarded', { namespace: 'none', ownHook: true })).deploy(1);
  const { message } = (await json('check')).findings.find(({ object }) => object === 'service/none/app');
  expect(message).toBe('deployment/app has no sleep: pods.sleep is 0s.');
});

test.skipIf(HAS_SLEEP)(
  'on Kubernetes 1.29 a pod is made at the first try, and status says why it has no sleep',
  async ({ expect }) => {
    const copy = await (await prepare('old', 'guarded')).deploy(2);
    expect(copy.pods().map(hooksOf)).toEqual(Array(2).fill({ sleeps: [undefined], grace: 30 }));
    expect(await lab.api.list('Event', { namespace: copy.namespace, fieldSelector: 'reason=FailedCreate' })).toEqual(
      [],
    );
    expect((await statusOf(copy)).notYet.message).toContain('only from 1.30');
  },
);
