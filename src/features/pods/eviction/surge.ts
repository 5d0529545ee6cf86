// Whether another pod can take this one's place before it goes.
import { controllerOf } from '../../../kube/objects/fields.ts';
import type { Service } from '../../../kube/objects/networking.ts';
import { isFinished, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { siblingsOf } from '../backends.ts';
import { holdOf, isDetached } from '../holds.ts';
import { creationFailureOf, deploymentOf, replicaSetOf, replicasOf, whyReplacedInPlace } from '../owners.ts';

/** A sibling that has been starting for longer than this may be stuck. */
const STARTING_MS = 30_000;

/**
 * Why its Deployment cannot be made to start another pod beside this one, if it cannot. Quotas and policies show only
 * in the ReplicaSet's own attempt: a dry run by the guard would need the right to create pods anywhere.
 */
export function obstacleToSurge(view: ClusterView, pod: Pod): string | undefined {
  const deployment = deploymentOf(view, pod);
  if (!deployment) return 'it does not belong to a Deployment';
  if (deployment.metadata.deletionTimestamp || deployment.spec.replicas === 0) return 'its Deployment wants no pods';
  if (replicaSetOf(view, pod)?.spec.replicas === 0) return 'its ReplicaSet wants no pods';
  const failure = creationFailureOf(view, pod);
  if (failure) return `its ReplicaSet cannot create a pod (${failure})`;
  return whyReplacedInPlace(view, deployment, pod);
}

/** Whether a replacement has to be asked for, since none is starting already. */
export function needsDetaching(view: ClusterView, service: Service, pod: Pod, now: number): boolean {
  const isStarting = (sibling: Pod): boolean =>
    isLive(sibling) && !holdOf(sibling) && now - Date.parse(sibling.metadata.creationTimestamp ?? '') < STARTING_MS;
  return !isDetached(holdOf(pod)) && !siblingsOf(view, service, pod).some(isStarting);
}

/** Whether the Service may get another backend with no help from the guard. */
export function isBackendComing(view: ClusterView, service: Service, pod: Pod): boolean {
  const isOwed = replicasOf(view, pod) > 1 && !creationFailureOf(view, pod);
  return isOwed || siblingsOf(view, service, pod).some(mayComeBack);
}

/** One that is unready may recover, and one that is going will be replaced by its controller, unless that is a Job. */
function mayComeBack(sibling: Pod): boolean {
  const controller = controllerOf(sibling);
  if (isFinished(sibling) || controller?.kind === 'Job') return false;
  return controller !== undefined || (isLive(sibling) && !holdOf(sibling));
}
