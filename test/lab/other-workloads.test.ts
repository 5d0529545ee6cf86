// Workloads and callers besides a rolling Deployment and kubectl drain, each on a protected and an unprotected copy.
import { afterAll, beforeAll, describe, test } from 'vitest';
import { Application, cordon } from '../../lab/compare/application.ts';
import { outputOf, READY_ANNOTATION, referenceTo, sleep, until } from '../../lab/index.ts';
import { breakPodCreation } from '../support/admission.ts';
import { comesTrue, createCopy, inBoth, inBothArms, startComparisonLab } from '../support/comparison.ts';
import { ASKED, holdOn } from '../support/pod-lab.ts';

const MAX_WAIT_MS = 15_000;
/** Longer than a sleep, and time for a controller to take a second step if it is going to. */
const REACTION_MS = 8000;
const RECREATE = { strategy: { type: 'Recreate' } };

let lab, guard, observer;

beforeAll(async () => {
  ({ lab, guard, observer } = await startComparisonLab({ pods: { maxWait: `${MAX_WAIT_MS}ms`, putBackAfter: '7s' } }));
});
afterAll(() => lab?.stop());

const startCopy = async (name, arm, replicas, options) =>
  (await createCopy(observer, name, arm, options)).start(replicas);
const isGone = (pod) => !observer.pods.has(pod.metadata.uid);
const deletePod = (pod, ...flags) =>
  lab.kubectl(['-n', pod.metadata.namespace, 'delete', 'pod', pod.metadata.name, ...flags]);

/** Returns a function that gives the highest value of `read` so far, over every change to the copy's pods. */
function highest(copy, read) {
  let most = read();
  observer.on(copy.namespace, () => (most = Math.max(most, read())));
  return () => most;
}

describe.concurrent('a controller does as it would unguarded:', () => {
  test('a DaemonSet of 2 restarts one pod at a time', async ({ expect }) => {
    const least = await inBothArms(async (arm) => {
      const copy = await startCopy('daemons', arm, 2, { kind: 'DaemonSet', readyAfterMs: 1000 });
      await copy.restart();
      await copy.untilWhole();
      return copy.leastServing;
    });
    expect(least).toEqual(inBoth(1));
  });

  test('a DaemonSet of 10 that rolls to a broken version loses one pod', async ({ expect }) => {
    const nodes = Array.from({ length: 10 }, (_, index) => `ten-${index}`);
    await Promise.all(nodes.map((node) => lab.addNode(node)));
    const least = await inBothArms(async (arm) => {
      const copy = await Application.create(observer, arm, { namespace: `broken-${arm}`, kind: 'DaemonSet', nodes });
      await copy.start(10);
      await copy.restart({ [READY_ANNOTATION]: 'false' });
      await until('a broken pod', () => copy.versionsRunning() === 2);
      await sleep(REACTION_MS);
      return copy.leastServing;
    });
    expect(least).toEqual(inBoth(9));
  });

  test('a Job whose parallelism goes from 10 to 5 loses five pods', async ({ expect }) => {
    const gone = await inBothArms(async (arm) => {
      const copy = await startCopy('job', arm, 10, { kind: 'Job' });
      const pods = copy.pods();
      await copy.scale(5);
      await copy.untilWhole();
      await sleep(REACTION_MS);
      return pods.filter(isGone).length;
    });
    expect(gone).toEqual(inBoth(5));
  });

  test('a Recreate Deployment that shares its Service never runs two versions', async ({ expect }) => {
    const versions = await inBothArms(async (arm) => {
      const copy = await startCopy('recreate', arm, 2, RECREATE);
      const metadata = { namespace: copy.namespace, name: 'other', labels: { app: copy.name } };
      const spec = { containers: [{ name: 'other', image: 'idle' }], nodeName: copy.nodes[0] };
      await lab.api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
      await until('the other backend', () => copy.routed().length === 3);
      const most = highest(copy, () => copy.versionsRunning());
      await copy.restart();
      await copy.untilWhole();
      return most();
    });
    expect(versions).toEqual(inBoth(1));
  });
});

describe.concurrent('a deletion is carried out at its first request:', () => {
  test('of a pod on a dead Node, by force', async ({ expect }) => {
    const outcomes = await inBothArms(async (arm) => {
      const copy = await startCopy('dead', arm, 2, { kind: 'DaemonSet' });
      const [pod] = copy.pods();
      await lab.kubelets.get(pod.spec.nodeName).powerOff();
      const { status } = await lab.api.delete('Pod', referenceTo(pod), { gracePeriodSeconds: 0 });
      return { status, unrouted: await comesTrue(() => !copy.routed().includes(pod.metadata.uid)) };
    });
    expect(outcomes).toEqual(inBoth({ status: 200, unrouted: true }));
  });

  test('of the only pod of a broken fail-closed webhook', async ({ expect }) => {
    const outcomes = await inBothArms(async (arm) => {
      const copy = await startCopy('webhook', arm, 1);
      await breakPodCreation(lab, copy.namespace);
      const [pod] = copy.pods();
      const { code, stderr } = await deletePod(pod, '--wait=false', '--v=6');
      return { code, refused: stderr.includes('429 Too Many'), gone: await comesTrue(() => isGone(pod)) };
    });
    expect(outcomes).toEqual(inBoth({ code: 0, refused: false, gone: true }));
  });

  test('of a collection of 30 pods', async ({ expect }) => {
    const outcomes = await inBothArms(async (arm) => {
      const copy = await startCopy('collection', arm, 30);
      const pods = copy.pods();
      const { code } = await lab.kubectl(['delete', '--raw', `/api/v1/namespaces/${copy.namespace}/pods`]);
      return { code, gone: await comesTrue(() => pods.every(isGone), 40_000) };
    });
    expect(outcomes).toEqual(inBoth({ code: 0, gone: true }));
  });
});

