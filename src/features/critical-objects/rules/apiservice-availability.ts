import { shellWord, truncate } from '../../../base/text.ts';
import type { Diagnosis, Rule } from '../../../engine/rule.ts';
import { type Condition, conditionOf, nameOf } from '../../../kube/objects/fields.ts';
import type { ApiService } from '../../../kube/objects/networking.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { unregistered } from '../registration.ts';
import { type Backend, type Cause, firstBrokenLink, missingService } from '../service-chain.ts';

export const apiserviceAvailability: Rule = {
  id: 'apiservice-availability',
  about: {
    summary: 'Every aggregated API is registered and available.',
    why:
      'One unavailable APIService fails discovery for every client and keeps namespaces from being deleted. ' +
      "A distribution's own APIServices, if never registered, take ingress, monitoring and logins with them.",
    reports: 'The first broken link behind each (Service, port, endpoints, pods, CA), once for each root cause.',
    remedy: 'Repair the link that the finding names.',
  },
  check(view) {
    const symptoms = [
      ...unregistered(view),
      ...view.list('APIService').flatMap((apiService) => {
        const cause = causeOfOutage(view, apiService);
        return cause ? [{ cause, consequence: `${nameOf(apiService)} is unavailable` }] : [];
      }),
    ];
    const byCause = new Map<string, Diagnosis>();
    for (const { cause, consequence } of symptoms) {
      const key = `${cause.object} ${cause.message}`;
      const consequences = [...(byCause.get(key)?.consequences ?? []), consequence].sort();
      byCause.set(key, { rule: 'apiservice-availability', severity: 'error', ...cause, consequences });
    }
    return [...byCause.values()];
  },
};

function causeOfOutage(view: ClusterView, apiService: ApiService): Cause | undefined {
  const { metadata, spec, status } = apiService;
  if (!spec.service || metadata.deletionTimestamp) return undefined;
  const backend = { ...spec.service, port: spec.service.port ?? 443 };
  const available = conditionOf(status.conditions, 'Available');
  if (!available || available.status === 'True') return missingService(view, backend);
  return firstBrokenLink(view, backend) ?? lastLink(apiService, backend, available);
}

/** Everything up to the pods is whole, so only the API server's own words are left. */
function lastLink({ spec }: ApiService, { namespace, name }: Backend, { reason, message = '' }: Condition): Cause {
  const object = `service/${namespace}/${name}`;
  const tlsError = /x509: .*/.exec(message)?.[0];
  if (tlsError ?? (!spec.caBundle && !spec.insecureSkipTLSVerify)) {
    const fault = tlsError ? truncate(tlsError, 300) : 'the APIService has no caBundle';
    return {
      object,
      message: `the API server cannot verify the certificate of ${namespace}/${name}: ${fault}.`,
      remedy: `Set the APIService's spec.caBundle to the CA of a current certificate for ${name}.${namespace}.svc.`,
    };
  }
  // The message quotes one group's URL. Without it, one backend's APIServices share a finding.
  const said = truncate(message.replace(/\/apis\/[^\s":]+/g, ''), 300);
  return {
    object,
    message: `the API server gets no good answer from ${namespace}/${name} (${reason ?? 'no reason'}${said && `: ${said}`}).`,
    remedy: `Check firewalls and NetworkPolicies between the API servers and the pods, then read their log:\nkubectl -n ${shellWord(namespace)} logs service/${shellWord(name)}`,
  };
}
