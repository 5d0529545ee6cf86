import type { Change } from '../kube/change.ts';
import { isKind } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import type { Cluster, KubeadmControlPlane } from '../kube/objects/hosts.ts';
import type { ClusterView } from '../kube/view.ts';

export const CLUSTER_NAME = 'cluster.x-k8s.io/cluster-name';
const CONTROL_PLANE_NAME = 'cluster.x-k8s.io/control-plane-name';

/** The Cluster API Cluster that a Machine, KubeadmControlPlane or Secret belongs to, or the Cluster itself. */
export function clusterOf(view: ClusterView, object: KubeObject): Cluster | undefined {
  if (isKind(object, 'Cluster')) return object;
  const name = clusterNameOf(object);
  return name === undefined ? undefined : view.get('Cluster', object.metadata.namespace, name);
}

export function clusterNameOf(object: KubeObject): string | undefined {
  const { name, labels } = object.metadata;
  if (object.kind === 'Cluster') return name;
  const declared = isKind(object, 'Machine') ? object.spec.clusterName : undefined;
  return declared ?? labels[CLUSTER_NAME] ?? ownerNamed(object, 'Cluster');
}

export function controlPlaneOf(view: ClusterView, machine: KubeObject): KubeadmControlPlane | undefined {
  const name = ownerNamed(machine, 'KubeadmControlPlane') ?? machine.metadata.labels[CONTROL_PLANE_NAME];
  return name === undefined ? undefined : view.get('KubeadmControlPlane', machine.metadata.namespace, name);
}

/** The object that a change is to, if it is known. */
export function subjectOf(view: ClusterView, change: Change): KubeObject | undefined {
  switch (change.type) {
    case 'remove-pod':
      return change.pod ?? view.get('Pod', change.namespace, change.name);
    case 'create-pod':
      return change.pod;
    case 'remove-host':
      return change.step === 'delete-machine' ? change.machine : change.node;
    case 'drain-node':
      return change.node;
    case 'scale-control-plane':
      return view.get('KubeadmControlPlane', change.namespace, change.name);
    case 'write':
      return change.after;
    case 'delete':
      return change.object;
  }
}

function ownerNamed({ metadata }: KubeObject, kind: string): string | undefined {
  return metadata.ownerReferences.find((owner) => owner.kind === kind)?.name;
}
