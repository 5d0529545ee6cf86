// The table in docs/pods.md. The two pod rules put a step into words, and the pod duty carries it out.
import type { Context } from '../../engine/rule.ts';
import type { Actor, PodRemoval } from '../../kube/change.ts';
import { controllerOf } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import { type DisruptionBudget, isLive, isMirror, type Pod } from '../../kube/objects/workloads.ts';
import { type ClusterView, type Derivation, isCurrent } from '../../kube/view.ts';
import { isRouted, isServing, podsOf, readyBackends, replicaSetOf } from './backends.ts';
import { refusingBudget, wouldTrapIfUnready } from './budget.ts';
import { type Hold, holdOf } from './holds.ts';
import { obstacleToSurge, type Withdrawal, withdrawalFor } from './means.ts';
import { isNeverHeld, isOwner } from './parties.ts';
import { type ProtectedService, protectedServices, servicesSelecting } from './protection.ts';
import { isLastOnItsNode, settleOf } from './proxy.ts';

/** `via` is the Service that the step is about. */
export type Step =
  | { type: 'free' }
  | { type: 'unknown'; missing: string }
  | ({ pod: Pod; hold: Hold | undefined; via: ProtectedService } & (
      | { type: 'replace'; detach: boolean }
      | { type: 'irreplaceable'; why: string }
      | { type: 'budget'; budget: DisruptionBudget }
      | { type: 'withdraw'; how: Withdrawal; others: Pod[] }
      | { type: 'unwithdrawable'; why: string }
      | { type: 'local' }
      | { type: 'unrouting' }
      | { type: 'settling'; leftMs: number }
      | { type: 'settled' }
      | { type: 'overdue' }
    ));

type Removal = PodRemoval & { actor: Actor };

const FREE: Step = { type: 'free' };
/** A sibling that has been starting for longer than this may be stuck. */
const STARTING_MS = 30_000;

export function nextStep(view: ClusterView, removal: Removal, { now, settings }: Context): Step {
  const { namespace } = removal;
  if (isNeverHeld(removal.actor) || view.get('Namespace', '', namespace)?.metadata.deletionTimestamp) return FREE;
  if (!knowsServices(view, now)) return { type: 'unknown', missing: 'Services' };
  if (!protectedServices(view).has(namespace)) return FREE;
  const pod = newerOf(view.get('Pod', namespace, removal.name), removal.pod);
  if (!pod) {
    // A live view leaves out the pods that no protected Service selects.
    return view.covers('Pod', namespace, removal.name) ? FREE : { type: 'unknown', missing: `pods in ${namespace}` };
  }
  const services = servicesSelecting(view, pod);
  const [first] = services;
  if (!first || !isLive(pod) || isMirror(pod)) return FREE;
  if (!isCurrent(view, 'EndpointSlice', namespace, now) && !isCurrent(view, 'Endpoints', namespace, now)) {
    return { type: 'unknown', missing: `endpoints in ${namespace}` };
  }

  const hold = holdOf(pod);
  const overdue = hold !== undefined && now - hold.since >= settings.pods.maxWait;
  const routing = services.filter(({ service }) => isRouted(view, service, pod));
  const [via] = routing;
  if (hold?.withdrawnBy) {
    const about = { pod, hold, via: via ?? first };
    const leftMs = (hold.unroutedAt ?? now) + settleOf(view, services, settings) - now;
    if (!via && leftMs <= 0) return { ...about, type: 'settled' };
    if (overdue) return { ...about, type: 'overdue' };
    return via ? { ...about, type: 'unrouting' } : { ...about, type: 'settling', leftMs };
  }
  if (!via) return FREE;

  const others = routing.map(({ service }) =>
    readyBackends(view, service).filter((other) => other.metadata.name !== pod.metadata.name),
  );
  const lastOf = isOwner(removal.actor) || !isServing(pod) ? undefined : routing.find((_, at) => !others[at]?.length);
  if (lastOf) {
    const about = { pod, hold, via: lastOf };
    return overdue ? { ...about, type: 'overdue' } : { ...about, ...replacement(view, lastOf.service, pod, hold, now) };
  }

  const evicting = removal.by === 'eviction' || removal.by === 'question';
  const budget = evicting ? refusingBudget(view, pod) : undefined;
  if (budget) return { pod, hold, via, type: 'budget', budget };
  const local = routing.find(({ service }) => isLastOnItsNode(view, service, pod));
  if (local) return { pod, hold, via: local, type: 'local' };
  const how = withdrawalFor(
    view,
    pod,
    services.map(({ service }) => service),
    !evicting || !wouldTrapIfUnready(view, pod),
  );
  return 'impossible' in how
    ? { pod, hold, via, type: 'unwithdrawable', why: how.impossible }
    : { pod, hold, via, type: 'withdraw', how, others: others[0] ?? [] };
}

function replacement(
  view: ClusterView,
  service: Service,
  pod: Pod,
  hold: Hold | undefined,
  now: number,
): { type: 'replace'; detach: boolean } | { type: 'irreplaceable'; why: string } {
  const siblings = podsOf(view, service).filter(({ metadata }) => metadata.name !== pod.metadata.name);
  const starting = (sibling: Pod): boolean =>
    isLive(sibling) && !holdOf(sibling) && now - Date.parse(sibling.metadata.creationTimestamp ?? '') < STARTING_MS;
  const why = obstacleToSurge(view, pod);
  if (why === undefined) return { type: 'replace', detach: !siblings.some(starting) };
  // A sibling that is unready may recover, and one that is going will be replaced by its controller.
  const coming = siblings.some((sibling) => controllerOf(sibling) ?? (isLive(sibling) && !holdOf(sibling)));
  const shortOfReplicas = (replicaSetOf(view, pod)?.spec.replicas ?? 0) > 1;
  return hold || coming || shortOfReplicas ? { type: 'replace', detach: false } : { type: 'irreplaceable', why };
}

/** A review's own copy of the pod, unless the view has seen the same pod since. */
function newerOf(seen: Pod | undefined, reviewed: Pod | undefined): Pod | undefined {
  if (!seen || !reviewed) return seen ?? reviewed;
  const newer =
    seen.metadata.uid === reviewed.metadata.uid &&
    Number(seen.metadata.resourceVersion) > Number(reviewed.metadata.resourceVersion);
  return newer ? seen : reviewed;
}

/** Every cluster has at least the `kubernetes` Service. */
const anyService: Derivation<boolean> = { kinds: ['Service'], compute: (view) => view.list('Service').length > 0 };

function knowsServices(view: ClusterView, now: number): boolean {
  return view.saved ? view.derive(anyService) : isCurrent(view, 'Service', '', now);
}
