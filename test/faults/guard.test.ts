import { once } from 'node:events';
import { connect } from 'node:tls';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import {
  Authority,
  base64,
  installClusterApi,
  Load,
  outputOf,
  READY_ANNOTATION,
  referenceTo,
  startLab,
  until,
} from '../../lab/index.ts';
import {
  deployGuard,
  detachOne,
  KINDS,
  NAME,
  registrations,
  reviewLoad,
  untilReviewed,
  untilRolledOut,
  untilSentMore,
} from '../support/install.ts';
import { evictUntilGone, giveSleeps, holdOn, sleepOf } from '../support/pod-lab.ts';
import { Tap } from '../support/tap.ts';
import { evictSafely, underLoad } from './trial.ts';

const CONFIG = { pods: { settle: '500ms', putBackAfter: '6s' } };

let lab, backend, single, tap, guard;

beforeAll(async () => {
  lab = await startLab();
  tap = await Tap.start(lab);
  [backend, single, guard] = await Promise.all([
    lab.deployAggregatedApi(),
    lab.deployAggregatedApi({ name: 'single', replicas: 1 }),
    lab.startGuard({ config: CONFIG, replicas: 2, server: tap.url }),
  ]);
  await Promise.all([giveSleeps(lab, backend), giveSleeps(lab, single, 1)]);
});
afterAll(() => lab?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.diagnostics(15))));

const trial =
  (fault) =>
  ({ task }) =>
    underLoad({ lab, backends: [backend, single], task }, fault);

const untilLeader = () =>
  until(
    'one leader',
    async () => {
      const running = guard.replicas.filter((replica) => replica.running);
      const leading = await Promise.all(running.map((replica) => replica.metric('kube_interlock_leader')));
      return leading.filter(Boolean).length === 1 && running[leading.indexOf(1)];
    },
    60_000,
  );

/** With no guard at work, a new pod of a protected Service must still become ready. */
async function expectScalingWorks() {
  const known = (await backend.pods()).map(referenceTo);
  await lab.api.patch('Deployment', backend.reference, { spec: { replicas: 3 } });
  await until('a third pod to be routed', async () => {
    const [pod] = (await backend.pods()).filter((one) => !known.includes(referenceTo(one)));
    return (await backend.routed()).includes(pod?.metadata.name);
  });
}

/** A pod that was made while the guard was away has no sleep, and only an eviction takes it gently. */
async function scaleBack() {
  for (const pod of await backend.pods()) if (!sleepOf(pod)) await evictUntilGone(lab, pod);
  await backend.untilSettled(3);
  await lab.api.patch('Deployment', backend.reference, { spec: { replicas: 2 } });
}

async function restartApiServer() {
  const { apiServer } = lab.host('cp-1');
  await apiServer.kill();
  apiServer.start();
  await apiServer.untilReady();
}

/** Returns a wait for its namespace to be registered, which shows that the watches work. */
async function addProtectedService(namespace) {
  const annotations = { 'kube-interlock.dev/protect': 'true' };
  const spec = { selector: { app: 'none' }, ports: [{ port: 80 }] };
  await lab.api.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    { apiVersion: 'v1', kind: 'Service', metadata: { namespace, name: 'new', annotations }, spec },
  );
  return () =>
    until(
      `${namespace} to be registered`,
      async () => JSON.stringify(await registrations(lab)).includes(namespace),
      90_000,
    );
}

test(
  'all replicas down',
  trial(async ({ guardDown }) => {
    await detachOne(lab, single);
    await guardDown(async () => {
      await guard.kill();
      await expectScalingWorks();
      await guard.restart();
    });
    await backend.untilSettled(3);
    await scaleBack();
  }),
);

test(
  'all replicas hung',
  trial(async ({ guardDown }) => {
    await detachOne(lab, single);
    await guardDown(async () => {
      guard.pause();
      await expectScalingWorks().finally(() => guard.resume());
    });
    await untilLeader();
    await backend.untilSettled(3);
    await scaleBack();
  }),
);

