// Which control plane an object belongs to: the view's own, or that of one of its workload clusters.
import type { Change } from '../kube/change.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import type { KubeadmControlPlane, Machine } from '../kube/objects/hosts.ts';
import { Store } from '../kube/store.ts';
import type { ClusterView, Derivation } from '../kube/view.ts';
import type { ControlPlane } from './host.ts';
import { joinHosts } from './hosts.ts';
import { clusterNameOf, controlPlaneOf, subjectOf } from './ownership.ts';
import { isControlPlaneMachine, isControlPlaneNode, MACHINE_APIS } from './roles.ts';

/** A Cluster API Cluster. */
export interface ClusterRef {
  namespace: string;
  name: string;
}

/** Its key in `ClusterView.workloads`. */
export function workloadKey({ namespace, name }: ClusterRef): string {
  return `${namespace}/${name}`;
}

/** The control plane that serves `view`. For a workload cluster's view, pass a check's `context.workload`. */
export function controlPlaneIn(view: ClusterView, workload?: ClusterRef & { management: ClusterView }): ControlPlane {
  if (workload) return managedBy(workload.management, workload, view);
  const own = ownCluster(view);
  return own
    ? managedBy(view, own, view)
    : joinHosts(view, MACHINE_APIS.flatMap(({ kind }) => view.list(kind)).filter(isControlPlaneMachine));
}

/** A Cluster's control plane. If that cluster was not read, its view is empty and only the Machines are known. */
export function controlPlaneOfCluster(management: ClusterView, cluster: ClusterRef): ControlPlane {
  return managedBy(management, cluster, viewOfCluster(management, cluster) ?? new Store({ saved: management.saved }));
}

/** `management` itself if the Cluster is self-hosted, else the workload cluster's view if it was read. */
export function viewOfCluster(management: ClusterView, cluster: ClusterRef): ClusterView | undefined {
  return isSelfHosted(management, cluster) ? management : management.workloads.get(workloadKey(cluster));
}

/** The Cluster of a Machine, a KubeadmControlPlane or a Cluster, whether or not the view holds it. */
export function clusterRefOf(view: ClusterView, object: KubeObject): ClusterRef | undefined {
  const { namespace, name: ownName } = object.metadata;
  const referrer = (): string | undefined =>
    view.list('Cluster', namespace).find(({ spec }) => spec.controlPlaneRef?.name === ownName)?.metadata.name;
  const name = clusterNameOf(object) ?? (object.kind === 'KubeadmControlPlane' ? referrer() : undefined);
  return name === undefined ? undefined : { namespace, name };
}

/** The Cluster that a change to a Machine, KubeadmControlPlane or Cluster concerns. */
export function clusterConcerned(view: ClusterView, change: Change): ClusterRef | undefined {
  const subject = subjectOf(view, change);
  const ofClusterApi = subject?.apiVersion.includes('cluster.x-k8s.io/');
  return subject && ofClusterApi ? clusterRefOf(view, subject) : undefined;
}

export function machinesOf(management: ClusterView, { namespace, name }: ClusterRef): Machine[] {
  return management
    .list('Machine', namespace)
    .filter((machine) => isControlPlaneMachine(machine) && clusterNameOf(machine) === name);
}

export function kcpOf(management: ClusterView, cluster: ClusterRef): KubeadmControlPlane | undefined {
  const name = management.get('Cluster', cluster.namespace, cluster.name)?.spec.controlPlaneRef?.name;
  const referred = name === undefined ? undefined : management.get('KubeadmControlPlane', cluster.namespace, name);
  return (
    referred ??
    management.list('KubeadmControlPlane', cluster.namespace).find((kcp) => clusterNameOf(kcp) === cluster.name) ??
    machinesOf(management, cluster).map((machine) => controlPlaneOf(management, machine))[0]
  );
}

/** The other clusters that `management` runs, but for those that are being deleted or have no host up yet. */
export function workloadClustersOf(management: ClusterView): ClusterRef[] {
  const own = ownCluster(management);
  const keyOf = (object: KubeObject): string => `${object.metadata.namespace}/${clusterNameOf(object)}`;
  const machines = management.list('Machine').filter(isControlPlaneMachine);
  const [made, up] = [machines, machines.filter(({ status }) => status.nodeRef)].map(
    (some) => new Set(some.map(keyOf)),
  );
  return management
    .list('Cluster')
    .filter((cluster) => !cluster.metadata.deletionTimestamp && (up?.has(keyOf(cluster)) || !made?.has(keyOf(cluster))))
    .map(({ metadata: { namespace, name } }) => ({ namespace, name }))
    .filter((cluster) => !own || workloadKey(cluster) !== workloadKey(own));
}

export function isSelfHosted(view: ClusterView, cluster: ClusterRef): boolean {
  const own = ownCluster(view);
  return own !== undefined && workloadKey(own) === workloadKey(cluster);
}

const CLUSTERS_WITH_NODES_HERE: Derivation<ClusterRef[]> = {
  kinds: ['Machine', 'Node'],
  compute: (view) =>
    view
      .list('Machine')
      .filter((machine) => isControlPlaneMachine(machine) && hasNodeIn(view, machine))
      .flatMap((machine) => clusterRefOf(view, machine) ?? []),
};

/** The Cluster that describes the view's own cluster: its Machines are this cluster's Nodes. */
export function ownCluster(view: ClusterView): ClusterRef | undefined {
  const matched = view.derive(CLUSTERS_WITH_NODES_HERE).find((cluster) => !view.workloads.has(workloadKey(cluster)));
  if (matched || !view.saved || view.workloads.size > 0) return matched;
  // A save that lacks its Nodes or its Machines cannot show the match, and is one cluster unless it names several.
  const objects = [...view.list('Machine').filter(isControlPlaneMachine), ...view.list('KubeadmControlPlane')];
  const named = objects.flatMap((object) => clusterRefOf(view, object) ?? []);
  const incomplete = view.list('Node').length === 0 || view.list('Machine').length === 0;
  return incomplete && new Set(named.map(workloadKey)).size === 1 ? named[0] : undefined;
}

/** Two clusters may well name their Nodes alike. */
function hasNodeIn(view: ClusterView, { spec, status }: Machine): boolean {
  const node = status.nodeRef && view.get('Node', '', status.nodeRef.name);
  if (!node) return false;
  if (spec.providerID && node.spec.providerID && spec.providerID !== node.spec.providerID) return false;
  const ips = (all: Machine['status']['addresses']): string[] =>
    all.filter(({ type }) => type === 'InternalIP').map(({ address }) => address);
  const [ofMachine, ofNode] = [ips(status.addresses), ips(node.status.addresses)];
  if (ofMachine.length === 0 || ofNode.length === 0) return true;
  // A provider may list other interfaces than the kubelet does; Cluster API's mark on the Node then settles it.
  const marked = Boolean(node.spec.providerID && node.metadata.annotations['cluster.x-k8s.io/machine']);
  return marked || ofMachine.some((address) => ofNode.includes(address));
}

function managedBy(management: ClusterView, cluster: ClusterRef, view: ClusterView): ControlPlane {
  return joinHosts(view, machinesOf(management, cluster), kcpOf(management, cluster));
}

/** The Nodes that hold a member or an API server, and have no label to say so. */
export function unlabelledHosts(view: ClusterView): string[] {
  return controlPlaneIn(view).hosts.flatMap(({ node }) =>
    node && !isControlPlaneNode(node) ? node.metadata.name : [],
  );
}
