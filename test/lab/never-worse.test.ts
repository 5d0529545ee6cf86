// Each test does the same to a protected and an unprotected copy of an application, and compares what came of it.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ARMS } from '../../lab/compare/application.ts';
import { drainFullNode, restart, scaleDown } from '../../lab/compare/bulk.ts';
import { serverCounts } from '../../lab/compare/server-metrics.ts';
import { referenceTo, sleep, until } from '../../lab/index.ts';
import {
  comesTrue,
  createCopy,
  inBoth,
  inBothArms,
  limitPods,
  startComparisonLab,
  untilBudgetCounted,
} from '../support/comparison.ts';
import { refuseEvictions } from '../support/admission.ts';

/** A sleep that is longer than any wait here, so that nothing can depend on a pod's having gone. */
const LONG_SETTLE = { settle: '80s' };
/** Time for the guard to act on a request, if it is going to. */
const REACTION_MS = 3000;

let lab, guard, observer;

beforeAll(async () => ({ lab, guard, observer } = await startComparisonLab()));
afterAll(() => lab?.stop());

const startCopy = async (name, arm, replicas, options) =>
  (await createCopy(observer, name, arm, options)).start(replicas);
const namesOf = (copy) => copy.pods().map(({ metadata }) => metadata.name);
const drain = (copy, ...flags) => lab.kubectl(['drain', copy.pods()[0].spec.nodeName, ...flags]);

/** Runs `action`, and adds to its outcome whether the same pods served throughout and are as they were. */
async function watchingPods(copy, action) {
  const before = namesOf(copy);
  const outcome = await action();
  await sleep(REACTION_MS);
  const kept = before.every((name) => namesOf(copy).includes(name));
  return { ...outcome, kept, leastServing: copy.leastServing, leftovers: copy.leftovers() };
}

describe.concurrent('an operator who changes their mind has the application back', () => {
  test.for([0, 1])('after scaling to %i and up again', async (fewer, { expect }) => {
    const restored = await inBothArms(async (arm) => {
      const copy = await startCopy(`back-from-${fewer}`, arm, 3, LONG_SETTLE);
      await copy.scale(fewer);
      await until('the scale-down', () => copy.serving().length === fewer);
      await sleep(REACTION_MS);
      await copy.scale(3);
      return comesTrue(() => copy.isRestored());
    });
    expect(restored).toEqual(inBoth(true));
  });

  test('after rollout undo', async ({ expect }) => {
    const restored = await inBothArms(async (arm) => {
      const copy = await startCopy('undo', arm, 3, LONG_SETTLE);
      const old = namesOf(copy);
      await copy.restart();
      await until('an old pod to stop serving', () =>
        old.some((name) => !copy.serving().some(({ metadata }) => metadata.name === name)),
      );
      await copy.undo();
      return comesTrue(() => copy.isRestored());
    });
    expect(restored).toEqual(inBoth(true));
  });
});

describe.concurrent('an eviction that Kubernetes refuses is refused, and the pod goes on serving', () => {
  test.for([{ maxUnavailable: 0 }, { minAvailable: '100%' }])(
    'for an only pod under %j',
    async (budget, { expect }) => {
      const outcomes = await inBothArms(async (arm) => {
        const copy = await startCopy(Object.keys(budget)[0].toLowerCase(), arm, 1, { budget });
        await untilBudgetCounted(copy);
        // Long enough for kubectl to ask twice.
        return watchingPods(copy, async () => ({ exitCode: (await drain(copy, '--timeout=8s')).code }));
      });
      expect(outcomes).toEqual(inBoth({ exitCode: 1, kept: true, leastServing: 1, leftovers: [] }));
    },
  );

  const refusedBy = (name, prepare, options) =>
    inBothArms(async (arm) => {
      const copy = await startCopy(name, arm, 3, { budget: { minAvailable: 1 }, ownHook: true });
      await untilBudgetCounted(copy);
      await prepare(copy);
      return watchingPods(copy, async () => ({
        status: (await lab.api.evict(referenceTo(copy.pods()[0]), options)).status,
      }));
    });
  const untouched = (status) => inBoth({ status, kept: true, leastServing: 3, leftovers: [] });

  test('for a pod that two budgets select', async ({ expect }) => {
    const addBudget = ({ namespace, budget: { spec } }) =>
      lab.api.create({
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name: 'second', namespace },
        spec,
      });
    expect(await refusedBy('two-budgets', addBudget)).toEqual(untouched(500));
  });

  test('when another webhook refuses', async ({ expect }) => {
    expect(await refusedBy('vetoed', ({ namespace }) => refuseEvictions(lab, namespace))).toEqual(untouched(403));
  });

  test('with a stale UID', async ({ expect }) => {
    const preconditions = { uid: crypto.randomUUID() };
    expect(await refusedBy('stale', () => undefined, { preconditions })).toEqual(untouched(409));
  });
});

