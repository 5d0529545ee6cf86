import { formatDuration, parseDuration } from '../../../base/duration.ts';
import { count, listOf, shellWord } from '../../../base/text.ts';
import type { Context, Diagnosis, Finding, Rule } from '../../../engine/rule.ts';
import type { Actor, PodRemoval } from '../../../kube/change.ts';
import { PROTECT, SETTLE } from '../../../kube/marks.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Service } from '../../../kube/objects/networking.ts';
import { isMirror } from '../../../kube/objects/workloads.ts';
import { type Route, routesOf } from '../../../kube/routing.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { hasAddress, isServing, podsOf } from '../backends.ts';
import { hasGate } from '../holds.ts';
import { podRemovalMatches } from '../matches.ts';
import { withdrawalFor } from '../means.ts';
import { type ProtectedService, protectedServices } from '../protection.ts';
import { hasPreStop, isLastOnItsNode, localPolicyOf } from '../proxy.ts';
import { nextStep, type Step } from '../step.ts';
import { deadline, retry, serviceName } from '../wording.ts';

const rule = 'endpoint-withdrawal';
const PRE_STOP =
  'Unless the server goes on serving after SIGTERM, give it a preStop sleep that outlasts the time its balancer takes to drop a Node.';

export const endpointWithdrawal: Rule = {
  id: rule,
  about: {
    summary: 'A protected pod leaves its endpoints before it stops.',
    why: 'Deleting a pod stops it and updates its endpoints at the same time, and traffic that loses the race fails. The API server does not fail over to another replica.',
    gates:
      'Evicting or deleting a pod that a protected Service still routes to. The guard withdraws the pod while it serves, and lets it go once the endpoints have dropped it for `pods.settle`.',
    reports: 'An endpoint whose pod is gone or has another address, and pods that cannot be withdrawn.',
    remedy: 'Let the drain retry. If it keeps waiting, look at the endpoint controllers in kube-controller-manager.',
  },
  matches: podRemovalMatches,
  judge(view, change, context) {
    if (change.type !== 'remove-pod') return [];
    const finding = explain(nextStep(view, change, context), change, context);
    return finding ? [finding] : [];
  },
  check(view) {
    return [...protectedServices(view).values()]
      .flat()
      .flatMap((via) => [
        ...staleRoutes(view, via),
        ...unwithdrawable(view, via),
        ...withoutPreStop(view, via),
        ...badSettle(via.service),
      ]);
  },
};

function explain(step: Step, removal: PodRemoval & { actor: Actor }, context: Context): Finding | undefined {
  if (step.type === 'free') return undefined;
  const { name } = removal;
  if (step.type === 'unknown') {
    const message = `cannot tell whether ${name} still takes traffic: there is no current list of ${step.missing}.`;
    return { rule, verdict: 'unknown', message, remedy: 'Run `kubectl interlock check` to see what cannot be read.' };
  }
  const service = serviceName(step.via);
  const evidence = { service, step: step.type };
  const { retryAfterSeconds } = retry(removal, step.hold, context.now);
  const wait = (message: string, remedy: string, more?: Finding['evidence']): Finding => ({
    rule,
    verdict: 'wait',
    message,
    remedy,
    retryAfterSeconds,
    evidence: Object.assign(evidence, more),
  });
  const exposed = { rule, verdict: 'allow', warning: true, evidence } as const;
  switch (step.type) {
    case 'withdraw': {
      const others = step.others.map(({ metadata }) => metadata.name);
      const message = `${name} is an endpoint of Service ${service} (${step.via.reason}), so it is taken out of rotation before it stops.`;
      if (removal.by === 'question') return { rule, verdict: 'allow', message, evidence };
      return wait(message, 'Try again in a moment.', { by: step.how.by, otherBackends: others.slice(0, 10) });
    }
    case 'unrouting': {
      const message = `${name} is withdrawn, but the endpoints of Service ${service} still list it.`;
      return wait(message, `Try again; if this lasts, check kube-controller-manager. ${deadline(step.hold, context)}`);
    }
    case 'settling': {
      const message = `${name} has left the endpoints of Service ${service}, and its clients need a moment to notice.`;
      return wait(message, `Try again in ${formatDuration(step.leftMs)}.`);
    }
    case 'budget': {
      const { metadata, status } = step.budget;
      const message = `PodDisruptionBudget ${metadata.name} needs ${count(status.desiredHealthy ?? 0, 'healthy pod')} and cannot spare ${name}, so it stays in rotation.`;
      return wait(message, 'Wait for the other pods, add a replica, or relax the budget.', { budget: metadata.name });
    }
    case 'unwithdrawable': {
      const message = `${name} stops while Service ${service} routes to it, so requests may fail: ${step.why}.`;
      return { ...exposed, message };
    }
    case 'local': {
      const message = `${name} is not withdrawn: it is its Node's last backend of Service ${service}, whose ${localPolicyOf(step.via.service)} is Local. Kubernetes goes on routing to it while it terminates.`;
      return hasPreStop(step.pod)
        ? { rule, verdict: 'allow', message, evidence }
        : { ...exposed, message, remedy: PRE_STOP };
    }
    case 'overdue': {
      if (!step.hold?.withdrawnBy) return undefined;
      const message = `${name} has not settled out of Service ${service} within maxWait (${formatDuration(context.settings.pods.maxWait)}), and goes anyway. Requests may fail.`;
      return { ...exposed, message, remedy: 'Check the endpoint controllers in kube-controller-manager.' };
    }
    case 'settled':
    case 'replace':
    case 'irreplaceable':
      return undefined;
  }
}

