import type { Settings } from '../../config/config.ts';
import type { Kind } from '../../kube/kinds.ts';
import { MANAGED, SURGE } from '../../kube/marks.ts';
import type { StringMap } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { Query } from '../../kube/query.ts';
import { type Route, SERVICE_NAME_LABEL } from '../../kube/routing.ts';
import { hasLabels, selectorText } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { CUSTOM_POLICY_KINDS, isInstalled } from './eviction/policies.ts';
import { replicaSetOf, workloadOf } from './owners.ts';
import { protectedServices, PROTECTION_KINDS, servicesSelecting, surgeNamespaces } from './protection.ts';
import { podSettingsIn } from './settings.ts';

const FOR_WORKLOADS = ['ReplicaSet', 'Deployment', 'PodDisruptionBudget', 'PersistentVolumeClaim'] as const;
const FOR_SERVICES = ['Endpoints', 'EndpointSlice', 'StatefulSet', 'DaemonSet'] as const;

const SURGING: Query['keep'] = { id: 'surge', test: ({ metadata }) => SURGE in metadata.annotations };
const OF_DEPLOYMENTS: Query['keep'] = {
  id: 'deployments',
  test: ({ metadata: { labels } }) => 'pod-template-hash' in labels,
};

/** Pods are kept only where something is protected, so memory does not grow with the cluster's other pods. */
export function podQueries(view: ClusterView, settings: Settings): Query[] {
  const { ingresses, httpRoutes } = podSettingsIn(settings).protect;
  const everywhere: Kind[] = [...PROTECTION_KINDS, 'Node'];
  if (ingresses) everywhere.push('Ingress');
  if (httpRoutes) everywhere.push('HTTPRoute');
  // A policy in any namespace may select this namespace's pods as peers.
  everywhere.push('NetworkPolicy', ...CUSTOM_POLICY_KINDS.filter((kind) => isInstalled(view, kind)));

  const queries: Query[] = [
    ...everywhere.map((kind) => ({ kind })),
    { kind: 'Deployment', keep: SURGING },
    // For how often kube-proxy syncs.
    { kind: 'ConfigMap', namespace: 'kube-system', name: 'kube-proxy' },
  ];
  for (const [namespace, services] of protectedServices(view, settings)) {
    queries.push({ kind: 'Pod', namespace, keep: selectedBy(services.map(({ service }) => service.spec.selector)) });
    for (const kind of [...FOR_SERVICES, ...FOR_WORKLOADS]) queries.push({ kind, namespace });
  }
  for (const namespace of surgeNamespaces(view)) {
    queries.push({ kind: 'Pod', namespace, keep: OF_DEPLOYMENTS });
    for (const kind of FOR_WORKLOADS) queries.push({ kind, namespace });
  }
  return queries;
}

function selectedBy(selectors: readonly StringMap[]): Query['keep'] {
  return {
    id: selectors.map(selectorText).join(' '),
    test: ({ metadata: { labels } }) => MANAGED in labels || selectors.some((selector) => hasLabels(labels, selector)),
  };
}

/** All that decides whether these pods may go, to be read afresh. */
export function surroundingsOf(view: ClusterView, pods: readonly Pod[], settings: Settings): Query[] {
  const queries: Query[] = [];
  for (const pod of pods) {
    const { namespace } = pod.metadata;
    for (const { service } of servicesSelecting(view, pod, settings)) {
      queries.push(podsWith(namespace, service.spec.selector), ...routingOf(service));
    }
    const workload = workloadOf(pod);
    if (workload) queries.push({ ...workload, namespace });
    const ownSelector = replicaSetOf(view, pod)?.spec.selector?.matchLabels;
    if (ownSelector) queries.push(podsWith(namespace, ownSelector));
    // A pod that has lost a label still counts against its budget.
    queries.push({ kind: 'Pod', namespace, labelSelector: MANAGED }, { kind: 'PodDisruptionBudget', namespace });
  }
  return [...new Map(queries.map((query) => [JSON.stringify(query), query])).values()];
}

/** These pods, and perhaps a few more. */
export function podsWith(namespace: string, labels: StringMap): Query {
  return { kind: 'Pod', namespace, labelSelector: selectorText(firstLabelsOf(labels)) };
}

export function routingOf({ metadata: { namespace, name } }: Service): (Query & { kind: Route['source'] })[] {
  return [
    { kind: 'EndpointSlice', namespace, labelSelector: `${SERVICE_NAME_LABEL}=${name}` },
    { kind: 'Endpoints', namespace, name },
  ];
}

/** A selector may be too long for a URL or a CEL expression, and a few of its labels narrow nearly as well. */
export function firstLabelsOf(selector: StringMap): StringMap {
  return Object.fromEntries(Object.entries(selector).sort().slice(0, 4));
}
