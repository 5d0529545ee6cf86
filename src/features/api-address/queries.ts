import type { Query } from '../../kube/query.ts';
import type { ClusterView } from '../../kube/view.ts';
import { controlPlaneIn } from '../../topology/locate.ts';
import { VIP_NAMESPACE } from '../../topology/virtual-ip.ts';
import { CONSUMERS } from './consumers.ts';
import { ADDRESS_CONFIG_MAPS } from './copies.ts';

export const ROOT_CA = { namespace: 'kube-system', name: 'kube-root-ca.crt' } as const;

/** The copies, and what it takes to probe and restart them. ConfigMaps are read by name: others may hold anything. */
export function addressQueries(): Query[] {
  const names = Object.values(CONSUMERS);
  return [
    ...[...ADDRESS_CONFIG_MAPS, ROOT_CA].map(({ namespace, name }): Query => ({ kind: 'ConfigMap', namespace, name })),
    { kind: 'DaemonSet', keep: { id: 'consumers', test: ({ metadata }) => names.includes(metadata.name) } },
  ];
}

/** Of a workload cluster, whose pods no watch shows. Cluster API's templates run kube-vip as a static pod. */
export function workloadAddressQueries(view: ClusterView): Query[] {
  const holders = controlPlaneIn(view).hosts.flatMap(({ node }): Query[] =>
    node ? [{ kind: 'Pod', namespace: VIP_NAMESPACE, name: `kube-vip-${node.metadata.name}` }] : [],
  );
  return [...addressQueries(), ...holders];
}