function staleRoutes(view: ClusterView, via: ProtectedService): Diagnosis[] {
  const { namespace, name } = via.service.metadata;
  if (!view.covers('Pod', namespace)) return [];
  const faults = routesOf(view, namespace, name).flatMap((route) => faultOf(view, via.service, route) ?? []);
  if (faults.length === 0) return [];
  return [
    {
      rule,
      severity: 'error',
      object: nameOf(via.service),
      message: `Service ${serviceName(via)} still routes to ${listOf(faults)}. Requests sent there fail.`,
      remedy: `The endpoint controllers are behind. Check kube-controller-manager and who holds its lease:\nkubectl -n kube-system get lease kube-controller-manager`,
    },
  ];
}

function faultOf(view: ClusterView, { metadata, spec }: Service, { ip, pod: target }: Route): string | undefined {
  if (!target) return undefined;
  const pod = view.get('Pod', metadata.namespace, target.name);
  if (!pod) return `${ip} (pod ${target.name} is gone)`;
  if (!hasAddress(pod, ip)) return `${ip} (pod ${target.name} now has ${pod.status.podIP ?? 'no address'})`;
  return pod.metadata.deletionTimestamp && !spec.publishNotReadyAddresses
    ? `${ip} (pod ${target.name} is terminating)`
    : undefined;
}

function unwithdrawable(view: ClusterView, via: ProtectedService): Diagnosis[] {
  const { service } = via;
  const stuck = podsOf(view, service)
    .filter((pod) => isServing(pod) && !isMirror(pod) && !isLastOnItsNode(view, service, pod))
    .filter((pod) => 'impossible' in withdrawalFor(view, pod, [service], true));
  const [first] = stuck;
  if (!first) return [];
  const { namespace, name } = service.metadata;
  const optIn = `kubectl -n ${shellWord(namespace)} annotate service ${shellWord(name)} ${PROTECT}=true`;
  const remedy =
    service.spec.publishNotReadyAddresses || hasGate(first)
      ? 'Turn off publishNotReadyAddresses on the Service.'
      : via.gated
        ? 'Restart to protect: with the guard enforcing, a new pod gets a readiness gate.'
        : `Cluster DNS gets a readiness gate only if it opts in. Restart to protect, after:\n${optIn}`;
  const names = listOf(stuck.map(({ metadata }) => metadata.name));
  return [
    {
      rule,
      severity: 'info',
      object: nameOf(service),
      message: `${names} cannot be taken out of rotation before stopping.`,
      remedy,
    },
  ];
}

function withoutPreStop(view: ClusterView, { service }: ProtectedService): Diagnosis[] {
  const names = podsOf(view, service)
    .filter((pod) => isServing(pod) && !hasPreStop(pod) && isLastOnItsNode(view, service, pod))
    .map(({ metadata }) => metadata.name);
  if (names.length === 0) return [];
  const message = `${localPolicyOf(service)} is Local, so a Node's last backend is not withdrawn, and no preStop hook keeps ${listOf(names)} serving.`;
  return [{ rule, severity: 'info', object: nameOf(service), message, remedy: PRE_STOP }];
}

function badSettle(service: Service): Diagnosis[] {
  const { namespace, name, annotations } = service.metadata;
  const asked = annotations[SETTLE];
  if (asked === undefined || parseDuration(asked) !== undefined) return [];
  return [
    {
      rule,
      severity: 'warning',
      object: nameOf(service),
      message: `${SETTLE} is ${JSON.stringify(asked)}, which is not a duration, so the default applies.`,
      remedy: `Give it a unit:\nkubectl -n ${shellWord(namespace)} annotate --overwrite service ${shellWord(name)} ${SETTLE}=15s`,
    },
  ];
}
