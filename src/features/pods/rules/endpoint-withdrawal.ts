import { listOf, shellWord } from '../../../base/text.ts';
import type { Diagnosis, Rule } from '../../../engine/rule.ts';
import { PROTECT } from '../../../kube/marks.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Service } from '../../../kube/objects/networking.ts';
import { isMirror } from '../../../kube/objects/workloads.ts';
import { type Route, routesOf } from '../../../kube/routing.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { hasAddress, isServing, podsOf } from '../backends.ts';
import { judgeAs, PRE_STOP, serviceName } from '../findings.ts';
import { hasGate } from '../holds.ts';
import { podRemovalMatches } from '../matches.ts';
import { withdrawalFor } from '../means.ts';
import { narrowedTo } from '../narrowed.ts';
import { allProtected, type ProtectedService } from '../protection.ts';
import { hasPreStop, isLastOnItsNode, localPolicyOf } from '../proxy.ts';

const rule = 'endpoint-withdrawal';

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
  judge: judgeAs(rule),
  check(view, { settings }) {
    return allProtected(view, settings).flatMap((via) =>
      [staleRoutes, unwithdrawable, withoutPreStop].flatMap((report) => report(narrowedTo(view, via.service), via)),
    );
  },
};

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

export function unwithdrawable(view: ClusterView, via: ProtectedService): Diagnosis[] {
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
