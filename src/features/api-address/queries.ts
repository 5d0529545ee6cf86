import type { Query } from '../../kube/query.ts';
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
