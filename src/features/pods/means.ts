// The two things that the guard can do to a pod, and when each is safe.
import { controllerOf, type LabelSelector, type StringMap } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { ownerOf, replicaSetOf } from './backends.ts';
import { hasGate } from './holds.ts';
import { selects } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';

export const TEMPLATE_HASH = 'pod-template-hash';

export type Withdrawal = { by: 'gate' } | { by: 'label'; labels: string[] };
export type Impossible = { impossible: string };

/** How to take the pod out of these Services while it goes on serving. */
export function withdrawalFor(
  view: ClusterView,
  pod: Pod,
  services: readonly Service[],
  gateUsable: boolean,
): Withdrawal | Impossible {
  const ignoresReadiness = services.some(({ spec }) => spec.publishNotReadyAddresses);
  if (hasGate(pod) && gateUsable && !ignoresReadiness) return { by: 'gate' };
  const noGate = ignoresReadiness
    ? 'its Service publishes unready addresses'
    : hasGate(pod)
      ? 'its disruption budget would not let it go once unready'
      : 'it has no readiness gate';
  // A StatefulSet or DaemonSet cannot replace a pod that has lost a label.
  if (!ownerOf(pod)) return { impossible: `${noGate}, and only a ReplicaSet's pod can lose a label instead` };
  const labels: string[] = [];
  for (const { spec } of services) {
    const keys = Object.keys(spec.selector).sort();
    if (keys.some((key) => labels.includes(key))) continue;
    const spare = keys.find((key) => policiesIgnore(view, pod, [...labels, key]));
    if (spare === undefined)
      return { impossible: `${noGate}, and a NetworkPolicy may depend on each label that routes it` };
    labels.push(spare);
  }
  return { by: 'label', labels };
}

/** Why its Deployment cannot be made to start another pod beside this one, if it cannot. */
export function obstacleToSurge(view: ClusterView, pod: Pod): string | undefined {
  const replicaSet = replicaSetOf(view, pod);
  const owner = replicaSet && controllerOf(replicaSet);
  const deployment =
    owner?.kind === 'Deployment' ? view.get('Deployment', pod.metadata.namespace, owner.name) : undefined;
  if (!replicaSet || !deployment || !(TEMPLATE_HASH in pod.metadata.labels))
    return 'it does not belong to a Deployment';
  const { strategy, replicas } = deployment.spec;
  if (deployment.metadata.deletionTimestamp || replicas === 0) return 'its Deployment wants no pods';
  if (replicaSet.spec.replicas === 0) return 'its ReplicaSet wants no pods';
  if (strategy.type === 'Recreate') return "its Deployment's strategy is Recreate";
  if (parseInt(String(strategy.rollingUpdate.maxSurge ?? '25%')) === 0) return "its Deployment's maxSurge is 0";
  if (hasSingleWriterVolume(view, pod)) return 'it mounts a volume that a second pod may not share';
  if (!policiesIgnore(view, pod, [TEMPLATE_HASH])) return `a NetworkPolicy may depend on its ${TEMPLATE_HASH} label`;
  const selectedByHash = view
    .list('Service', pod.metadata.namespace)
    .some(({ spec }) => spec.selector[TEMPLATE_HASH] === pod.metadata.labels[TEMPLATE_HASH]);
  return selectedByHash ? `a Service selects it by ${TEMPLATE_HASH}` : undefined;
}

function hasSingleWriterVolume(view: ClusterView, { metadata, spec }: Pod): boolean {
  return spec.volumes.some(({ persistentVolumeClaim }) => {
    const claim =
      persistentVolumeClaim && view.get('PersistentVolumeClaim', metadata.namespace, persistentVolumeClaim.claimName);
    return !claim?.spec.accessModes.some((mode) => mode === 'ReadWriteMany' || mode === 'ReadOnlyMany');
  });
}

/** Whether every NetworkPolicy treats the pod the same without these labels. */
function policiesIgnore(view: ClusterView, { metadata }: Pod, removed: readonly string[]): boolean {
  if (!view.saved && !view.covers('NetworkPolicy')) return false;
  const after: StringMap = Object.fromEntries(
    Object.entries(metadata.labels).filter(([key]) => !removed.includes(key)),
  );
  const namespaceLabels = view.get('Namespace', '', metadata.namespace)?.metadata.labels;
  const unaffected = (selector: LabelSelector | undefined): boolean =>
    selects(selector, metadata.labels) === selects(selector, after);
  return view.list('NetworkPolicy').every(({ metadata: { namespace }, spec }) => {
    const local = namespace === metadata.namespace;
    const peers = [...spec.ingress.flatMap(({ from }) => from), ...spec.egress.flatMap(({ to }) => to)].filter(
      ({ namespaceSelector }) =>
        namespaceSelector ? !namespaceLabels || selects(namespaceSelector, namespaceLabels) : local,
    );
    return (!local || unaffected(spec.podSelector)) && peers.every(({ podSelector }) => unaffected(podSelector));
  });
}
