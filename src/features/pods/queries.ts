import { MANAGED } from '../../kube/marks.ts';
import type { Query } from '../../kube/query.ts';
import { hasLabels, selectorText } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { type ProtectedService, protectedServices, PROTECTION_KINDS } from './protection.ts';

const PER_NAMESPACE = [
  'Endpoints',
  'EndpointSlice',
  'ReplicaSet',
  'Deployment',
  'PodDisruptionBudget',
  'PersistentVolumeClaim',
] as const;

/** Pods are read only where a Service is protected, so memory does not grow with the cluster's other pods. */
export function podQueries(view: ClusterView): Query[] {
  return [
    ...PROTECTION_KINDS.map((kind) => ({ kind })),
    // A policy in any namespace may select this namespace's pods as peers.
    { kind: 'NetworkPolicy' },
    ...[...protectedServices(view)].flatMap(([namespace, services]) => [
      backendsOf(namespace, services),
      ...PER_NAMESPACE.map((kind) => ({ kind, namespace })),
    ]),
  ];
}

function backendsOf(namespace: string, services: readonly ProtectedService[]): Query {
  const selectors = services.map(({ service }) => service.spec.selector);
  return {
    kind: 'Pod',
    namespace,
    keep: {
      id: selectors.map(selectorText).join(' '),
      test: ({ metadata: { labels } }) =>
        MANAGED in labels || selectors.some((selector) => hasLabels(labels, selector)),
    },
  };
}
