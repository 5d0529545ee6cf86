import type { KubeObject } from '../kube/objects/fields.ts';
import type { Planner, Query } from '../kube/query.ts';
import type { ClusterView } from '../kube/view.ts';
import { CONTROLLERS } from './distributions/distribution.ts';
import { DISTRIBUTIONS } from './distributions/index.ts';
import { KUBEADM_PODS } from './distributions/kubeadm.ts';
import { NODE_LEASES } from './inference.ts';
import { type ClusterRef, controlPlaneIn, kcpOf, machinesOf, unlabelledHosts } from './locate.ts';
import { memberRecordQueries } from './member-record.ts';
import { CLUSTER_NAME } from './ownership.ts';
import { CONTROL_PLANE_MACHINE, distributionOf, MACHINE_APIS, NODE_ROLES } from './roles.ts';
import { VIP_NAMESPACE, vipProgramOf } from './virtual-ip.ts';

/** What it takes to recognise a cluster's distribution, and what that one adds. */
export const distributionQueries: Planner = (view) => [
  ...DISTRIBUTIONS.flatMap(({ reads }) => reads?.always ?? []),
  ...(distributionOf(view).reads?.recognised ?? []),
];

/** What the rules read of the cluster that a control plane serves, besides its Nodes. */
function hostQueries(view: ClusterView, fresh: boolean): Query[] {
  const { name, pods = KUBEADM_PODS } = distributionOf(view);
  const test = (pod: KubeObject): boolean =>
    pods.isEtcd(pod) || pods.isApiServer(pod) || CONTROLLERS.some((controller) => pods.isController(pod, controller));
  const keep = { id: `control-plane of ${name}`, test };
  return [
    { kind: 'Endpoints', namespace: 'default' },
    { kind: 'EndpointSlice', namespace: 'default' },
    // A watch is shared with other features, so only a single reading lets the API server do the filtering.
    ...pods.namespaces.map((where): Query => ({
      kind: 'Pod',
      ...(fresh ? where : { namespace: where.namespace }),
      keep,
    })),
    { kind: 'ConfigMap', namespace: 'kube-system', name: 'kubeadm-config' },
    ...memberRecordQueries(view),
  ];
}

const OTHER_MACHINES = MACHINE_APIS.map(({ kind, roleLabel, roles }): Query => ({
  kind,
  labelSelector: `${roleLabel} in (${roles.join()})`,
}));

export const controlPlaneQueries: Planner = (view) => [
  ...hostQueries(view, false),
  { kind: 'Pod', namespace: VIP_NAMESPACE, keep: { id: 'virtual IP', test: (pod) => vipProgramOf(pod) !== undefined } },
  ...distributionQueries(view),
  { kind: 'Cluster' },
  ...(view.list('Cluster').some(({ spec }) => spec.topology.version) ? [{ kind: 'ClusterClass' } as const] : []),
  { kind: 'KubeadmControlPlane' },
  { kind: 'Machine', labelSelector: CONTROL_PLANE_MACHINE },
  ...OTHER_MACHINES,
];

/** The same for one reading. A cluster may have thousands of Nodes, so only its hosts are read. */
export const freshHostQueries: Planner = (view) => [
  ...hostQueries(view, true),
  ...NODE_ROLES.map((role): Query => ({ kind: 'Node', labelSelector: role })),
  ...unlabelledHosts(view).map((name): Query => ({ kind: 'Node', name })),
  ...OTHER_MACHINES.filter(({ kind }) => view.list(kind).length > 0),
  ...leaseQueries(view),
  ...vipQueries(view),
];

/** No label selects them, so those that the view shows on the hosts are read again by name. */
function vipQueries(view: ClusterView): Query[] {
  const hosts = controlPlaneIn(view).hosts.map(({ name }) => name);
  return view
    .list('Pod', VIP_NAMESPACE)
    .filter((pod) => vipProgramOf(pod) && hosts.includes(pod.spec.nodeName ?? ''))
    .map(({ metadata: { namespace, name } }) => ({ kind: 'Pod', namespace, name }));
}

/** By name, and never watched: every Node has a Lease, and renews it every 10 s. */
export const leaseQueries: Planner = (view) =>
  controlPlaneIn(view).hosts.flatMap(({ node }): Query[] =>
    node ? [{ kind: 'Lease', namespace: NODE_LEASES, name: node.metadata.name }] : [],
  );

/** One Cluster's objects in its management cluster. */
export function clusterQueries(management: ClusterView, cluster: ClusterRef): Query[] {
  const { namespace, name } = cluster;
  const kcp = kcpOf(management, cluster)?.metadata.name;
  const machines = machinesOf(management, cluster);
  const labelled = machines.length > 0 && machines.every(({ metadata }) => CLUSTER_NAME in metadata.labels);
  return [
    { kind: 'Cluster', namespace, name },
    ...(kcp === undefined ? [] : [{ kind: 'KubeadmControlPlane', namespace, name: kcp } as const]),
    { kind: 'Machine', namespace, labelSelector: CONTROL_PLANE_MACHINE + (labelled ? `,${CLUSTER_NAME}=${name}` : '') },
  ];
}
