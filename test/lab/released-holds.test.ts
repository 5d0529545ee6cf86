// Each fixture holds pods as one release left them in the middle of a removal.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Application } from '../../lab/compare/application.ts';
import { Observer } from '../../lab/compare/observer.ts';
import { hasCondition, referenceTo, startLab, until } from '../../lab/index.ts';
import { GATE, HOLD, holdOn, MANAGED } from '../support/pod-lab.ts';

const samplesIn = (file) =>
  Object.entries(JSON.parse(readFileSync(new URL(`../fixtures/${file}`, import.meta.url), 'utf8')));
const SAMPLES = [
  ...samplesIn('holds-v1.json').map(([name, sample]) => [`3118f90-${name}`, sample]),
  ...samplesIn('holds-v1-detached.json').map(([name, sample]) => [`e325dbb-${name}`, sample]),
];

let lab;
const applications = new Map();

beforeAll(async () => {
  lab = await startLab();
  const observer = new Observer(lab);
  await Promise.all(
    SAMPLES.map(async ([name, sample]) => applications.set(name, await restore(observer, name, sample))),
  );
  await lab.startGuard({ config: { pods: { putBackAfter: '5s' } } });
});
afterAll(() => lab?.stop());

/** An application with one pod in the sample's state. The others are ready, as that release would have made them. */
async function restore(observer, namespace, sample) {
  const { readinessGates } = sample.spec;
  const application = await Application.create(observer, 'guarded', { namespace, podSpec: { readinessGates } });
  const replicas = holdOn(sample).withdrawnBy ? 2 : 1;
  const deploying = application.deploy(replicas);
  await until('its pods', () => application.pods().length === replicas);
  if (readinessGates) for (const pod of application.pods()) await setGate(pod, { type: GATE, status: 'True' });
  await deploying;
  await markAs(application.pods()[0], sample);
  await until('the hold to show', () => application.leftovers().length > 0);
  if (holdOn(sample).finish) await application.scale(1);
  return application;
}

function setGate(pod, condition) {
  const options = { type: 'strategic-merge', subresource: 'status' };
  return lab.api.patch('Pod', referenceTo(pod), { status: { conditions: [condition] } }, options);
}

/** Gives a live pod the sample's marks. Only what names the pod and its ReplicaSet is changed, and the times. */
async function markAs(pod, sample) {
  const { uid, labels, ownerReferences } = pod.metadata;
  const hold = { ...holdOn(sample), uid };
  const taken = Object.keys(hold.removedLabels);
  hold.removedLabels = Object.fromEntries(taken.map((key) => [key, labels[key]]));
  hold.owner &&= { name: ownerReferences[0].name, uid: ownerReferences[0].uid };
  for (const time of ['since', 'requestedAt', 'unroutedAt']) hold[time] &&= new Date().toISOString();
  const metadata = {
    labels: { [MANAGED]: sample.metadata.labels[MANAGED], ...Object.fromEntries(taken.map((key) => [key, null])) },
    annotations: { [HOLD]: JSON.stringify(hold) },
  };
  if (hold.detached) {
    const replicaSet = await lab.api.get('ReplicaSet', `${pod.metadata.namespace}/${ownerReferences[0].name}`);
    metadata.ownerReferences = replicaSet.metadata.ownerReferences;
  }
  await lab.api.patch('Pod', referenceTo(pod), { metadata });
  const gate = sample.status.conditions.find(({ type }) => type === GATE);
  if (gate) await setGate(pod, gate);
}

describe.concurrent('after an upgrade', () => {
  test.for(SAMPLES.map(([name]) => name))('the hold of %s is released', async (name, { expect }) => {
    const application = applications.get(name);
    await application.untilWhole(40_000);
    expect(application.leastServing).toBeGreaterThanOrEqual(1);
  });
});

test('a pod restored with the gate in its spec becomes ready, where nothing is protected', async () => {
  const [, { spec }] = SAMPLES.find(([name]) => name === 'e325dbb-gate');
  const restored = await lab.api.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: 'default', name: 'restored' },
    spec: { readinessGates: spec.readinessGates, containers: [{ name: 'app', image: 'idle' }] },
  });
  const isReady = async () => hasCondition(await lab.api.get('Pod', referenceTo(restored)), 'Ready');
  await expect.poll(isReady, { timeout: 30_000 }).toBe(true);
});
