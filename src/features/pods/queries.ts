import type { Settings } from '../../config/config.ts';
import { MANAGED, SURGE } from '../../kube/marks.ts';
import type { StringMap } from '../../kube/objects/fields.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { Query } from '../../kube/query.ts';
import { SERVICE_NAME_LABEL } from '../../kube/routing.ts';
import { hasLabels, selectorText } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { replicaSetOf, workloadOf } from './backends.ts';
import { CUSTOM_POLICY_KINDS, isInstalled } from './policies.ts';
import { protectedServices, PROTECTION_KINDS, servicesSelecting, surgeNamespaces } from './protection.ts';
import { isEviction, type Removal } from './step.ts';

const FOR_WORKLOADS = ['ReplicaSet', 'Deployment', 'PodDisruptionBudget', 'PersistentVolumeClaim'] as const;
const FOR_SERVICES = ['Endpoints', 'EndpointSlice', 'StatefulSet', 'DaemonSet'] as const;

const SURGING: Query['keep'] = { id: 'surge', test: ({ metadata }) => SURGE in metadata.annotations };
const OF_DEPLOYMENTS: Query['keep'] = {
  id: 'deployments',
  test: ({ metadata: { labels } }) => 'pod-template-hash' in labels,
};

/** Pods are kept only where something is protected, so memory does not grow with the cluster's other pods. */
export function podQueries(view: ClusterView, settings: Settings): Query[] {
  const { ingresses, httpRoutes } = settings.pods.protect;
  const everywhere = [
    ...PROTECTION_KINDS,
    ...(ingresses ? (['Ingress'] as const) : []),
    ...(httpRoutes ? (['HTTPRoute'] as const) : []),
    // A policy in any namespace may select this namespace's pods as peers.
    'NetworkPolicy' as const,
    ...CUSTOM_POLICY_KINDS.filter((kind) => isInstalled(view, kind)),
  ];
  return [
    ...everywhere.map((kind) => ({ kind })),
    { kind: 'Deployment', keep: SURGING },
    ...[...protectedServices(view, settings)].flatMap(([namespace, services]): Query[] => [
      { kind: 'Pod', namespace, keep: selectedBy(services.map(({ service }) => service.spec.selector)) },
      ...[...FOR_SERVICES, ...FOR_WORKLOADS].map((kind) => ({ kind, namespace })),
    ]),
    ...[...surgeNamespaces(view)].flatMap((namespace): Query[] => [
      { kind: 'Pod', namespace, keep: OF_DEPLOYMENTS },
      ...FOR_WORKLOADS.map((kind) => ({ kind, namespace })),
    ]),
  ];
}

function selectedBy(selectors: readonly StringMap[]): Query['keep'] {
  return {
    id: selectors.map(selectorText).join(' '),
    test: ({ metadata: { labels } }) => MANAGED in labels || selectors.some((selector) => hasLabels(labels, selector)),
  };
}

/** All that decides whether these pods may go, to be read afresh. */
export function surroundingsOf(
  view: ClusterView,
  requests: readonly { removal: Removal; pod: Pod }[],
  settings: Settings,
): Query[] {
  const queries = requests.flatMap(({ removal, pod }): Query[] => {
    const { namespace } = removal;
    const podsWith = (labels: StringMap): Query => ({
      kind: 'Pod',
      namespace,
      labelSelector: selectorText(some(labels)),
    });
    const workload = workloadOf(pod);
    const ownSelector = replicaSetOf(view, pod)?.spec.selector?.matchLabels;
    return [
      ...servicesSelecting(view, pod, settings).flatMap(({ service: { metadata, spec } }): Query[] => [
        podsWith(spec.selector),
        { kind: 'Endpoints', namespace, name: metadata.name },
        { kind: 'EndpointSlice', namespace, labelSelector: `${SERVICE_NAME_LABEL}=${metadata.name}` },
      ]),
      ...(workload ? [{ ...workload, namespace }] : []),
      ...(ownSelector ? [podsWith(ownSelector)] : []),
      // A pod that has lost a label still counts against its budget.
      { kind: 'Pod', namespace, labelSelector: MANAGED },
      ...(isEviction(removal) ? [{ kind: 'PodDisruptionBudget', namespace } as const] : []),
    ];
  });
  return [...new Map(queries.map((query) => [JSON.stringify(query), query])).values()];
}

/** A selector may be too long for a URL or a CEL expression, and a few of its labels narrow nearly as well. */
export function some(selector: StringMap): StringMap {
  return Object.fromEntries(Object.entries(selector).sort().slice(0, 4));
}
