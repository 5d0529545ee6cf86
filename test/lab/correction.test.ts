import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { outputOf, referenceTo, sleep, startLab, until } from '../../lab/index.ts';
import { drain, giveSleeps, stalled, untilAnswering } from '../support/pod-lab.ts';
import { Tap } from '../support/tap.ts';

const LATE_MS = 12_000;
/** Several times what the guard waits before it corrects. */
const REACTION_MS = 5000;

let lab, tap, guard, guarded, asleep;
/** The guard's writes to EndpointSlices and Endpoints in the running test. */
let writes;

beforeAll(async () => {
  lab = await startLab({ workers: 3 });
  tap = await Tap.start(lab);
  tap.onWrite = (write) => /\/endpoint(slice)?s\//.test(write.url) && writes.push(write);
  const unprotected = { 'kube-interlock.dev/protect': 'false' };
  [guard, guarded, asleep] = await Promise.all([
    lab.startGuard({ server: tap.url, pinned: true, replicas: 2 }),
    lab.deployAggregatedApi({ name: 'guarded' }),
    lab.deployAggregatedApi({ name: 'asleep', preStopSeconds: 5, serviceAnnotations: unprotected }),
  ]);
  writes = [];
  await giveSleeps(lab, guarded);
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => {
  writes = [];
  onTestFailed(() => console.error(lab.diagnostics()));
});
afterEach(async () => {
  lab.controllers.endpoints.resume();
  await guarded.untilSettled();
});

const isGone = async (pod) => !(await lab.api.get('Pod', referenceTo(pod)));
const untilUnrouted = (pod) =>
  until(
    'the pod to be in neither',
    async () => !JSON.stringify(await readyIn(await routing())).includes(pod.metadata.uid),
  );
const routing = async () => [
  ...(await lab.api.list('EndpointSlice', { namespace: 'guarded' })).map((object) => ['EndpointSlice', object]),
  ['Endpoints', await lab.api.get('Endpoints', 'guarded/guarded')],
];
const readyIn = (objects) =>
  objects.map(
    ([, { endpoints, subsets }]) => endpoints?.filter(({ conditions }) => conditions.ready) ?? subsets[0].addresses,
  );

const ACTIONS = {
  drain: async (backend, [pod]) => outputOf(await drain(lab, backend, pod.spec.nodeName)),
  delete: async ({ namespace }, [pod]) =>
    outputOf(await lab.kubectl(['-n', namespace, 'delete', 'pod', pod.metadata.name])),
  roll: async ({ namespace, name }, pods) => {
    outputOf(await lab.kubectl(['-n', namespace, 'rollout', 'restart', `deployment/${name}`]));
    for (const pod of pods) await until('an old pod to go', () => isGone(pod));
  },
};

/** The share of the backend's requests that fail while this is done to it. */
async function failedShare(backend, action) {
  const pods = await backend.untilSettled();
  await untilAnswering(backend);
  const load = backend.load({ rate: 30 });
  try {
    await action(backend, pods);
    await backend.untilSettled();
  } finally {
    await load.stop();
  }
  const { failed, sent, failures } = load.result;
  console.info(`${backend.name}: ${failed} of ${sent} failed. ${failures[0]?.error ?? ''}`);
  return failed / sent;
}

describe('with the endpoint controllers 12 s late', () => {
  test.for([
    ['drain', 0],
    ['delete', 0],
    ['roll', 0.02],
  ])('%s fails at most %d of the requests, and a hand-written sleep many', async ([name, most]) => {
    const late = (backend, pods) => stalled(lab, () => ACTIONS[name](backend, pods), LATE_MS);
    await Promise.all([guarded.untilSettled(), asleep.untilSettled()]);
    const [withGuard, withSleep] = await Promise.all([failedShare(guarded, late), failedShare(asleep, late)]);
    expect(withGuard).toBeLessThanOrEqual(most);
    expect(withSleep).toBeGreaterThan(0.02);
    expect(guard.audit()).toContainEqual(
      expect.objectContaining({ action: 'correct', outcome: 'acted', object: 'service/guarded/guarded' }),
    );
  });
});

test('with the controllers on time, the guard writes nothing', async () => {
  expect(await failedShare(guarded, ACTIONS.roll)).toBe(0);
  expect(writes).toEqual([]);
});

test('a controller that keeps writing an old view is corrected each time, with a precondition', async () => {
  const [pod] = await guarded.pods();
  const old = await routing();
  lab.controllers.endpoints.pause();
  await lab.api.delete('Pod', referenceTo(pod), { gracePeriodSeconds: 0 });
  await untilUnrouted(pod);
  const REWRITES = 8;
  for (let round = 0; round < REWRITES; round++) {
    for (const [kind, { metadata, endpoints, subsets }] of old) {
      await lab.api.patch(kind, referenceTo({ metadata }), { endpoints, subsets });
    }
    await untilUnrouted(pod);
  }
  await sleep(REACTION_MS);
  expect(writes).toHaveLength(old.length * (REWRITES + 1));
  for (const { body } of writes) expect(JSON.parse(body).metadata.resourceVersion).toMatch(/^\d+$/);
});

test.for([
  ['pods', /\/pods\?/],
  ['endpoints', /\/endpoint(slice)?s\?/],
])('with its own view of the %s old, the guard writes nothing through a rolling update', async ([, watches]) => {
  await until('two such watches of each replica', () => tap.silenceWatches(watches) >= 4);
  try {
    expect(await failedShare(guarded, (...args) => ACTIONS.roll(...args).then(() => sleep(REACTION_MS)))).toBe(0);
    expect(writes).toEqual([]);
  } finally {
    tap.parkWatches()();
  }
});

test('a pod that only lost its label, and may get it back, is left to the controllers', async () => {
  const [pod] = await guarded.pods();
  lab.controllers.endpoints.pause();
  await lab.api.patch('Pod', referenceTo(pod), { metadata: { labels: { app: null } } });
  await sleep(REACTION_MS);
  expect(writes).toEqual([]);
  lab.controllers.endpoints.resume();
  await lab.api.delete('Pod', referenceTo(pod));
});

test('a 403 turns correction off, with one record from each replica for each kind', async () => {
  const role = await lab.api.get('ClusterRole', 'kube-interlock');
  const rules = role.rules.filter(({ verbs, resources }) => !(verbs.includes('update') && /endpoint/.test(resources)));
  await lab.api.patch('ClusterRole', 'kube-interlock', { rules });
  const asGuard = '--as=system:serviceaccount:kube-interlock:kube-interlock';
  await until(
    'the revocation',
    async () => (await lab.kubectl(['auth', 'can-i', 'update', 'endpoints', asGuard])).code,
  );
  const [pod] = await guarded.pods();
  lab.controllers.endpoints.pause();
  await lab.api.delete('Pod', referenceTo(pod));
  const refusals = () => guard.audit().filter(({ action, outcome }) => action === 'correct' && outcome === 'warned');
  await until('the records', () => refusals().length >= 4);
  await sleep(REACTION_MS);
  expect(refusals()).toHaveLength(4);
  expect(await guarded.routed()).toContain(pod.metadata.name);
});
