// What is protected, and what its owners have asked for.
import { groupBy } from '../../base/collections.ts';
import { compare } from '../../base/text.ts';
import type { Settings } from '../../config/config.ts';
import { GUARD_NAME, LAST_BACKEND, PROTECT, SURGE } from '../../kube/marks.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { hasLabels, selects } from '../../kube/selectors.ts';
import type { ClusterView, Derivation } from '../../kube/view.ts';
import { DISTRIBUTIONS } from '../../topology/distributions/index.ts';
import { deploymentOf } from './backends.ts';
import { ownLabels } from './holds.ts';

export interface ProtectedService {
  service: Service;
  /** `it backs APIService v1beta1.metrics.k8s.io`. */
  reason: string;
  /** Whether its new pods get the readiness gate. */
  gated: boolean;
}

const DNS_SERVICES = [
  'kube-system/kube-dns',
  'kube-system/coredns',
  ...DISTRIBUTIONS.flatMap((one) => one.dnsService ?? []),
];

type Protect = Settings['pods']['protect'];
type ByNamespace = ReadonlyMap<string, readonly ProtectedService[]>;

export const PROTECTION_KINDS = [
  'Namespace',
  'Service',
  'APIService',
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
  'CustomResourceDefinition',
] as const;

const derivations = new WeakMap<Protect, Derivation<ByNamespace>>();

/** The protected Services of each namespace that has any. */
export function protectedServices(view: ClusterView, { pods: { protect } }: Settings): ByNamespace {
  const derivation = derivations.get(protect) ?? {
    kinds: [...PROTECTION_KINDS, 'Ingress', 'HTTPRoute'],
    compute: (seen) => findProtected(seen, protect),
  };
  derivations.set(protect, derivation);
  return view.derive(derivation);
}

export function allProtected(view: ClusterView, settings: Settings): ProtectedService[] {
  return [...protectedServices(view, settings).values()].flat();
}

/** The protected Services that select this pod, or did before the guard took a label. */
export function servicesSelecting(view: ClusterView, pod: Pod, settings: Settings): ProtectedService[] {
  const labels = ownLabels(pod);
  const candidates = protectedServices(view, settings).get(pod.metadata.namespace) ?? [];
  return candidates.filter(({ service }) => hasLabels(labels, service.spec.selector));
}

const surging: Derivation<ReadonlySet<string>> = {
  kinds: ['Namespace', 'Deployment'],
  compute: (view) =>
    new Set(
      [...view.list('Namespace'), ...view.list('Deployment')]
        .filter(({ metadata }) => metadata.annotations[SURGE] === 'true')
        .map(({ metadata }) => metadata.namespace || metadata.name),
    ),
};

/** Those in which some Deployment may have opted in to a surge. */
export function surgeNamespaces(view: ClusterView): ReadonlySet<string> {
  return view.derive(surging);
}

export function wantsSurge(view: ClusterView, pod: Pod): boolean {
  const deployment = deploymentOf(view, pod);
  return deployment !== undefined && inherited(view, deployment, SURGE) === 'true';
}

export function keepsLastBackend(view: ClusterView, service: Service, { pods }: Settings): boolean {
  const asked = inherited(view, service, LAST_BACKEND);
  return (asked === 'allow' || asked === 'refuse' ? asked : pods.lastBackend) === 'refuse';
}

/** An object's own annotation, or else its Namespace's. */
function inherited(view: ClusterView, { metadata }: KubeObject, key: string): string | undefined {
  return metadata.annotations[key] ?? view.get('Namespace', '', metadata.namespace)?.metadata.annotations[key];
}

function findProtected(view: ClusterView, protect: Protect): ByNamespace {
  const dependents = dependentsOf(view, protect);
  const found = view.list('Service').flatMap((service): ProtectedService[] => {
    const { namespace, name, labels, annotations } = service.metadata;
    const asked = inherited(view, service, PROTECT);
    const optedIn = annotations[PROTECT] === 'true';
    const dns = isClusterDns(service);
    const reason = [
      dependents.get(`${namespace}/${name}`),
      dns && 'it is the cluster DNS',
      asked === 'true' && `${optedIn ? 'it' : 'its Namespace'} is annotated ${PROTECT}`,
      selects(protect.selector, labels) && 'it matches pods.protect.selector',
    ].find(Boolean);
    // Without a selector, endpoints do not follow pods.
    if (!reason || asked === 'false' || Object.keys(service.spec.selector).length === 0) return [];
    // A dead guard would keep new DNS pods unready, and a gate does nothing where unready addresses are published.
    return [{ service, reason, gated: (optedIn || !dns) && !service.spec.publishNotReadyAddresses }];
  });
  found.sort((a, b) => compare(a.service.metadata.name, b.service.metadata.name));
  return groupBy(found, ({ service }) => service.metadata.namespace);
}

function isClusterDns({ metadata }: Service): boolean {
  return (
    DNS_SERVICES.includes(`${metadata.namespace}/${metadata.name}`) ||
    (metadata.namespace === 'kube-system' && metadata.labels['k8s-app'] === 'kube-dns')
  );
}

/** The Services that the API server itself calls or that take traffic from outside, and why. */
function dependentsOf(view: ClusterView, protect: Protect): Map<string, string> {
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
  for (const { metadata, spec } of protect.ingresses ? view.list('Ingress') : []) {
    const backends = [spec.defaultBackend, ...spec.rules.flatMap(({ http }) => http.paths.map((path) => path.backend))];
    for (const { service } of backends) {
      note(service && { namespace: metadata.namespace, name: service.name }, `it backs Ingress ${metadata.name}`);
    }
  }
  for (const { metadata, spec } of protect.httpRoutes ? view.list('HTTPRoute') : []) {
    for (const { kind = 'Service', namespace, name } of spec.rules.flatMap(({ backendRefs }) => backendRefs)) {
      const target = { namespace: namespace ?? metadata.namespace, name };
      if (kind === 'Service') note(target, `it backs HTTPRoute ${metadata.name}`);
    }
  }
  return reasons;
}
