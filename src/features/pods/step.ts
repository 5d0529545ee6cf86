// What a request for a pod's removal calls for: the table in docs/concepts/pods.md.
import type { Context } from '../../engine/rule.ts';
import type { Actor, PodRemoval } from '../../kube/change.ts';
import { controllerOf } from '../../kube/objects/fields.ts';
import { type DisruptionBudget, isLive, isMirror, type Pod } from '../../kube/objects/workloads.ts';
import { type ClusterView, type Derivation, isCurrent } from '../../kube/view.ts';
import { hasOtherBackend, isRouted, isServing, podsOf, readyBackends, replicaSetOf } from './backends.ts';
import {
  allowsWithSurge,
  brokenBudget,
  budgetsOf,
  isAtFullStrength,
  refusingBudget,
  wouldTrapIfUnready,
} from './budget.ts';
import { type Hold, holdOf, isDetached, newerOf } from './holds.ts';
import { creationFailure, obstacleToSurge, type Withdrawal, withdrawalFor } from './means.ts';
import { isNeverHeld, isOwner } from './parties.ts';
import {
  keepsLastBackend,
  type ProtectedService,
  protectedServices,
  servicesSelecting,
  surgeNamespaces,
  wantsSurge,
} from './protection.ts';
import { isLastOnItsNode, settleOf } from './proxy.ts';

export type Removal = PodRemoval & { actor: Actor };

interface Subject {
  pod: Pod;
  hold: Hold | undefined;
}

export type Step =
  | { type: 'free' }
  | { type: 'unknown'; missing: string }
  /** The guard's attempt to act met something that may pass, or something that will not. */
  | { type: 'blocked' | 'unguarded' | 'refused'; why: string }
  | (Subject & { type: 'budget'; budget: DisruptionBudget })
  | (Subject & { type: 'surge'; budget: DisruptionBudget; detach: boolean })
  /** `via` is the Service that the step is about. */
  | (Subject & { via: ProtectedService } & (
        | { type: 'replace'; detach: boolean; budget?: DisruptionBudget; bounded: boolean }
        | { type: 'irreplaceable'; why: string; refuse: boolean }
        | { type: 'withdraw'; how: Withdrawal; others: Pod[] }
        | { type: 'unwithdrawable'; why: string }
        | { type: 'local' | 'sole' | 'unrouting' | 'settled' | 'overdue' }
        | { type: 'settling'; leftMs: number }
      ));

/** A step that begins or changes a hold. */
export type Action = Step & { type: 'withdraw' | 'replace' | 'surge' };

export const FREE: Step = { type: 'free' };
/** A sibling that has been starting for longer than this may be stuck. */
const STARTING_MS = 30_000;

export function isAction(step: Step): step is Action {
  return step.type === 'withdraw' || ('detach' in step && (step.detach || !step.hold));
}

export function isEviction({ by }: Removal): boolean {
  return by === 'eviction' || by === 'question';
}

export function nextStep(view: ClusterView, removal: Removal, context: Context): Step {
  const { now, settings } = context;
  const { namespace } = removal;
  if (isNeverHeld(removal.actor) || view.get('Namespace', '', namespace)?.metadata.deletionTimestamp) return FREE;
  if (!knowsServices(view, now)) return { type: 'unknown', missing: 'Services' };
  if (!protectedServices(view, settings).has(namespace) && !surgeNamespaces(view).has(namespace)) return FREE;
  const pod = newerOf(view.get('Pod', namespace, removal.name), removal.pod);
  if (!pod) {
    // A live view leaves out the pods that no protected Service selects.
    return view.covers('Pod', namespace, removal.name) ? FREE : { type: 'unknown', missing: `pods in ${namespace}` };
  }
  if (!isLive(pod) || isMirror(pod) || isForApiServer(view, pod, removal)) return FREE;
  const services = servicesSelecting(view, pod, settings);
  if (services.length === 0 && !wantsSurge(view, pod)) return FREE;
  const knowsRoutes = isCurrent(view, 'EndpointSlice', namespace, now) || isCurrent(view, 'Endpoints', namespace, now);
  if (services.length > 0 && !knowsRoutes) return { type: 'unknown', missing: `endpoints in ${namespace}` };

  const hold = holdOf(pod);
  const broken = hold && isEviction(removal) && brokenBudget(view, pod);
  if (broken) return { pod, hold, type: 'budget', budget: broken };
  const routing = services.filter(({ service }) => isRouted(view, service, pod));
  if (!hold?.withdrawnBy) return stepInRotation(view, { pod, hold }, routing, removal, context);

  const via = routing[0] ?? services[0];
  if (!via) return FREE;
  const leftMs = (hold.unroutedAt ?? now) + settleOf(view, services, settings) - now;
  if (routing.length === 0 && leftMs <= 0) return { pod, hold, via, type: 'settled' };
  if (now - hold.since >= settings.pods.maxWait) return { pod, hold, via, type: 'overdue' };
  return routing.length > 0 ? { pod, hold, via, type: 'unrouting' } : { pod, hold, via, type: 'settling', leftMs };
}

