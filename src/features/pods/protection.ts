import { compare } from '../../base/text.ts';
import { GUARD_NAME, PROTECT } from '../../kube/marks.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { hasLabels } from '../../kube/selectors.ts';
import type { ClusterView, Derivation } from '../../kube/view.ts';
import { DISTRIBUTIONS } from '../../topology/distributions/index.ts';
import { ownLabels } from './holds.ts';

export interface ProtectedService {
  service: Service;
  /** `it backs APIService v1beta1.metrics.k8s.io`. */
  reason: string;
  /** Cluster DNS gets no readiness gate unless it opts in: a dead guard would keep new DNS pods unready. */
  gated: boolean;
}

const DNS_SERVICES = [
  'kube-system/kube-dns',
  'kube-system/coredns',
  ...DISTRIBUTIONS.flatMap((one) => one.dnsService ?? []),
];

export const PROTECTION_KINDS = [
  'Service',
  'APIService',
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'CustomResourceDefinition',
] as const;

const byNamespace: Derivation<Map<string, ProtectedService[]>> = {
  kinds: PROTECTION_KINDS,
  compute(view) {
    const dependents = dependentsOf(view);
    const found = new Map<string, ProtectedService[]>();
    for (const service of view.list('Service')) {
      const { namespace, name, annotations } = service.metadata;
      const optedIn = annotations[PROTECT] === 'true';
      const dns = isClusterDns(service);
      const reason =
        dependents.get(`${namespace}/${name}`) ??
        (dns ? 'it is the cluster DNS' : optedIn && `it is annotated ${PROTECT}`);
      // Without a selector, endpoints do not follow pods.
      if (!reason || annotations[PROTECT] === 'false' || Object.keys(service.spec.selector).length === 0) continue;
      found.set(namespace, [...(found.get(namespace) ?? []), { service, reason, gated: optedIn || !dns }]);
    }
    for (const services of found.values()) {
      services.sort((a, b) => compare(a.service.metadata.name, b.service.metadata.name));
    }
    return found;
  },
};

/** The protected Services of each namespace that has any. */
export function protectedServices(view: ClusterView): ReadonlyMap<string, readonly ProtectedService[]> {
  return view.derive(byNamespace);
}

/** The protected Services that select this pod, or did before the guard took a label. */
export function servicesSelecting(view: ClusterView, pod: Pod): ProtectedService[] {
  const candidates = protectedServices(view).get(pod.metadata.namespace);
  if (!candidates) return [];
  const labels = ownLabels(pod);
  return candidates.filter(({ service }) => hasLabels(labels, service.spec.selector));
}

function isClusterDns({ metadata }: Service): boolean {
  return (
    DNS_SERVICES.includes(`${metadata.namespace}/${metadata.name}`) ||
    (metadata.namespace === 'kube-system' && metadata.labels['k8s-app'] === 'kube-dns')
  );
}

/** The Services that the API server itself calls, and why. */
function dependentsOf(view: ClusterView): Map<string, string> {
  const reasons = new Map<string, string>();
  const note = (target: { namespace: string; name: string } | undefined, reason: string): void => {
    if (!target) return;
    const key = `${target.namespace}/${target.name}`;
    const known = reasons.get(key);
    if (known === undefined || reason < known) reasons.set(key, reason);
  };
  for (const { metadata, spec } of view.list('APIService')) note(spec.service, `it backs APIService ${metadata.name}`);
  for (const kind of ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'] as const) {
    for (const { metadata, webhooks } of view.list(kind)) {
      if (metadata.name === GUARD_NAME) continue;
      for (const { name, clientConfig } of webhooks) note(clientConfig.service, `it backs admission webhook ${name}`);
    }
  }
  for (const { metadata, spec } of view.list('CustomResourceDefinition')) {
    note(spec.conversion.webhook.clientConfig.service, `it converts ${metadata.name}`);
  }
  return reasons;
}