test(
  'its registration edited by someone else',
  trial(async ({ guardDown }) => {
    const webhooks = async () => (await registrations(lab)).map((found) => found.webhooks);
    const before = await webhooks();
    const edits = [
      { op: 'remove', path: '/webhooks' },
      {
        op: 'replace',
        path: '/webhooks/0/clientConfig/caBundle',
        value: base64((await Authority.create('other')).cert),
      },
      { op: 'replace', path: '/webhooks/0/timeoutSeconds', value: 30 },
    ];
    await guardDown(async () => {
      for (const edit of edits) {
        for (const kind of KINDS) await lab.api.patch(kind, NAME, [edit]);
        await expect.poll(webhooks, { timeout: 40_000 }).toEqual(before);
      }
      await lab.untilAdmissionSynced();
    });
    const term = { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] };
    await lab.api.patch(KINDS[0], NAME, [
      { op: 'add', path: '/webhooks/0/namespaceSelector/matchExpressions/-', value: term },
    ]);
    await (
      await addProtectedService('after-the-edit')
    )();
    await evictSafely(lab, backend);
    expect((await webhooks())[0][0].namespaceSelector.matchExpressions).toContainEqual(term);
  }),
);

test(
  'certificate rotation',
  trial(async () => {
    const bundle = async () => Buffer.from((await registrations(lab))[0].webhooks[0].clientConfig.caBundle, 'base64');
    // An API server keeps its connections, so new ones are made here, with whatever bundle is registered.
    const handshakes = new Load(
      async (sequence) => {
        const socket = connect({
          ca: await bundle(),
          host: guard.replicas[sequence % 2].address,
          port: 8443,
          checkServerIdentity: () => undefined,
        });
        await once(socket, 'secureConnect').finally(() => socket.destroy());
      },
      { rate: 10 },
    );
    const reviews = reviewLoad(lab, 10);
    const expiries = () =>
      Promise.all(
        guard.replicas.map((replica) => replica.metric('kube_interlock_certificate_expiry_timestamp_seconds')),
      );
    const [before] = await expiries();
    // The year that is left is now less than a third of a lifetime.
    guard.configure({ ...CONFIG, certificate: { lifetime: '1200d' } });
    await until(
      'both replicas to present the new certificate',
      async () => (await expiries()).every((at) => at > before),
      60_000,
    );
    await untilSentMore(handshakes, 6);
    expect([...(await handshakes.stop()).failures, ...(await reviews.stop()).failures]).toEqual([]);
    expect((await bundle()).toString().match(/BEGIN CERTIFICATE/g)).toHaveLength(2);
  }),
);

test(
  'leader change',
  trial(async ({ guardDown }) => {
    const first = await untilLeader();
    const reviews = reviewLoad(lab, 10);
    expect(await first.stop(30_000)).toBe(0);
    const second = await untilLeader();
    await first.restart();
    expect((await reviews.stop()).failures).toEqual([]);

    await guardDown(() => second.kill());
    await evictSafely(lab, backend);
    expect(await untilLeader()).toBe(first);
    await second.restart();
  }),
);

test(
  'API server restart',
  trial(async ({ apiDown }) => {
    await detachOne(lab, single);
    await apiDown(restartApiServer);
    await (
      await addProtectedService('after-the-restart')
    )();
    await untilLeader();
  }),
);

test(
  'a compacted watch',
  trial(async ({ apiDown }) => {
    const expired = tap.expiredWatches;
    const release = tap.parkWatches();
    const untilNoticed = await addProtectedService('while-compacted');
    const { metadata } = await lab.api.get('Service', 'while-compacted/new');
    outputOf(await lab.controlPlane.etcdctl(['compact', metadata.resourceVersion]));
    // The API server serves watches from its own cache of the history, which a restart empties.
    await apiDown(restartApiServer).finally(release);
    await untilNoticed();
    expect(tap.expiredWatches).toBeGreaterThan(expired);
    await evictSafely(lab, backend);
  }),
);

test(
  'a watch that goes silent',
  trial(async () => {
    const [last, other] = await backend.untilSettled();
    expect(tap.silenceWatches()).toBeGreaterThan(10);
    const untilNoticed = await addProtectedService('while-silent');
    // The cache still shows two ready backends.
    const setReady = (ready) =>
      lab.api.patch('Pod', referenceTo(other), { metadata: { annotations: { [READY_ANNOTATION]: ready } } });
    await setReady('false');
    await until('one backend', async () => (await backend.routed()).length === 1);
    lab.controllers.scheduler.pause();
    const answer = await lab.api.evict(referenceTo(last)).finally(() => lab.controllers.scheduler.resume());
    expect(answer).toMatchObject({ status: 429, message: expect.stringContaining('last-backend') });
    expect(holdOn(await lab.api.get('Pod', referenceTo(last)))?.withdrawnBy).toBeUndefined();
    await setReady(null);
    await untilNoticed();
  }),
);

