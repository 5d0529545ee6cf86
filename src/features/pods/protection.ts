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
import { ownLabels } from './holds.ts';
import { deploymentOf } from './owners.ts';
import { podSettingsIn } from './settings.ts';

export interface ProtectedService {
  service: Service;
  /** `it backs APIService v1beta1.metrics.k8s.io`. */
  reason: string;
  /** Someone asked for it, by an annotation or a setting. */
  optedIn: boolean;
}

const DNS_SERVICES = [
  'kube-system/kube-dns',
  'kube-system/coredns',
  ...DISTRIBUTIONS.flatMap((one) => one.dnsService ?? []),
];

type Protect = ReturnType<typeof podSettingsIn>['protect'];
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
export function protectedServices(view: ClusterView, settings: Settings): ByNamespace {
  const { protect } = podSettingsIn(settings);
  const derivation = derivations.get(protect) ?? {
    kinds: [...PROTECTION_KINDS, 'Ingress', 'HTTPRoute'],
    compute: (seen) => findProtected(seen, protect),
  };
  derivations.set(protect, derivation);
  return view.derive(derivation);
}

export function serviceName({ service }: ProtectedService): string {
  return `${service.metadata.namespace}/${service.metadata.name}`;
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

export function keepsLastBackend(view: ClusterView, service: Service, settings: Settings): boolean {
  const asked = inherited(view, service, LAST_BACKEND);
  if (asked === 'allow' || asked === 'refuse') return asked === 'refuse';
  return podSettingsIn(settings).lastBackend === 'refuse';
}

/** An object's own annotation, or else its Namespace's. */
function inherited(view: ClusterView, { metadata }: KubeObject, key: string): string | undefined {
  return metadata.annotations[key] ?? view.get('Namespace', '', metadata.namespace)?.metadata.annotations[key];
}

function findProtected(view: ClusterView, protect: Protect): ByNamespace {
  const called = reasonsByService(callsOfApiServer(view));
  const exposed = reasonsByService(routesFromOutside(view, protect));
  const found: ProtectedService[] = [];
  for (const service of view.list('Service')) {
    const { namespace, name } = service.metadata;
    if (inherited(view, service, PROTECT) === 'false') continue;
    // Without a selector, endpoints do not follow pods.
    if (Object.keys(service.spec.selector).length === 0) continue;
    const key = `${namespace}/${name}`;
    const asDns = isClusterDns(service) ? 'it is the cluster DNS' : undefined;
    const unasked = called.get(key) ?? asDns;
    const asked = exposed.get(key) ?? whyOptedIn(view, service, protect);
    const reason = unasked ?? asked;
    if (reason) found.push({ service, reason, optedIn: asked !== undefined });
  }
  found.sort((a, b) => compare(a.service.metadata.name, b.service.metadata.name));
  return groupBy(found, ({ service }) => service.metadata.namespace);
}

function whyOptedIn(view: ClusterView, service: Service, protect: Protect): string | undefined {
  const { annotations, labels } = service.metadata;
  if (inherited(view, service, PROTECT) === 'true') {
    return `${PROTECT in annotations ? 'it' : 'its Namespace'} is annotated ${PROTECT}`;
  }
  return selects(protect.selector, labels) ? 'it matches pods.protect.selector' : undefined;
}

function isClusterDns({ metadata }: Service): boolean {
  return (
    DNS_SERVICES.includes(`${metadata.namespace}/${metadata.name}`) ||
    (metadata.namespace === 'kube-system' && metadata.labels['k8s-app'] === 'kube-dns')
  );
}

/** Something that sends traffic to a Service, if `target` names one. */
interface Use {
  target: { namespace: string; name: string } | undefined;
  reason: string;
}

/** By `NAMESPACE/NAME`. Of several reasons the first in order is kept, so that it does not change with each list. */
function reasonsByService(uses: Iterable<Use>): Map<string, string> {
  const reasons = new Map<string, string>();
  for (const { target, reason } of uses) {
    if (!target) continue;
    const key = `${target.namespace}/${target.name}`;
    const known = reasons.get(key);
    if (known === undefined || reason < known) reasons.set(key, reason);
  }
  return reasons;
}

export function* callsOfApiServer(view: ClusterView): Generator<Use> {
  for (const { metadata, spec } of view.list('APIService')) {
    yield { target: spec.service, reason: `it backs APIService ${metadata.name}` };
  }
  for (const kind of ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'] as const) {
    for (const { metadata, webhooks } of view.list(kind)) {
      if (metadata.name === GUARD_NAME) continue;
      for (const { name, clientConfig } of webhooks) {
        yield { target: clientConfig.service, reason: `it backs admission webhook ${name}` };
      }
    }
  }
  for (const { metadata, spec } of view.list('CustomResourceDefinition')) {
    yield { target: spec.conversion.webhook.clientConfig.service, reason: `it converts ${metadata.name}` };
  }
}

function* routesFromOutside(view: ClusterView, protect: Protect): Generator<Use> {
  for (const { metadata, spec } of protect.ingresses ? view.list('Ingress') : []) {
    const backends = [spec.defaultBackend, ...spec.rules.flatMap(({ http }) => http.paths.map((path) => path.backend))];
    for (const { service } of backends) {
      const target = service && { namespace: metadata.namespace, name: service.name };
      yield { target, reason: `it backs Ingress ${metadata.name}` };
    }
  }
  for (const { metadata, spec } of protect.httpRoutes ? view.list('HTTPRoute') : []) {
    for (const { kind = 'Service', namespace, name } of spec.rules.flatMap(({ backendRefs }) => backendRefs)) {
      const target = { namespace: namespace ?? metadata.namespace, name };
      if (kind === 'Service') yield { target, reason: `it backs HTTPRoute ${metadata.name}` };
    }
  }
}
