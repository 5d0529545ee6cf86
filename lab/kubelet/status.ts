import type { V1Pod } from '@kubernetes/client-node';
import type { Api } from '../api.ts';
import { referenceTo } from '../resources.ts';

export type ContainerState =
  | { is: 'waiting'; reason: string; message: string }
  | { is: 'running'; ready: boolean; since: string }
  | { is: 'terminated'; exitCode: number };

export interface PodState {
  container: ContainerState;
  restarts: number;
  address: string;
  nodeAddress: string;
  /** The pod's readiness gates, as the kubelet last noticed them. */
  gatesOpen?: boolean;
}

export function timestamp(): string {
  return new Date().toISOString().replace(/\.\d+Z$/, 'Z');
}

export function hasCondition(pod: V1Pod, type: string): boolean {
  return pod.status?.conditions?.some((condition) => condition.type === type && condition.status === 'True') ?? false;
}

/** Writes the pod's status if it differs from the truth. Like a real kubelet, this reverts a patched Ready condition. */
export async function reportStatus(api: Api, pod: V1Pod, state: PodState): Promise<void> {
  const { container, restarts, address, nodeAddress, gatesOpen = true } = state;
  const containersReady = container.is === 'running' && container.ready;
  const wanted = { Initialized: true, ContainersReady: containersReady, Ready: containersReady && gatesOpen };
  const conditions = Object.entries(wanted)
    .map(([type, value]) => ({ type, status: value ? 'True' : 'False' }))
    .filter(({ type, status }) => !pod.status?.conditions?.some((old) => old.type === type && old.status === status))
    .map((condition) => ({ ...condition, lastTransitionTime: timestamp() }));

  const phase = phaseOf(state);
  const reported = pod.status?.containerStatuses?.[0];
  const sameContainer = reported?.state?.[container.is] && reported.restartCount === restarts;
  if (conditions.length === 0 && sameContainer && pod.status?.phase === phase) return;

  const status = {
    phase,
    ...(conditions.length > 0 && { conditions }),
    hostIP: nodeAddress,
    podIP: address,
    podIPs: [{ ip: address }],
    startTime: pod.status?.startTime ?? timestamp(),
    containerStatuses: pod.spec?.containers.map(({ name, image }) => ({
      name,
      image,
      imageID: '',
      ready: containersReady,
      started: container.is === 'running',
      restartCount: restarts,
      state: stateOf(container),
    })),
  };
  const patch = { metadata: { uid: pod.metadata?.uid }, status };
  await api.patch('Pod', referenceTo(pod), patch, { type: 'strategic-merge', subresource: 'status' });
}

function phaseOf({ container, restarts }: PodState): string {
  if (container.is === 'terminated') return container.exitCode === 0 ? 'Succeeded' : 'Failed';
  return container.is === 'waiting' && restarts === 0 ? 'Pending' : 'Running';
}

function stateOf(container: ContainerState): object {
  switch (container.is) {
    case 'waiting':
      return { waiting: { reason: container.reason, message: container.message } };
    case 'running':
      return { running: { startedAt: container.since } };
    case 'terminated':
      return { terminated: { exitCode: container.exitCode, reason: container.exitCode === 0 ? 'Completed' : 'Error' } };
  }
}
