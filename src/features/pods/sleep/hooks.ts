// Reading and writing preStop hooks.
import type { Mutation } from '../../../engine/feature.ts';
import type { Container } from '../../../kube/objects/containers.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { Workload } from '../owners.ts';

/** On a pod that was made without a sleep, because the one before it did not appear with one. */
export const NO_SLEEP = 'kube-interlock.dev/no-sleep';

/** What the API server sets before any webhook sees the pod. */
const DEFAULT_GRACE_SECONDS = 30;

export function hasPreStop({ lifecycle }: Pick<Container, 'lifecycle'>): boolean {
  return lifecycle?.preStop !== undefined;
}

/** The guard's, or a hand-written one: Kubernetes' own sleep, or a command that runs `sleep`. */
export function hasSleep({ spec }: Pod): boolean {
  return spec.containers.some(({ lifecycle }) => {
    const { sleep, exec } = lifecycle?.preStop ?? {};
    return (sleep?.seconds ?? 0) > 0 || exec?.command.includes('sleep');
  });
}

export function graceSecondsOf({ spec }: Pod): number {
  return spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
}

/** The sleep that admission has given the template's own containers, which shows that the guard is being called again. */
export function addedSleepOf(pod: Pod, workload: Workload): number | undefined {
  const own = workload.spec.template.spec.containers.map(({ name }) => name);
  return pod.spec.containers.find(({ name }) => own.includes(name))?.lifecycle?.preStop?.sleep?.seconds;
}

/** Gives a sleep to each container that has no preStop hook. A native sidecar outlives the others anyway. */
export function sleepPatch({ spec }: Pod, seconds: number): Mutation['patch'] {
  const preStop = { sleep: { seconds } };
  const patch: Mutation['patch'] = [];
  for (const [index, container] of spec.containers.entries()) {
    if (hasPreStop(container)) continue;
    const path = `/spec/containers/${index}/lifecycle`;
    patch.push(
      container.lifecycle
        ? { op: 'add', path: `${path}/preStop`, value: preStop }
        : { op: 'add', path, value: { preStop } },
    );
  }
  return patch;
}

/** The hook's time comes out of the grace period, and the server should keep all that it had after SIGTERM. */
export function gracePatch(pod: Pod, seconds: number): Mutation['patch'] {
  return [{ op: 'add', path: '/spec/terminationGracePeriodSeconds', value: graceSecondsOf(pod) + seconds }];
}
