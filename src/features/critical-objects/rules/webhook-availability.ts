import { groupBy } from '../../../base/collections.ts';
import { listOf, shellWord } from '../../../base/text.ts';
import type { Diagnosis, Finding, Rule, Verdict } from '../../../engine/rule.ts';
import type { Drain } from '../../../kube/change.ts';
import { isReady } from '../../../kube/disruption.ts';
import type { ObjectOf } from '../../../kube/kinds.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import { isLive } from '../../../kube/objects/workloads.ts';
import { stuckAs } from '../../../kube/pod-health.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { refusedStep } from '../drain-requests.ts';
import { brokenLink, type DeadWebhook, deadWebhooks, isPredictable } from '../webhooks.ts';

const rule = 'webhook-availability';

export const webhookAvailability: Rule = {
  id: rule,
  about: {
    summary: 'Every admission webhook that fails closed, and every conversion webhook, can be called.',
    why: 'The API server refuses whatever such a webhook matches. If that includes pods, an evicted pod is never replaced. Without its conversion webhook a kind cannot be listed, which stalls garbage collection once the controller manager restarts.',
    gates:
      'Nothing at admission. `can-remove` and `plan` refuse a drain whose cordon, evictions or replacements such a webhook would refuse.',
    reports:
      'A webhook with failurePolicy Fail whose namespace, Service, port or ready endpoints are missing, or whose CA has expired. A conversion webhook with no Service. A webhook at a URL is not called.',
    remedy: 'Repair the link that the finding names, or delete the configuration of a component that was removed.',
  },
  judge: (view, change, { now }) => (change.type === 'drain-node' ? judgeDrain(view, change, now) : []),
  check: (view, { now }) => [...checkAdmission(view, now), ...checkConversions(view)],
};

/** A configuration often has dozens of webhooks behind one Service. */
function byCause<T extends DeadWebhook>(dead: readonly T[]): [T, ...T[]][] {
  const keyOf = ({ configuration, cause }: T): string => `${nameOf(configuration)} ${cause.message}`;
  return [...groupBy(dead, keyOf).values()] as [T, ...T[]][];
}

function describe(alike: [DeadWebhook, ...DeadWebhook[]]): { message: string; remedy: string } {
  const [{ configuration, cause }] = alike;
  const names = listOf(alike.map(({ webhook }) => webhook.name));
  const removal = `kubectl delete ${configuration.kind.toLowerCase()} ${shellWord(configuration.metadata.name)}`;
  return {
    message: `${names} cannot be called, and ${alike.length > 1 ? 'fail' : 'fails'} closed: ${cause.message}`,
    remedy: `${cause.remedy}\nOnly if that component was removed on purpose:\n${removal}`,
  };
}

function checkAdmission(view: ClusterView, now: number): Diagnosis[] {
  return byCause(deadWebhooks(view, now)).map((alike) => {
    const resources = alike.flatMap(({ webhook }) => webhook.rules).flatMap((one) => one.resources);
    const matched = resources.some((resource) => resource.startsWith('*')) ? 'any resource' : listOf(resources);
    const consequences = [`the requests that it matches, to ${matched}, are refused`];
    return { rule, severity: 'error', object: nameOf(alike[0].configuration), ...describe(alike), consequences };
  });
}

function judgeDrain(view: ClusterView, drain: Drain, now: number): Finding[] {
  const inTheWay = deadWebhooks(view, now).flatMap((dead) => {
    const step = refusedStep(view, drain, dead);
    return step ? { ...dead, step } : [];
  });
  return byCause(inTheWay).map((alike) => {
    const { message, remedy } = describe(alike);
    const sure = alike.find(({ webhook }) => isPredictable(webhook));
    if (sure)
      return { rule, verdict: verdictOn(sure, now), message: `${sure.step} would be refused. ${message}`, remedy };
    const doubt = `${alike[0].step} may be refused, by conditions that were not evaluated.`;
    return { rule, verdict: 'unknown', message: `${doubt} ${message}`, remedy };
  });
}

/** Its pods may only be starting, as after the drain before this one. */
function verdictOn({ backends }: DeadWebhook, now: number): Verdict {
  return backends.some((pod) => isLive(pod) && !isReady(pod) && !stuckAs(pod, now)) ? 'wait' : 'deny';
}

/** One that has a Service is protected, so last-backend reports it if that has no backend. */
function checkConversions(view: ClusterView): Diagnosis[] {
  const orphans = view.list('CustomResourceDefinition').flatMap((definition) => {
    const { service } = definition.spec.conversion.webhook.clientConfig;
    if (!service || !needsConversion(definition) || view.get('Service', service.namespace, service.name)) return [];
    const cause = brokenLink(view, service);
    return cause ? { definition, cause } : [];
  });
  return [...groupBy(orphans, ({ cause }) => cause.message)].map(([message, alike]) => {
    const definitions = alike.map(({ definition }) => definition);
    const isStored = definitions.some(({ status }) => status.storedVersions.length > 1);
    return {
      rule,
      severity: isStored ? 'error' : 'warning',
      object: definitions.map(nameOf).sort()[0] ?? '',
      message: `the conversion webhook of ${listOf(definitions.map(({ metadata }) => metadata.name))} cannot be called: ${message}`,
      remedy:
        'Install the component that it belongs to again. Do not delete the definition, which deletes its objects.',
      consequences: [
        'objects that are stored in another version cannot be read',
        'garbage collection can stall when the controller manager next restarts',
      ],
    };
  });
}

/** With one version there is nothing to convert. Earlier releases saved no versions. */
function needsConversion({ spec, status }: ObjectOf<'CustomResourceDefinition'>): boolean {
  const served = spec.versions.filter((version) => version.served).map(({ name }) => name);
  return new Set([...served, ...status.storedVersions]).size !== 1;
}
