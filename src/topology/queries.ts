import type { Planner, Query } from '../kube/query.ts';
import type { ClusterView } from '../kube/view.ts';
import { NODE_LEASES } from './inference.ts';
import { type ClusterRef, controlPlaneIn, kcpOf, machinesOf } from './locate.ts';
import { CLUSTER_NAME } from './ownership.ts';
import {
  CONTROL_PLANE_MACHINE,
  isApiServerPod,
  isEtcdPod,
  NODE_ROLES,
  OPENSHIFT_API_SERVER,
  OPENSHIFT_ETCD,
  OPENSHIFT_ROLE,
} from './roles.ts';

const ROTATION_QUERIES: readonly Query[] = [
  { kind: 'Endpoints', namespace: 'default' },
  { kind: 'EndpointSlice', namespace: 'default' },
];

const OPENSHIFT_MACHINES: Query = { kind: 'OpenShiftMachine', labelSelector: `${OPENSHIFT_ROLE}=master` };

/** What the rules read of the cluster that a control plane serves, besides its Nodes. */
const hostQueries: Planner = (view) => [
  ...ROTATION_QUERIES,
  ...['kube-system', ...(view.list('ClusterVersion').length > 0 ? [OPENSHIFT_ETCD, OPENSHIFT_API_SERVER] : [])].map(
    (namespace): Query => ({
      kind: 'Pod',
      namespace,
      keep: { id: 'control-plane', test: (pod) => isEtcdPod(pod) || isApiServerPod(pod) },
    }),
  ),
  { kind: 'ConfigMap', namespace: 'kube-system', name: 'kubeadm-config' },
];

export const controlPlaneQueries: Planner = (view) => [
  ...hostQueries(view),
  { kind: 'ClusterVersion' },
  { kind: 'Cluster' },
  { kind: 'KubeadmControlPlane' },
  { kind: 'Machine', labelSelector: CONTROL_PLANE_MACHINE },
  OPENSHIFT_MACHINES,
];

/** The same for one reading, which lets the API server do the filtering: a cluster may have thousands of Nodes. */
export const freshHostQueries: Planner = (view) => [
  ...hostQueries(view).map((query) =>
    query.kind === 'Pod' && query.namespace === 'kube-system'
      ? { ...query, labelSelector: 'component in (etcd,kube-apiserver)' }
      : query,
  ),
  ...NODE_ROLES.map((role): Query => ({ kind: 'Node', labelSelector: role })),
  ...(view.list('OpenShiftMachine').length > 0 ? [OPENSHIFT_MACHINES] : []),
  ...leaseQueries(view),
];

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
