import type { V1Pod } from '@kubernetes/client-node';
import {
  type Backend,
  type BackendOptions,
  type Lab,
  type LabOptions,
  outputOf,
  startLab,
  until,
} from '../lab/index.ts';
import { untilSleepsAdded } from '../lab/sleeps.ts';

export async function inLab<T>(options: LabOptions, work: (lab: Lab) => Promise<T>): Promise<T> {
  const lab = await startLab(options);
  try {
    return await work(lab);
  } catch (error) {
    console.error(lab.diagnostics());
    throw error;
  } finally {
    await lab.stop();
  }
}

/** An aggregated API whose pods were created under the running guard. */
export async function guardedApi(lab: Lab, options: BackendOptions): Promise<Backend> {
  const backend = await lab.deployAggregatedApi(options);
  await untilSleepsAdded([lab.api], backend.namespace, backend.name);
  await rollOut(lab, backend);
  return backend;
}

export async function rollOut(lab: Lab, backend: Backend): Promise<void> {
  const deployment = ['--namespace', backend.namespace, `deployment/${backend.name}`];
  const old = new Set((await backend.pods()).map((pod) => pod.metadata?.uid));
  outputOf(await lab.kubectl(['rollout', 'restart', ...deployment]));
  await until(
    'the old pods to go',
    async () => !(await backend.pods()).some((pod) => old.has(pod.metadata?.uid)),
    90_000,
  );
  await backend.untilSettled();
}

export async function firstPod(backend: Backend): Promise<V1Pod> {
  const [pod] = await backend.pods();
  if (!pod) throw new Error(`${backend.reference} has no pod.`);
  return pod;
}

/** Runs `work` for each index below `count`, `width` at a time. */
export async function inParallel(
  count: number,
  width: number,
  work: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

export async function create(lab: Lab, path: string, body: object): Promise<void> {
  const answer = await lab.api.request('POST', path, { body });
  if (!answer.ok) throw new Error(`${path}: ${answer.message}`);
}