describe.concurrent('an eviction', () => {
  test.for([
    ['with a sleep', false],
    ['with none', true],
  ])(
    "of a pod %s takes no Node's traffic from a Local Service that selects it too",
    async ([, ownHook], { expect }) => {
      const outcomes = await inBothArms(async (arm) => {
        const apart = { topologyKey: 'kubernetes.io/hostname', maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' };
        const podSpec = { topologySpreadConstraints: [{ ...apart, labelSelector: { matchLabels: { app: 'app' } } }] };
        const copy = await startCopy(`local-${ownHook}`, arm, 2, { secondService: 'Local', ownHook, podSpec });
        const stranded = highest(copy, () => copy.strandedNodes().length);
        const [pod] = copy.pods();
        const { status } = await lab.api.evict(referenceTo(pod));
        await until('the pod to go', () => isGone(pod));
        return { status, stranded: stranded() };
      });
      expect(outcomes).toEqual(inBoth({ status: 201, stranded: 0 }));
    },
  );

  test("of a Recreate pod does not wait for a finished Job's pod that has its labels", async ({ expect }) => {
    const outcomes = await inBothArms(async (arm) => {
      const copy = await startCopy('finished', arm, 1, RECREATE);
      const finish = () => Promise.resolve({ stop: async () => undefined, exited: Promise.resolve(0) });
      lab.images.set('finishing', finish);
      const [pod] = copy.pods();
      const nodeName = copy.nodes.find((node) => node !== pod.spec.nodeName);
      const spec = { restartPolicy: 'Never', nodeName, containers: [{ name: 'migrate', image: 'finishing' }] };
      const template = { metadata: { labels: { app: copy.name } }, spec };
      const metadata = { namespace: copy.namespace, name: 'migrate' };
      await lab.api.create({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { template } });
      outputOf(await lab.kubectl(['-n', copy.namespace, 'wait', 'job/migrate', '--for=condition=Complete']));
      const { code, stderr } = await lab.kubectl(['drain', pod.spec.nodeName]);
      return { code, retried: stderr.includes('will retry') };
    });
    expect(outcomes).toEqual(inBoth({ code: 0, retried: false }));
  });

  /** Longer than a hold lasts, so that the ReplicaSet gives up the replacement and not the pod. */
  const SLOW_START = { readyAfterMs: 12_000 };

  test('of an only pod, asked for less often than maxWait, is carried out the second time', async ({ expect }) => {
    const answers = await inBothArms(async (arm) => {
      const copy = await startCopy('seldom', arm, 1, SLOW_START);
      const [pod] = copy.pods();
      const first = await lab.api.evict(referenceTo(pod));
      if (first.ok) return [first.status];
      await sleep(MAX_WAIT_MS);
      await copy.untilWhole();
      return [first.status, (await lab.api.evict(referenceTo(pod))).status];
    });
    expect(answers).toEqual({ unguarded: [201], guarded: [429, 201] });
  });

  test('is forgotten when its Node is uncordoned', async ({ expect }) => {
    const copy = await startCopy('forgotten', 'guarded', 1);
    const [pod] = copy.pods();
    const annotations = () => Object.keys(observer.pods.get(pod.metadata.uid).metadata.annotations ?? {});
    for (const node of copy.nodes) await cordon(lab, node);
    expect((await lab.api.evict(referenceTo(pod))).status).toBe(429);
    await expect.poll(annotations, { timeout: 30_000 }).toEqual([ASKED]);
    await cordon(lab, pod.spec.nodeName, false);
    await expect.poll(annotations, { timeout: 30_000 }).toEqual([]);
  });

  test('that is still in review when its Node is uncordoned begins no second hold', async ({ expect }) => {
    const copy = await startCopy('cancelled', 'guarded', 1, SLOW_START);
    const [pod] = copy.pods();
    await cordon(lab, pod.spec.nodeName);
    const answer = lab.api.evict(referenceTo(pod));
    await until('the hold', () => copy.pods().some(holdOn));
    await cordon(lab, pod.spec.nodeName, false);
    expect((await answer).status).toBe(429);
    await until('the pod to be put back', () => !copy.pods().some(holdOn));
    const detached = ({ action, object }) => action === 'detach' && object === `pod/${referenceTo(pod)}`;
    expect(guard.audit().filter(detached)).toHaveLength(1);
  });

  const NEVER_SETTLES = { ownHook: true, settle: '80s' };

  test('by a caller that goes on to the next pod leaves one withdrawn, and not a trail', async ({ expect }) => {
    const copy = await startCopy('trail', 'guarded', 4, NEVER_SETTLES);
    const held = highest(copy, () => copy.pods().filter(holdOn).length);
    for (const pod of copy.pods()) expect((await lab.api.evict(referenceTo(pod))).status).toBe(429);
    expect(held()).toBe(1);
  });

  test('by the descheduler is carried out at its first request', async ({ expect }) => {
    const answers = await inBothArms(async (arm) => {
      const copy = await startCopy('descheduler', arm, 3, NEVER_SETTLES);
      const [{ metadata }] = copy.pods();
      const { namespace, name } = metadata;
      const annotations = { 'requested-by': 'sigs.k8s.io/descheduler' };
      const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name, annotations } };
      return (await lab.api.request('POST', `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, { body })).status;
    });
    expect(answers).toEqual(inBoth(201));
  });
});
