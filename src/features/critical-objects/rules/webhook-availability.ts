import { expiryOf, splitBundle } from '../../../base/certificates.ts';
import { groupBy } from '../../../base/collections.ts';
import { formatDuration } from '../../../base/duration.ts';
import { listOf, shellWord } from '../../../base/text.ts';
import type { Diagnosis, Rule } from '../../../engine/rule.ts';
import { type KubeObject, nameOf } from '../../../kube/objects/fields.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { type Backend, type Cause, firstBrokenLink } from '../service-chain.ts';

const rule = 'webhook-availability';
const CONFIGURATIONS = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'] as const;

export const webhookAvailability: Rule = {
  id: rule,
  about: {
    summary: 'Every admission webhook that fails closed can be called.',
    why: 'The API server refuses whatever such a webhook matches. If that includes pods, an evicted pod is never replaced, and the drain waits for ever.',
    reports:
      'A webhook with failurePolicy Fail whose namespace, Service, port or ready endpoints are missing, or whose CA has expired. A webhook at a URL is not called.',
    remedy: 'Repair the link that the finding names, or delete the configuration of a component that was removed.',
  },
  check(view, { now }) {
    return CONFIGURATIONS.flatMap((kind) => view.list(kind)).flatMap((configuration) => {
      const broken = configuration.webhooks
        .filter(({ failurePolicy, rules }) => failurePolicy !== 'Ignore' && rules.length > 0)
        .flatMap(({ name, rules, clientConfig: { service, caBundle } }) => {
          const cause = (service && brokenLink(view, service)) ?? expiredAuthority(caBundle, now);
          return cause ? { name, cause, resources: rules.flatMap(({ resources }) => resources) } : [];
        });
      // A configuration often has dozens of webhooks behind one Service.
      return [...groupBy(broken, ({ cause }) => cause.message)].map(([message, webhooks]): Diagnosis => {
        const resources = webhooks.flatMap((one) => one.resources);
        const matched = resources.some((resource) => resource.startsWith('*')) ? 'any resource' : listOf(resources);
        return {
          rule,
          severity: 'error',
          object: nameOf(configuration),
          message: `${listOf(webhooks.map(({ name }) => name))} cannot be called, and ${webhooks.length > 1 ? 'fail' : 'fails'} closed: ${message}`,
          remedy: `${webhooks[0]?.cause.remedy}\n${removal(configuration)}`,
          consequences: [`the requests that it matches, to ${matched}, are refused`],
        };
      });
    });
  },
};

function brokenLink(view: ClusterView, { namespace, name, port = 443 }: Backend): Omit<Cause, 'object'> | undefined {
  const isGone = view.covers('Namespace') && !view.get('Namespace', '', namespace);
  if (isGone && view.list('Service', namespace).length === 0) {
    const message = `the namespace of its Service, ${namespace}/${name}, does not exist.`;
    return { message, remedy: 'Install the component that it belongs to again.' };
  }
  return firstBrokenLink(view, { namespace, name, port, caller: 'webhook' });
}

/** A bundle holds the old CA beside the new one during a rotation. */
function expiredAuthority(caBundle: string | undefined, now: number): Omit<Cause, 'object'> | undefined {
  const ends = splitBundle(Buffer.from(caBundle ?? '', 'base64').toString()).map(expiryOf);
  if (ends.length === 0 || ends.some((end) => end > now)) return undefined;
  return {
    message: `the CA in its caBundle expired ${formatDuration(now - Math.max(...ends))} ago.`,
    remedy: "Renew the webhook's certificate, and put its CA in the caBundle.",
  };
}

function removal({ kind, metadata }: KubeObject): string {
  return `Only if that component was removed on purpose:\nkubectl delete ${kind.toLowerCase()} ${shellWord(metadata.name)}`;
}
