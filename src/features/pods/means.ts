// The two things that the guard can do to a pod, and when each is safe.
import { conditionOf } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';
import { deploymentOf, ownerOf, replicaSetOf } from './backends.ts';
import { hasGate } from './holds.ts';
import { policiesIgnore } from './policies.ts';

export type Withdrawal = { by: 'gate' } | { by: 'label'; labels: string[] };

/** How to take the pod out of these Services while it goes on serving. */
export function withdrawalFor(
  view: ClusterView,
  pod: Pod,
  services: readonly Service[],
  gateUsable: boolean,
): Withdrawal | { impossible: string } {
  const ignoresReadiness = services.some(({ spec }) => spec.publishNotReadyAddresses);
  if (hasGate(pod) && gateUsable && !ignoresReadiness) return { by: 'gate' };
  const noGate = ignoresReadiness
    ? 'its Service publishes unready addresses'
    : hasGate(pod)
      ? 'its disruption budget would not let it go once unready'
      : 'it has no readiness gate';
  // A StatefulSet or DaemonSet cannot replace a pod that has lost a label.
  if (!ownerOf(pod)) return { impossible: `${noGate}, and only a ReplicaSet's pod can lose a label instead` };
  const labels: string[] = [];
  for (const { spec } of services) {
    const keys = Object.keys(spec.selector).sort();
    if (keys.some((key) => labels.includes(key))) continue;
    const spare = keys.find((key) => policiesIgnore(view, pod, [...labels, key]));
    if (spare === undefined)
      return { impossible: `${noGate}, and a network policy may depend on each label that routes it` };
    labels.push(spare);
  }
  return { by: 'label', labels };
}

/** Why its Deployment cannot be made to start another pod beside this one, if it cannot. */
export function obstacleToSurge(view: ClusterView, pod: Pod): string | undefined {
  const deployment = deploymentOf(view, pod);
  if (!deployment) return 'it does not belong to a Deployment';
  const { strategy, replicas } = deployment.spec;
  if (deployment.metadata.deletionTimestamp || replicas === 0) return 'its Deployment wants no pods';
  if (replicaSetOf(view, pod)?.spec.replicas === 0) return 'its ReplicaSet wants no pods';
  if (strategy.type === 'Recreate') return "its Deployment's strategy is Recreate";
  if (parseInt(String(strategy.rollingUpdate.maxSurge ?? '25%')) === 0) return "its Deployment's maxSurge is 0";
  if (hasSingleWriterVolume(view, pod)) return 'it mounts a volume that a second pod may not share';
  return creationFailure(view, pod);
}

/**
 * The ReplicaSet's own attempt meets every quota and policy. A dry run by the guard would need the right to create
 * pods anywhere, which is the right to take over the cluster.
 */
export function creationFailure(view: ClusterView, pod: Pod): string | undefined {
  const failure = conditionOf(replicaSetOf(view, pod)?.status.conditions ?? [], 'ReplicaFailure');
  return failure?.reason === 'FailedCreate' ? `its ReplicaSet cannot create a pod (${failure.message})` : undefined;
}

function hasSingleWriterVolume(view: ClusterView, { metadata, spec }: Pod): boolean {
  return spec.volumes.some(({ persistentVolumeClaim }) => {
    const claim =
      persistentVolumeClaim && view.get('PersistentVolumeClaim', metadata.namespace, persistentVolumeClaim.claimName);
    return !claim?.spec.accessModes.some((mode) => mode === 'ReadWriteMany' || mode === 'ReadOnlyMany');
  });
}
