// The workloads behind a pod, and what they allow.
import type { ObjectOf } from '../../kube/kinds.ts';
import { conditionOf, controllerOf } from '../../kube/objects/fields.ts';
import { type Deployment, isLive, type Pod, type ReplicaSet } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';
import { holdOf } from './holds.ts';

/** Kubernetes' own controllers, which keep their pods running and do not mind what admission adds to them. */
export const WORKLOAD_KINDS = ['ReplicaSet', 'StatefulSet', 'DaemonSet'] as const;
type WorkloadKind = (typeof WORKLOAD_KINDS)[number];
export type Workload = ObjectOf<WorkloadKind>;

/** StatefulSets and DaemonSets label their pods with their revision. A ReplicaSet has only one. */
export const REVISION = 'controller-revision-hash';

/** The ReplicaSet that owns the pod, or did before the guard detached it. */
export function ownerOf(pod: Pod): { name: string; uid?: string } | undefined {
  const controller = controllerOf(pod);
  return controller?.kind === 'ReplicaSet' ? { name: controller.name, uid: controller.uid } : holdOf(pod)?.owner;
}

export function replicaSetOf(view: ClusterView, pod: Pod): ReplicaSet | undefined {
  const owner = ownerOf(pod);
  if (!owner) return undefined;
  const found = view.get('ReplicaSet', pod.metadata.namespace, owner.name);
  if (!found || found.metadata.deletionTimestamp) return undefined;
  // Saved objects may lack their UIDs.
  const isNamesake = owner.uid && found.metadata.uid && found.metadata.uid !== owner.uid;
  return isNamesake ? undefined : found;
}

/** Whether or not that Deployment is in the view. */
export function deploymentNameOf(view: ClusterView, pod: Pod): string | undefined {
  const replicaSet = replicaSetOf(view, pod);
  const owner = replicaSet && controllerOf(replicaSet);
  return owner?.kind === 'Deployment' ? owner.name : undefined;
}

export function deploymentOf(view: ClusterView, pod: Pod): Deployment | undefined {
  const name = deploymentNameOf(view, pod);
  return name === undefined ? undefined : view.get('Deployment', pod.metadata.namespace, name);
}

/** Other projects have kinds of the same names, such as OpenKruise's StatefulSet. */
export function workloadOf(pod: Pod): { kind: WorkloadKind; name: string } | undefined {
  const { apiVersion = 'apps/v1', kind, name = '' } = controllerOf(pod) ?? {};
  if (apiVersion !== 'apps/v1') return undefined;
  if (kind === 'StatefulSet' || kind === 'DaemonSet') return { kind, name };
  const owner = ownerOf(pod);
  return owner && { kind: 'ReplicaSet', name: owner.name };
}

/** How many pods its ReplicaSet or StatefulSet wants. 0 if it has neither. */
export function replicasOf(view: ClusterView, pod: Pod): number {
  const workload = workloadOf(pod);
  if (!workload || workload.kind === 'DaemonSet') return 0;
  return view.get(workload.kind, pod.metadata.namespace, workload.name)?.spec.replicas ?? 0;
}

/** Whether its workload has all the pods that it wants, of this revision for a DaemonSet, so that it would make no more. */
export function isWorkloadComplete(view: ClusterView, pod: Pod): boolean {
  const { namespace, labels } = pod.metadata;
  const workload = workloadOf(pod);
  const owner = controllerOf(pod)?.uid;
  const pods = view.list('Pod', namespace).filter((one) => isLive(one) && controllerOf(one)?.uid === owner);
  if (workload?.kind !== 'DaemonSet') return pods.length > 0 && pods.length >= replicasOf(view, pod);
  const alike = pods.filter(({ metadata }) => metadata.labels[REVISION] === labels[REVISION]);
  const wanted = view.get('DaemonSet', namespace, workload.name)?.status.desiredNumberScheduled;
  return alike.length >= (wanted ?? Infinity);
}

/** Why its Deployment never runs an extra pod beside this one, if it does not. */
export function whyReplacedInPlace(view: ClusterView, { spec }: Deployment, pod: Pod): string | undefined {
  if (spec.strategy.type === 'Recreate') return "its Deployment's strategy is Recreate";
  if (isZero(spec.strategy.rollingUpdate.maxSurge ?? '25%')) return "its Deployment's maxSurge is 0";
  return hasSingleWriterVolume(view, pod) ? 'it mounts a volume that a second pod may not share' : undefined;
}

export function isZero(countOrPercent: number | string): boolean {
  return parseInt(String(countOrPercent)) === 0;
}

/** What the API server told its ReplicaSet, if that cannot create a pod. */
export function creationFailureOf(view: ClusterView, pod: Pod): string | undefined {
  const failure = conditionOf(replicaSetOf(view, pod)?.status.conditions ?? [], 'ReplicaFailure');
  return failure?.reason === 'FailedCreate' ? (failure.message ?? failure.reason) : undefined;
}

function hasSingleWriterVolume(view: ClusterView, { metadata, spec }: Pod): boolean {
  return spec.volumes.some(({ persistentVolumeClaim }) => {
    const claim =
      persistentVolumeClaim && view.get('PersistentVolumeClaim', metadata.namespace, persistentVolumeClaim.claimName);
    return !claim?.spec.accessModes.some((mode) => mode === 'ReadWriteMany' || mode === 'ReadOnlyMany');
  });
}
