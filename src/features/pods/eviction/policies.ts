// Network policies select pods by label, so taking a label away could cut a pod off, or open it up.
import { type Kind, resourceOf } from '../../../kube/kinds.ts';
import type { LabelSelector, StringMap } from '../../../kube/objects/fields.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { selects } from '../../../kube/selectors.ts';
import type { ClusterView } from '../../../kube/view.ts';

export const CUSTOM_POLICY_KINDS = [
  'CiliumNetworkPolicy',
  'CiliumClusterwideNetworkPolicy',
  'CalicoNetworkPolicy',
  'CalicoGlobalNetworkPolicy',
  'CalicoV3NetworkPolicy',
  'CalicoV3GlobalNetworkPolicy',
  'AdminNetworkPolicy',
  'BaselineAdminNetworkPolicy',
  'ClusterNetworkPolicy',
] as const;

export function isInstalled(view: ClusterView, kind: Kind): boolean {
  return view.get('CustomResourceDefinition', '', resourceOf(kind)) !== undefined;
}

/** Whether every policy treats the pod the same without these labels. One that could not be read may not. */
export function policiesIgnore(view: ClusterView, pod: Pod, removed: readonly string[]): boolean {
  const expected = ['NetworkPolicy' as const, ...CUSTOM_POLICY_KINDS.filter((kind) => isInstalled(view, kind))];
  if (!view.saved && !expected.every((kind) => view.covers(kind))) return false;
  const custom = CUSTOM_POLICY_KINDS.flatMap((kind) => view.list(kind)).flatMap(({ spec }) => spec.selectors);
  const matters = (key: string): boolean =>
    custom.some((selector) => dependsOn(selector, key, pod.metadata.labels[key] ?? ''));
  return !removed.some(matters) && networkPoliciesIgnore(view, pod, removed);
}

function networkPoliciesIgnore(view: ClusterView, { metadata }: Pod, removed: readonly string[]): boolean {
  const after: StringMap = Object.fromEntries(
    Object.entries(metadata.labels).filter(([key]) => !removed.includes(key)),
  );
  const namespaceLabels = view.get('Namespace', '', metadata.namespace)?.metadata.labels;
  const unaffected = (selector: LabelSelector | undefined): boolean =>
    selects(selector, metadata.labels) === selects(selector, after);
  return view.list('NetworkPolicy').every(({ metadata: { namespace }, spec }) => {
    const isLocal = namespace === metadata.namespace;
    if (isLocal && !unaffected(spec.podSelector)) return false;
    const mayCoverNamespace = (selector: LabelSelector | undefined): boolean => {
      // A peer with no namespace selector means the policy's own namespace.
      if (!selector) return isLocal;
      return !namespaceLabels || selects(selector, namespaceLabels);
    };
    const peers = [...spec.ingress.flatMap(({ from }) => from), ...spec.egress.flatMap(({ to }) => to)];
    return peers.every((peer) => !mayCoverNamespace(peer.namespaceSelector) || unaffected(peer.podSelector));
  });
}

/** Whether some term of the selector could tell this label from its absence, whatever the namespace. */
function dependsOn(selector: LabelSelector | { selector: string }, key: string, value: string): boolean {
  if ('selector' in selector) {
    // Calico's selectors are expressions. `has`, `contains`, `starts with` and `ends with` need not spell the value out.
    const words: string[] = selector.selector.match(/[\w./-]+/g) ?? [];
    if (!words.includes(key)) return false;
    return value === '' || [value, 'has', 'contains', 'with'].some((word) => words.includes(word));
  }
  // Cilium may put a label's source before its key, as in `k8s:app`.
  const isKey = (name: string): boolean => name.replace(/^\w+:/, '') === key;
  return (
    Object.entries(selector.matchLabels).some(([name, wanted]) => isKey(name) && wanted === value) ||
    selector.matchExpressions.some(
      (term) => isKey(term.key) && (term.values.length === 0 || term.values.includes(value)),
    )
  );
}
