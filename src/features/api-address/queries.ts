import { isTrue } from '../../kube/objects/fields.ts';
import type { Query } from '../../kube/query.ts';
import { hasLabels, selectorText } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { CONSUMERS } from './consumers.ts';
import { HOLDING_CONFIG_MAPS } from './holders.ts';
import { isOpenShift, MARKER, REGISTRARS } from '../../topology/distributions/openshift.ts';

export const ROOT_CA = { namespace: 'kube-system', name: 'kube-root-ca.crt' } as const;

/** The holders, and what it takes to probe and restart them. ConfigMaps are read by name: others may hold anything. */
export function holderQueries(): Query[] {
  const names = Object.values(CONSUMERS);
  return [
    ...[...HOLDING_CONFIG_MAPS, ROOT_CA].map(({ namespace, name }): Query => ({ kind: 'ConfigMap', namespace, name })),
    { kind: 'DaemonSet', keep: { id: 'consumers', test: ({ metadata }) => names.includes(metadata.name) } },
  ];
}

export function addressQueries(view: ClusterView): Query[] {
  const openShift = isOpenShift(view);
  const unavailable = view.list('APIService').filter(({ status }) => !isTrue(status.conditions, 'Available'));
  const suspects = [
    ...unavailable.flatMap(({ spec }) => spec.service ?? []),
    ...(openShift ? REGISTRARS.map(({ namespace, service }) => ({ namespace, name: service })) : []),
  ];
  return [
    ...holderQueries(),
    { kind: 'ClusterVersion' },
    ...(openShift ? [{ kind: 'ClusterOperator' } as const, { kind: 'ConfigMap', ...MARKER } as const] : []),
    ...suspects.flatMap(({ namespace, name }) => backendQueries(view, namespace, name)),
  ];
}

/** What lies behind a Service, which need not be a protected one. */
function backendQueries(view: ClusterView, namespace: string, name: string): Query[] {
  const selector = view.get('Service', namespace, name)?.spec.selector;
  if (!selector) return [];
  const keep: Query['keep'] = {
    id: selectorText(selector),
    test: ({ metadata }) => hasLabels(metadata.labels, selector),
  };
  return [
    { kind: 'Endpoints', namespace },
    { kind: 'EndpointSlice', namespace },
    { kind: 'Pod', namespace, keep },
  ];
}
