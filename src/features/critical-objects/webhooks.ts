// The admission webhooks that fail closed and cannot be called, and what they would refuse.
import { expiryOf, splitBundle } from '../../base/certificates.ts';
import { formatDuration } from '../../base/duration.ts';
import type { Advice } from '../../engine/rule.ts';
import type { KubeObject, StringMap } from '../../kube/objects/fields.ts';
import type { WebhookConfiguration } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { selects } from '../../kube/selectors.ts';
import type { ClusterView, Derivation } from '../../kube/view.ts';
import { type Backend, firstBrokenLink, podsBehind } from './service-chain.ts';

export const WEBHOOK_KINDS = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'] as const;

type Webhook = WebhookConfiguration['webhooks'][number];

interface Registered {
  configuration: WebhookConfiguration;
  webhook: Webhook;
}

export interface DeadWebhook extends Registered {
  cause: Advice;
  /** The pods behind its Service, if that is what is broken. */
  backends: Pod[];
}

export function failingClosed(view: ClusterView): Registered[] {
  return WEBHOOK_KINDS.flatMap((kind) => view.list(kind)).flatMap((configuration) =>
    configuration.webhooks
      .filter(({ failurePolicy, rules }) => failurePolicy !== 'Ignore' && rules.length > 0)
      .map((webhook) => ({ configuration, webhook })),
  );
}

/** Worked out once, since `plan` asks about every Node. */
const EXAMINED: Derivation<(Registered & { broken?: Advice; backends: Pod[]; trustedUntil: number })[]> = {
  kinds: [...WEBHOOK_KINDS, 'Namespace', 'Service', 'Endpoints', 'EndpointSlice', 'Pod'],
  compute: (view) =>
    failingClosed(view).map((one) => {
      const { service, caBundle } = one.webhook.clientConfig;
      // A bundle holds the old CA beside the new one during a rotation.
      const ends = splitBundle(Buffer.from(caBundle ?? '', 'base64').toString()).map(expiryOf);
      const trustedUntil = ends.length > 0 ? Math.max(...ends) : Infinity;
      const broken = service && brokenLink(view, service);
      const unserved = broken && view.get('Service', service.namespace, service.name);
      return { ...one, broken, backends: (unserved && podsBehind(view, unserved)) ?? [], trustedUntil };
    }),
};

export function deadWebhooks(view: ClusterView, now: number): DeadWebhook[] {
  const dead: DeadWebhook[] = [];
  for (const { configuration, webhook, broken, backends, trustedUntil } of view.derive(EXAMINED)) {
    if (broken) dead.push({ configuration, webhook, cause: broken, backends });
    else if (trustedUntil <= now) {
      const message = `the CA in its caBundle expired ${formatDuration(now - trustedUntil)} ago.`;
      const remedy = "Renew the webhook's certificate, and put its CA in the caBundle.";
      dead.push({ configuration, webhook, cause: { message, remedy }, backends });
    }
  }
  return dead;
}

export function brokenLink(view: ClusterView, { namespace, name, port = 443 }: Backend): Advice | undefined {
  const isGone = view.covers('Namespace') && !view.get('Namespace', '', namespace);
  if (isGone && view.list('Service', namespace).length === 0) {
    const message = `the namespace of its Service, ${namespace}/${name}, does not exist.`;
    return { message, remedy: 'Install the component that it belongs to again.' };
  }
  return firstBrokenLink(view, { namespace, name, port, caller: 'webhook' });
}

/** A request to the core API group. */
export interface Request {
  operation: 'CREATE' | 'UPDATE';
  resource: 'pods' | 'nodes';
  subresource?: 'eviction' | 'binding';
}

/** Whether one of its rules covers the request. Earlier releases saved a rule's resources only. */
export function hasRuleFor({ rules }: Webhook, { operation, resource, subresource }: Request): boolean {
  const lists = (words: string[], word: string): boolean =>
    words.length === 0 || words.includes('*') || words.includes(word);
  const isResource = (pattern: string): boolean => {
    const [main, sub = ''] = pattern.split('/');
    return (main === '*' || main === resource) && (sub === '*' || sub === (subresource ?? ''));
  };
  const otherScope = resource === 'nodes' ? 'Namespaced' : 'Cluster';
  return rules.some(
    ({ operations, apiGroups, resources, scope }) =>
      lists(operations, operation) && lists(apiGroups, '') && resources.some(isResource) && scope !== otherScope,
  );
}

/** Whether it is sent that request about this object, if its CEL conditions hold. */
export function intercepts(view: ClusterView, webhook: Webhook, request: Request, { metadata }: KubeObject): boolean {
  const { namespaceSelector, objectSelector } = webhook;
  // An Eviction or a Binding has none of its pod's labels.
  const labels = request.subresource ? {} : metadata.labels;
  if (!hasRuleFor(webhook, request) || (objectSelector && !selects(objectSelector, labels))) return false;
  return !metadata.namespace || !namespaceSelector || selects(namespaceSelector, labelsOf(view, metadata.namespace));
}

/** The API server gives every namespace this label, so it is known even of one that was not saved. */
function labelsOf(view: ClusterView, namespace: string): StringMap {
  return { ...view.get('Namespace', '', namespace)?.metadata.labels, 'kubernetes.io/metadata.name': namespace };
}

/** Whether its rules and selectors alone decide what it is sent. */
export function isPredictable({ matchConditions, rules }: Webhook): boolean {
  return matchConditions.length === 0 && rules.every(({ operations }) => operations.length > 0);
}