/** The API server refuses another pod's UID and a pod under two budgets. Any write would fail a version precondition. */
function isForApiServer(view: ClusterView, pod: Pod, removal: Removal): boolean {
  const { uid = pod.metadata.uid, resourceVersion } = removal.preconditions ?? {};
  const twoBudgets = isEviction(removal) && !holdOf(pod) && budgetsOf(view, pod).length > 1;
  return uid !== pod.metadata.uid || resourceVersion !== undefined || twoBudgets;
}

function stepInRotation(
  view: ClusterView,
  subject: Subject,
  routing: ProtectedService[],
  removal: Removal,
  context: Context,
): Step {
  const { pod } = subject;
  const [via] = routing;
  const othersOf = ({ service }: ProtectedService): Pod[] =>
    readyBackends(view, service).filter(({ metadata }) => metadata.name !== pod.metadata.name);

  if (isOwner(removal.actor)) {
    const sole = routing.find(({ service }) => !hasOtherBackend(view, service, pod));
    if (sole) return { ...subject, via: sole, type: 'sole' };
  } else {
    const lastOf = isServing(pod) ? routing.find((one) => othersOf(one).length === 0) : undefined;
    const budget = isEviction(removal) ? refusingBudget(view, pod) : undefined;
    if (budget) return stepUnderBudget(view, subject, budget, lastOf, context);
    if (lastOf) return stepForLastBackend(view, subject, lastOf, context);
  }
  if (!via) return FREE;
  const local = routing.find(({ service }) => isLastOnItsNode(view, service, pod));
  if (local) return { ...subject, via: local, type: 'local' };
  const services = servicesSelecting(view, pod, context.settings).map(({ service }) => service);
  const how = withdrawalFor(view, pod, services, !isEviction(removal) || !wouldTrapIfUnready(view, pod));
  return 'impossible' in how
    ? { ...subject, via, type: 'unwithdrawable', why: how.impossible }
    : { ...subject, via, type: 'withdraw', how, others: othersOf(via) };
}

/** The budget would refuse whenever the guard let go, so `maxWait` has nothing to bound. */
function stepUnderBudget(
  view: ClusterView,
  subject: Subject,
  budget: DisruptionBudget,
  lastOf: ProtectedService | undefined,
  { now }: Context,
): Step {
  const { pod, hold } = subject;
  const refused: Step = { ...subject, type: 'budget', budget };
  if (!allowsWithSurge(view, budget) || obstacleToSurge(view, pod)) return refused;
  if (lastOf) {
    const detach = needsDetaching(view, subject, lastOf, now);
    return { ...subject, via: lastOf, type: 'replace', detach, budget, bounded: false };
  }
  if (isDetached(hold)) return { ...subject, type: 'surge', budget, detach: false };
  const replicas = replicaSetOf(view, pod)?.spec.replicas ?? 1;
  const detach = wantsSurge(view, pod) && isAtFullStrength(view, budget, replicas);
  return detach ? { ...subject, type: 'surge', budget, detach } : refused;
}

function stepForLastBackend(view: ClusterView, subject: Subject, via: ProtectedService, context: Context): Step {
  const { pod, hold } = subject;
  const refuse = keepsLastBackend(view, via.service, context.settings);
  if (hold && !refuse && context.now - hold.since >= context.settings.pods.maxWait) {
    return { ...subject, via, type: 'overdue' };
  }
  const waiting = { ...subject, via, type: 'replace', bounded: !refuse } as const;
  const why = obstacleToSurge(view, pod);
  if (why === undefined) return { ...waiting, detach: needsDetaching(view, subject, via, context.now) };
  // A sibling that is unready may recover, and one that is going will be replaced by its controller.
  const coming = siblingsOf(view, via, pod).some((one) => controllerOf(one) ?? (isLive(one) && !holdOf(one)));
  const owed = !creationFailure(view, pod) && (hold ?? (replicaSetOf(view, pod)?.spec.replicas ?? 0) > 1);
  return coming || owed ? { ...waiting, detach: false } : { ...subject, via, type: 'irreplaceable', why, refuse };
}

function needsDetaching(view: ClusterView, { pod, hold }: Subject, via: ProtectedService, now: number): boolean {
  const starting = (sibling: Pod): boolean =>
    isLive(sibling) && !holdOf(sibling) && now - Date.parse(sibling.metadata.creationTimestamp ?? '') < STARTING_MS;
  return !isDetached(hold) && !siblingsOf(view, via, pod).some(starting);
}

function siblingsOf(view: ClusterView, { service }: ProtectedService, pod: Pod): Pod[] {
  return podsOf(view, service).filter(({ metadata }) => metadata.name !== pod.metadata.name);
}

/** Every cluster has at least the `kubernetes` Service. */
const anyService: Derivation<boolean> = { kinds: ['Service'], compute: (view) => view.list('Service').length > 0 };

function knowsServices(view: ClusterView, now: number): boolean {
  return view.saved ? view.derive(anyService) : isCurrent(view, 'Service', '', now);
}