describe.concurrent('where the guard cannot do its work, it is not in the way:', () => {
  test('an only pod under a full quota is drained and replaced', async ({ expect }) => {
    const outcomes = await inBothArms(async (arm) => {
      const copy = await startCopy('quota', arm, 1);
      await limitPods(lab, copy.namespace, 1);
      const [old] = namesOf(copy);
      const { code } = await drain(copy, '--timeout=20s');
      return { exitCode: code, replaced: await comesTrue(() => copy.isWhole() && !namesOf(copy).includes(old)) };
    });
    expect(outcomes).toEqual(inBoth({ exitCode: 0, replaced: true }));
  });
});

describe('with a slow control plane', () => {
  test('an application scaled to 0 and back while the endpoints are late is whole', async () => {
    const copies = await inBothArms((arm) => startCopy('late', arm, 3));
    const stall = lab.stallEndpoints(7000);
    const whole = await inBothArms(async (arm) => {
      await copies[arm].scale(0);
      await sleep(5000);
      await copies[arm].scale(3);
      await stall;
      return comesTrue(() => copies[arm].isWhole());
    });
    expect(whole).toEqual(inBoth(true));
  });

  test('a last backend is not let through while etcd pauses, and goes once it has a replacement', async () => {
    const copies = await inBothArms((arm) => startCopy('pause', arm, 1));
    const { etcd } = lab.host('cp-1');
    etcd.pause();
    const resumed = sleep(4500).then(() => etcd.resume());
    const outcomes = await inBothArms(async (arm) => {
      const copy = copies[arm];
      const [pod] = copy.pods();
      const { status } = await lab.api.evict(referenceTo(pod));
      await resumed;
      const gone = async () => [201, 404].includes((await lab.api.evict(referenceTo(pod))).status);
      await until('the eviction', gone);
      await until('a replacement', () => copy.isWhole() && !namesOf(copy).includes(pod.metadata.name));
      return { firstAnswer: status, leastServing: copy.leastServing };
    });
    expect(outcomes).toEqual({
      unguarded: { firstAnswer: 201, leastServing: 0 },
      guarded: { firstAnswer: 429, leastServing: 1 },
    });
  });
});

// One arm after the other, because the API server counts requests for the whole lab. bench/ has the full sizes.
describe('many pods at once, with no review failing open:', () => {
  const inTurn = async (play) => {
    const outcomes = {};
    for (const arm of ARMS) outcomes[arm] = await play(arm);
    return outcomes;
  };

  test('a restart keeps as many pods serving as the strategy promises', async () => {
    const costs = await inTurn(async (arm) => restart(observer, await startCopy('restart', arm, 20)));
    for (const arm of ARMS) expect(costs[arm].leastServing, arm).toBeGreaterThanOrEqual(15);
    expect(costs.guarded.failedOpen).toBe(0);
  });

  test('a scale-down keeps the pods that stay, and makes no storm of requests', async () => {
    const bystander = await startCopy('bystander', 'unguarded', 1);
    const costs = await inTurn(async (arm) => scaleDown(observer, await startCopy('shrink', arm, 30), 5, bystander));
    expect(costs).toMatchObject(inBoth({ leastServing: 5, failedOpen: 0 }));
    // The count varies with how the controllers batch their writes, so the benchmark holds the tighter target.
    expect(costs.guarded.requests).toBeLessThanOrEqual(2 * costs.unguarded.requests);
  });

  test('a drain of whole Services ends, and leaves none of them without a backend', async () => {
    const costs = await inTurn((arm) => drainFullNode(observer, arm, `drain-${arm}`, { services: 3, replicas: 3 }));
    expect(costs.guarded.failedOpen).toBe(0);
    expect(costs.guarded.leastServing).toBeGreaterThanOrEqual(Math.max(1, costs.unguarded.leastServing));
  });
});

test('protecting a Service in each of many namespaces opens no more watches', async () => {
  const namespaces = Array.from({ length: 60 }, (_, index) => `team-${index}`);
  const watchesAfterRestart = async (protect) => {
    const annotations = { 'kube-interlock.dev/protect': String(protect) };
    for (const namespace of namespaces) {
      const spec = { selector: { app: 'app' }, ports: [{ port: 80 }] };
      await lab.api.apply(
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
        { apiVersion: 'v1', kind: 'Service', metadata: { name: 'app', namespace, annotations }, spec },
      );
    }
    await guard.restart();
    if (protect) await lab.untilGuarded(namespaces.at(-1));
    return (await serverCounts(lab)).watches;
  };
  // With none protected at all, the guard would not watch pods.
  await startCopy('first', 'guarded', 1);
  const unguarded = await watchesAfterRestart(false);
  // The count is the whole server's, and a watch that is being renewed is missing from it.
  expect((await watchesAfterRestart(true)) - unguarded).toBeLessThan(namespaces.length / 4);
});
