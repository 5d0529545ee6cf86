// Reviews that no API server sent, posted to the lab's own guard, whose callers are unauthenticated as by default.
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { sleep, startLab, until } from '../../lab/index.ts';
import { guardPodOn, HOME, untilHostsGuarded, WITH_GUARD_PODS } from '../support/guard-pods.ts';
import { postReview, registrations } from '../support/install.ts';
import { giveSleeps, sleepOf, withOwnHook } from '../support/pod-lab.ts';

let lab, guard;
beforeAll(async () => {
  lab = await startLab({ hosts: 3, workers: 2 });
  guard = await lab.startGuard({ config: WITH_GUARD_PODS });
  await untilHostsGuarded(lab);
});
afterAll(() => lab?.stop());
afterEach(({ task }) => task.result.state === 'fail' && console.error(guard.tail(25)));

async function forge(phase, fields) {
  const { clientConfig } = (await registrations(lab))[phase === 'validate' ? 0 : 1].webhooks[0];
  const { body } = await postReview(clientConfig, fields);
  return JSON.parse(body).response;
}

const about = (resource, kind, { namespace, name }) => ({
  kind: { group: '', version: 'v1', kind },
  resource: { group: '', version: 'v1', resource },
  namespace,
  name,
});

function forgeEviction({ namespace, name }) {
  const object = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } };
  const kind = { group: 'policy', version: 'v1', kind: 'Eviction' };
  return forge('validate', {
    ...about('pods', 'Pod', object.metadata),
    kind,
    subResource: 'eviction',
    operation: 'CREATE',
    object,
  });
}

async function forgeCordon(name) {
  const oldObject = await lab.api.get('Node', name);
  const object = { ...oldObject, spec: { ...oldObject.spec, unschedulable: true } };
  return forge('validate', { ...about('nodes', 'Node', { name }), operation: 'UPDATE', oldObject, object });
}

test('within a minute, nothing is left of forged evictions, deletions and cordons', async () => {
  const [lone, hooked] = await Promise.all([
    lab.deployAggregatedApi({ name: 'lone', replicas: 1 }),
    lab.deployAggregatedApi({ name: 'hooked', podSpec: withOwnHook('hooked') }),
  ]);
  await Promise.all([lone, hooked].map(({ namespace }) => lab.untilGuarded(namespace)));
  const marksOn = ({ metadata }) => Object.keys({ ...metadata.labels, ...metadata.annotations }).sort();
  const state = async () => ({
    pods: (await lab.api.list('Pod')).map((pod) => [
      pod.metadata.uid,
      pod.metadata.deletionTimestamp,
      pod.metadata.ownerReferences?.[0].uid,
      marksOn(pod).filter((key) => !key.endsWith('/asked')),
    ]),
    nodes: (await lab.api.list('Node')).map((node) => [node.spec.unschedulable, marksOn(node)]),
  });
  const before = await state();

  // The first takes the turn, so that the second is refused, as a drain's cordon might be.
  expect([(await forgeCordon('cp-1')).allowed, (await forgeCordon('cp-2')).allowed]).toEqual([true, false]);
  for (const host of ['cp-1', 'cp-2']) {
    await forgeEviction({ namespace: HOME, name: (await guardPodOn(lab, host)).split('/')[1] });
    await forgeEviction({ namespace: HOME, name: `kube-interlock-guard-${host}-nonce` });
  }
  for (const backend of [lone, hooked]) {
    const [pod] = await backend.pods();
    await forge('validate', { ...about('pods', 'Pod', pod.metadata), operation: 'DELETE', oldObject: pod });
    await forgeEviction(pod.metadata);
  }
  expect(await state()).not.toEqual(before);

  let cordoned = false;
  const undone = async () => {
    const now = await state();
    cordoned ||= now.nodes.some(([unschedulable]) => unschedulable);
    return now;
  };
  // Which of them ends when is in the unit tests. This only waits.
  await expect.poll(undone, { timeout: 90_000, interval: 250 }).toEqual(before);
  expect(cordoned).toBe(false);
  expect((await lab.kubectl(['cordon', 'cp-3', '--dry-run=server'])).stderr).toBe('');
});

test("a forged creation does not cost a workload's next pods their sleep", async () => {
  const backend = await giveSleeps(lab, await lab.deployAggregatedApi({ name: 'sleepy' }));
  const [pod] = await backend.pods();
  const containers = pod.spec.containers.map((container) => ({ ...container, lifecycle: undefined }));
  const object = { ...pod, spec: { ...pod.spec, containers } };
  const creation = { ...about('pods', 'Pod', pod.metadata), operation: 'CREATE', object };
  expect(await forge('mutate', creation)).toHaveProperty('patch');
  // Its pod is overdue by now.
  await sleep(3000);

  await lab.kubectl(['scale', '-n', backend.namespace, `deployment/${backend.name}`, '--replicas=3']);
  const pods = await until('a third pod', () => backend.untilSettled(3));
  expect(pods.map(sleepOf)).toEqual([5, 5, 5]);
});
