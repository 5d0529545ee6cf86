import { formatDuration } from '../../../base/duration.ts';
import { shellWord } from '../../../base/text.ts';
import type { Diagnosis, Rule } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import { isLive } from '../../../kube/objects/workloads.ts';
import { routesOf } from '../../../kube/routing.ts';
import { selectorText } from '../../../kube/selectors.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { podsOf, readyBackends } from '../backends.ts';
import { podRemovalMatches } from '../matches.ts';
import { type ProtectedService, protectedServices } from '../protection.ts';
import { nextStep } from '../step.ts';
import { deadline, retry, serviceName } from '../wording.ts';

const rule = 'last-backend';

export const lastBackend: Rule = {
  id: rule,
  about: {
    summary: "A protected Service's last ready pod waits for its replacement.",
    why: 'Without a disruption budget a single replica means an outage at every drain, and with one it means a drain that never ends.',
    gates:
      'Evicting or deleting the last ready backend. Where its Deployment tolerates an extra pod, the guard detaches it from its ReplicaSet, so that a replacement starts while it serves.',
    reports: 'A protected Service with no ready backend.',
    remedy: 'Let the drain retry, and make sure that the replacement can be scheduled. Or run two replicas.',
  },
  matches: podRemovalMatches,
  judge(view, change, context) {
    if (change.type !== 'remove-pod') return [];
    const step = nextStep(view, change, context);
    const overdue = step.type === 'overdue' && !step.hold?.withdrawnBy;
    if (step.type !== 'replace' && step.type !== 'irreplaceable' && !overdue) return [];
    const service = serviceName(step.via);
    const last = `${change.name} is the last ready backend of Service ${service} (${step.via.reason})`;
    const evidence = { service, step: step.type };
    if (step.type === 'replace') {
      const remedy =
        change.by === 'question' && !step.hold
          ? 'Add a replica; or drain with the guard enforcing, which waits for a replacement.'
          : `Try again once another pod is ready. ${deadline(step.hold, context)}`;
      const message = `${last}, so it waits for a replacement.`;
      return [{ rule, verdict: 'wait', message, remedy, evidence, ...retry(change, step.hold, context.now) }];
    }
    const cause =
      step.type === 'irreplaceable'
        ? `no replacement can start first: ${step.why}`
        : `no replacement was ready within maxWait (${formatDuration(context.settings.pods.maxWait)})`;
    const message = `${last}, and ${cause}. Requests fail until another pod is ready.`;
    return [{ rule, verdict: 'allow', warning: true, message, remedy: 'Run two replicas.', evidence }];
  },
  check(view) {
    return [...protectedServices(view).values()]
      .flat()
      .filter((via) => hasNoBackend(view, via))
      .map((via) => outage(view, via));
  },
};

function hasNoBackend(view: ClusterView, { service }: ProtectedService): boolean {
  const { namespace, name } = service.metadata;
  if (!view.covers('Endpoints', namespace) && !view.covers('EndpointSlice', namespace)) return false;
  return (view.covers('Pod', namespace) ? readyBackends(view, service) : routesOf(view, namespace, name)).length === 0;
}

function outage(view: ClusterView, via: ProtectedService): Diagnosis {
  const { metadata, spec } = via.service;
  const selected = podsOf(view, via.service).filter(isLive).length;
  const pods = !view.covers('Pod', metadata.namespace)
    ? ''
    : selected === 0
      ? ': it selects no running pod'
      : `: of the pods it selects (${selected}), none is ready and routed`;
  return {
    rule,
    severity: 'error',
    object: nameOf(via.service),
    message: `Service ${serviceName(via)} has no ready backend, and ${via.reason}${pods}.`,
    remedy: `See why:\nkubectl -n ${shellWord(metadata.namespace)} describe pods -l ${shellWord(selectorText(spec.selector))}`,
  };
}
