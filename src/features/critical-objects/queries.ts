import type { Question } from '../../kube/change.ts';
import { isTrue } from '../../kube/objects/fields.ts';
import type { Query } from '../../kube/query.ts';
import { hasLabels, selectorText } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { distributionQueries } from '../../topology/queries.ts';
import { distributionOf } from '../../topology/roles.ts';
import { CLUSTER_INFO, KUBE_PROXY, KUBEADM_CONFIG } from './expected-objects.ts';
import { failingClosed, WEBHOOK_KINDS } from './webhooks.ts';

/** What the rules expect to be there, and what lies behind each fail-closed webhook and unavailable API. */
export function criticalObjectQueries(view: ClusterView): Query[] {
  const { registrars = [] } = distributionOf(view).bootstrap ?? {};
  const unavailable = view.list('APIService').filter(({ status }) => !isTrue(status.conditions, 'Available'));
  const suspects = [
    ...failingClosed(view).flatMap(({ webhook }) => webhook.clientConfig.service ?? []),
    ...unavailable.flatMap(({ spec }) => spec.service ?? []),
    ...registrars.map(({ service }) => service),
  ];
  const services = new Map(suspects.map((service) => [`${service.namespace}/${service.name}`, service]));
  return [
    ...[KUBE_PROXY, KUBEADM_CONFIG, CLUSTER_INFO].map(({ namespace, name }): Query => ({
      kind: 'ConfigMap',
      namespace,
      name,
    })),
    { kind: 'DaemonSet', keep: { id: 'kube-proxy', test: ({ metadata }) => metadata.name === KUBE_PROXY.name } },
    ...distributionQueries(view),
    ...[...services.values()].flatMap(({ namespace, name }) => backendQueries(view, namespace, name)),
  ];
}

/** In the guard's own cluster, what shows a dead webhook is watched anyway. */
export function workloadQueries(view: ClusterView, { type }: Question): Query[] {
  if (type === 'survey') return criticalObjectQueries(view);
  if (type !== 'machine-drain') return [];
  const kinds = ['Namespace', 'Service', ...WEBHOOK_KINDS] as const;
  return [...kinds.map((kind) => ({ kind })), ...criticalObjectQueries(view)];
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