test(
  'a permission revoked',
  trial(async () => {
    const binding = await lab.api.get('ClusterRoleBinding', NAME);
    const { subjects } = binding;
    await detachOne(lab, single);
    await lab.api.patch('ClusterRoleBinding', NAME, { subjects: null });
    try {
      // A watch that is open keeps its permission.
      tap.parkWatches()();
      await until('the guard to report gaps', () => guard.metric('kube_interlock_view_gaps'));
      await expectScalingWorks();
    } finally {
      await lab.api.patch('ClusterRoleBinding', NAME, { subjects });
    }
    await until('no gaps', async () => (await guard.metric('kube_interlock_view_gaps')) === 0);
    await backend.untilSettled(3);
    await scaleBack();
  }),
);

test(
  'a CRD installed and removed while running',
  trial(async () => {
    const capi = await installClusterApi(lab, { controllers: false });
    await until('the only Machine to be guarded', async () =>
      (await capi.api.delete(capi.kinds.machine, 'default/cp-1', { dryRun: true })).message.includes('etcd-quorum'),
    );
    await capi.api.patch(capi.kinds.machine, 'default/cp-1', { metadata: { finalizers: null } });
    outputOf(await lab.kubectl(['delete', 'crd', '--all', '--timeout=60s']));
    await (
      await addProtectedService('after-the-crd')
    )();
    await until('no gaps', async () => (await guard.metric('kube_interlock_view_gaps')) === 0);
  }),
);

test(
  'clock skew between replicas',
  trial(async ({ guardDown }) => {
    await guardDown(async () => {
      for (const [index, hours] of [3, -3].entries()) {
        const skew = `const Real = Date; globalThis.Date = class extends Real {
        constructor(...given) { super(...(given.length > 0 ? given : [Date.now()])); }
        static now() { return Real.now() + ${hours} * 3600000; } };`;
        guard.replicas[index].options.env.NODE_OPTIONS = `--require=${lab.site.write(`skew-${index}.cjs`, skew)}`;
      }
      await guard.restart();
    });
    const [ahead, behind] = guard.replicas.map((replica) => Date.parse(replica.logs().at(-1).time));
    expect(ahead - behind).toBeGreaterThan(5 * 3_600_000);
    await untilLeader();
    const changes = () => guard.logs().filter(({ msg }) => /leader|certificate loaded/.test(msg)).length;
    const before = changes();
    await evictSafely(lab, backend);
    await detachOne(lab, single);
    await backend.untilSettled();
    expect(changes()).toBe(before);
  }),
);

test(
  'cold start of the cluster with the guard down',
  trial(async ({ guardDown, apiDown }) => {
    await detachOne(lab, single);
    const controllers = Object.values(lab.controllers);
    await guardDown(async () => {
      await guard.kill();
      await apiDown(async () => {
        await Promise.all([lab.host('cp-1').powerOff(), ...controllers.map((daemon) => daemon.kill())]);
        await lab.host('cp-1').powerOn();
        for (const daemon of controllers) daemon.start();
      });
      await expectScalingWorks();
      await guard.restart();
    });
    await backend.untilSettled(3);
    await scaleBack();
  }),
);

test("the guard's own node drained", async (context) => {
  await guard.stop();
  await deployGuard(lab);
  await lab.untilGuarded(backend.namespace);
  await trial(async () => {
    const pods = await untilRolledOut(lab);
    const node = pods.map(({ spec }) => spec.nodeName).find((name) => name.startsWith('worker'));
    const reviews = reviewLoad(lab, 10);
    outputOf(await lab.kubectl(['drain', node, '--force', '--timeout=90s']));
    const moved = await untilRolledOut(lab);
    expect(moved.map(({ spec }) => spec.nodeName)).not.toContain(node);
    await untilReviewed(lab);
    expect((await reviews.stop()).failures).toEqual([]);
  })(context);
});
