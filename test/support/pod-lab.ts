import { expect } from 'vitest';
import { hasCondition, outputOf, referenceTo, until } from '../../lab/index.ts';
import { untilSleepsAdded } from '../../lab/sleeps.ts';

export const ASKED = 'kube-interlock.dev/asked';
export const GATE = 'kube-interlock.dev/in-rotation';
export const HOLD = 'kube-interlock.dev/hold';
export const MANAGED = 'kube-interlock.dev/managed';

export const holdOn = (pod) => pod?.metadata.annotations?.[HOLD] && JSON.parse(pod.metadata.annotations[HOLD]);
export const sleepOf = (pod) => pod.spec.containers[0].lifecycle?.preStop?.sleep?.seconds;

/** For a backend whose pods never get a sleep, and so are withdrawn by label. */
export function withOwnHook(name) {
  const lifecycle = { preStop: { exec: { command: ['true'] } } };
  return { containers: [{ name, image: 'lab/backend:1', lifecycle }] };
}

/** Replaces a backend's pods with ones that the guard has given a sleep. */
export async function giveSleeps(lab, backend, replicas = 2) {
  await untilSleepsAdded([lab.api], backend.namespace, backend.name);
  for (const pod of await backend.pods()) expect((await lab.api.delete('Pod', referenceTo(pod))).status).toBe(200);
  await until('pods with a sleep', async () => (await backend.pods()).filter(sleepOf).length === replicas);
  await backend.untilSettled(replicas);
  await untilAnswering(backend);
  return backend;
}

/** The aggregator marks an API unavailable, and available again, a moment after its endpoints change. */
export function untilAnswering(backend) {
  return until('ten answers in a row', async () => {
    for (let call = 0; call < 10; call++) await backend.call();
    return true;
  });
}

/** Runs `action` under steady load, and waits for the backend to be whole again. No request may fail. */
export async function expectNoFailures(backend, action, replicas = 2) {
  const load = backend.load({ rate: 40 });
  try {
    await until('some requests', () => load.result.sent > 5);
    await action();
    await expectWhole(backend, replicas);
  } finally {
    await load.stop();
  }
  expect(load.result.failures.slice(0, 3)).toEqual([]);
}

/** Nothing is left withdrawn, unready or orphaned. */
export async function expectWhole(backend, replicas = 2) {
  await until('no holds', async () => !(await backend.pods()).some(holdOn));
  await until('every pod to be owned', async () =>
    (await backend.pods()).every((pod) => pod.metadata.ownerReferences?.[0]?.kind === 'ReplicaSet'),
  );
  for (const pod of await backend.untilSettled(replicas)) {
    expect(pod.metadata.labels).toMatchObject({ app: backend.name, 'pod-template-hash': expect.any(String) });
    expect(hasCondition(pod, 'Ready')).toBe(true);
  }
}

/** Runs `action` with the endpoint controllers frozen, by default for longer than the guard holds one answer. */
export async function stalled(lab, action, ms = 4000) {
  const [, result] = await Promise.all([lab.stallEndpoints(ms), action()]);
  return result;
}

export async function drain(lab, backend, node, ...flags) {
  try {
    return await lab.kubectl(['drain', node, `--pod-selector=app=${backend.name}`, ...flags]);
  } finally {
    outputOf(await lab.kubectl(['uncordon', node]));
  }
}

/** Evicts as a drain tool does, but with a shorter pause. */
export function evictUntilGone(lab, pod) {
  return until(`the eviction of ${pod.metadata.name}`, async () => (await lab.api.evict(referenceTo(pod))).ok, 60_000);
}
