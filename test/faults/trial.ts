import { expect } from 'vitest';
import { Load, referenceTo, until } from '../../lab/index.ts';
import { postReview, registrations, untilNothingHeld, untilReviewed, untilSentMore } from '../support/install.ts';
import { evictUntilGone, untilAnswering } from '../support/pod-lab.ts';

/** A load whose failures count, except those of requests that overlap a time for which it is excused. */
class Watched {
  excused = 0;
  #excuses = 0;
  #changes = 0;

  constructor(send, rate) {
    this.load = new Load(
      async (sequence) => {
        const [excuses, changes] = [this.#excuses, this.#changes];
        try {
          await send(sequence);
        } catch (error) {
          if (excuses === 0 && changes === this.#changes) throw error;
          this.excused++;
        }
      },
      { rate },
    );
  }

  async excusing(action) {
    this.#excuses++;
    this.#changes++;
    try {
      return await action();
    } finally {
      this.#excuses--;
    }
  }
}

/** Creates and deletes a ConfigMap, or a pod that no protected Service selects. */
async function ordinaryWork(api, sequence) {
  const metadata = { namespace: 'default', generateName: `work-${sequence}-` };
  const pod = { kind: 'Pod', spec: { schedulerName: 'none', containers: [{ name: 'idle', image: 'idle' }] } };
  const object = { apiVersion: 'v1', metadata, ...(sequence % 2 ? pod : { kind: 'ConfigMap' }) };
  const answer = await api.delete(object.kind, referenceTo(await api.create(object)));
  if (!answer.ok) throw new Error(answer.message);
}

/** Deleting the only control-plane Node, as a dry run. */
const deleteOnlyHost = (lab) => lab.api.delete('Node', 'cp-1', { dryRun: true });

/**
 * Returns a function that asks the guard itself whether a Node may be deleted. An API server would fail open while the
 * guard is down; this only rejects, so every answer is that of a running guard.
 */
export async function askingGuard(lab, name) {
  const [[{ webhooks }], oldObject] = await Promise.all([registrations(lab), lab.api.get('Node', name)]);
  const request = {
    ...{ operation: 'DELETE', name, oldObject, dryRun: true },
    kind: { group: '', version: 'v1', kind: 'Node' },
    resource: { group: '', version: 'v1', resource: 'nodes' },
  };
  return async () => {
    const { allowed, status } = JSON.parse((await postReview(webhooks[0].clientConfig, request)).body).response;
    return { ok: allowed, status: status?.code };
  };
}

/**
 * Runs a fault under three loads, and asserts that ordinary work went on, that the `unsafe` request was never admitted,
 * that no request to `backends` failed, and that nothing is held afterwards. A fault says when the guard or the API is
 * down altogether, since nothing can be asked of either then.
 */
export async function underLoad({ lab, backends, unsafe = deleteOnlyHost, task }, fault) {
  if (unsafe)
    await until('the unsafe request to be refused', async () => [403, 429].includes((await unsafe(lab)).status));
  const untilAllAnswer = () => Promise.all(backends.map(untilAnswering));
  await untilAllAnswer();
  let refused = 0;
  const loads = {
    work: new Watched((sequence) => ordinaryWork(lab.api, sequence), 4),
    traffic: new Watched((sequence) => backends[sequence % backends.length].call(), 20),
    unsafe: new Watched(async () => {
      const answer = await unsafe?.(lab).catch(() => undefined);
      if (answer?.ok) throw new Error('admitted');
      if ([403, 429].includes(answer?.status)) refused++;
    }, 2),
  };
  const { work, traffic } = loads;
  try {
    await untilSentMore(work.load, 2);
    await fault({
      guardDown: (action) => loads.unsafe.excusing(() => action().then(() => untilReviewed(lab))),
      apiDown: (action) => work.excusing(() => traffic.excusing(() => action().then(untilAllAnswer))),
    });
    await untilNothingHeld(lab, ...backends);
    await untilSentMore(work.load, 4);
  } finally {
    lab.controllers.endpoints.resume();
    await Promise.all(Object.values(loads).map(({ load }) => load.stop()));
  }
  const figures = Object.entries(loads).map(
    ([name, { load, excused }]) => `${name}: ${load.result.failed} failed, ${excused} excused of ${load.result.sent}`,
  );
  console.info([task.name, ...figures.slice(0, 2), ...(unsafe ? [figures[2], `${refused} refused`] : [])].join('; '));
  if (unsafe) expect(refused).toBeGreaterThan(0);
  const failures = Object.entries(loads).flatMap(([name, { load }]) =>
    load.result.failures.map((one) => ({ name, ...one })),
  );
  expect(failures.slice(0, 5)).toEqual([]);
}

/** Evicts a pod while the endpoint controllers are frozen, which fails requests unless the guard corrects them. */
export async function evictSafely(lab, backend) {
  const [pod] = await backend.untilSettled();
  lab.controllers.endpoints.pause();
  try {
    await evictUntilGone(lab, pod);
    await until('the pod to go', async () => !(await lab.api.get('Pod', referenceTo(pod))));
    expect(await backend.routed()).not.toContain(pod.metadata.name);
  } finally {
    lab.controllers.endpoints.resume();
  }
}
