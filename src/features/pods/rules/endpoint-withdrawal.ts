import { listOf } from '../../../base/text.ts';
import type { Settings } from '../../../config/config.ts';
import type { Diagnosis, Rule } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Service } from '../../../kube/objects/networking.ts';
import { type Route, routesOf } from '../../../kube/routing.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { hasAddress } from '../backends.ts';
import { judgeEviction } from '../eviction/findings.ts';
import { evictionMatch } from '../matches.ts';
import { narrowedTo } from '../narrowed.ts';
import { allProtected, type ProtectedService, serviceName } from '../protection.ts';
import { sleeplessWorkloads } from '../sleep/coverage.ts';

const rule = 'endpoint-withdrawal';

export const endpointWithdrawal: Rule = {
  id: rule,
  about: {
    summary: 'A protected pod leaves its endpoints before it stops.',
    why: 'Deleting a pod stops it and updates its endpoints at the same time, and traffic that loses the race fails. So a new protected pod gets a preStop sleep, and the guard corrects endpoints that the controllers are late with.',
    gates:
      'Evicting a protected pod that is routed and has no sleep. The guard withdraws it by a label while it serves, and lets it go once the endpoints have dropped it for `pods.settle`. A DELETE is never held.',
    reports: 'An endpoint whose pod is gone or has another address, and workloads that have no sleep.',
    remedy: 'Let the drain retry. If it keeps waiting, look at the endpoint controllers in kube-controller-manager.',
  },
  matches: (view, settings) => [evictionMatch(view, settings)],
  judge: (view, change, context) => judgeEviction(rule, view, change, context),
  check(view, { settings }) {
    return allProtected(view, settings).flatMap((via) => [
      ...staleRoutes(narrowedTo(view, via.service), via),
      ...withoutSleep(view, via.service, settings),
    ]);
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

function withoutSleep(view: ClusterView, service: Service, settings: Settings): Diagnosis[] {
  const object = nameOf(service);
  return sleeplessWorkloads(view, service, settings).map(({ message, remedy }) => ({
    rule,
    severity: 'info',
    object,
    message,
    remedy,
  }));
}
