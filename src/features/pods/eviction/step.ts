// The eviction state machine, first half: what a request calls for. It is the table in docs/concepts/pods.md.
// transition.ts has the second half: what becomes of a hold between requests.
import type { Context } from '../../../engine/rule.ts';
import { type DisruptionBudget, isLive, isMirror, type Pod } from '../../../kube/objects/workloads.ts';
import { isBeingDrained } from '../../../kube/scheduling.ts';
import { type ClusterView, type Derivation, isCurrent } from '../../../kube/view.ts';
import { isRouted, isServingPod, otherBackends, siblingsOf } from '../backends.ts';
import { isNeverHeld, type Removal } from '../callers.ts';
import { type Hold, holdOf, isDetached, newerOf } from '../holds.ts';
import { replicasOf } from '../owners.ts';
import {
  keepsLastBackend,
  type ProtectedService,
  protectedServices,
  servicesSelecting,
  surgeNamespaces,
  wantsSurge,
} from '../protection.ts';
import { settleOf } from '../proxy.ts';
import { podSettingsIn } from '../settings.ts';
import { hasSleep } from '../sleep/hooks.ts';
import { earlierRequestOf } from './asked.ts';
import { allowsWithSurge, brokenBudget, budgetsOf, isAtFullStrength, refusingBudget } from './budget.ts';
import { isBackendComing, needsDetaching, obstacleToSurge } from './surge.ts';
import { withdrawalFor } from './withdrawal.ts';

/** The pod that a step is about. */
interface Subject {
  pod: Pod;
  hold: Hold | undefined;
  /** When its caller first asked: `maxWait` counts from here. */
  since: number;
}

interface Backend extends Subject {
  /** The Service that the step is about. */
  via: ProtectedService;
}

export type EvictionStep =
  /** The guard has no say. */
  | { type: 'free' }
  | { type: 'unknown'; missing: string }
  /** Something that may pass is in the way. */
  | { type: 'blocked'; why: string }
  /** The guard cannot act, so the pod goes. */
  | { type: 'unguarded'; why: string }
  /** Another webhook would refuse the eviction anyway. */
  | { type: 'refused'; why: string }
  /** A budget cannot spare the pod. */
  | (Subject & { type: 'budget'; budget: DisruptionBudget })
  /** One more pod must start for the budget's sake. `detach` makes the ReplicaSet start it. */
  | (Subject & { type: 'surge'; budget: DisruptionBudget; detach: boolean })
  /** The last backend waits for another. `bounded`: at most for `maxWait`. */
  | (Backend & { type: 'replace'; detach: boolean; budget?: DisruptionBudget; bounded: boolean })
  | (Backend & { type: 'irreplaceable'; why: string; refuse: boolean })
  /** The pod must lose these labels, to leave its Services while it still serves. */
  | (Backend & { type: 'withdraw'; labels: string[]; others: Pod[] })
  | (Backend & { type: 'unwithdrawable'; why: string })
  /** It is withdrawn, and still in the endpoints, or just out of them. It may go in `leftMs` at the latest. */
  | (Backend & { type: 'unrouting' | 'settling'; leftMs: number })
  /** It may go: it has a preStop sleep, its clients have moved, or `maxWait` has passed. */
  | (Backend & { type: 'sleeps' | 'settled' | 'overdue' });

/** A step that begins or changes a hold. */
export type Action = EvictionStep & { type: 'withdraw' | 'replace' | 'surge' };

export const FREE: EvictionStep = { type: 'free' };

export function isAction(step: EvictionStep): step is Action {
  if (step.type === 'replace' || step.type === 'surge') return step.detach || !step.hold;
  return step.type === 'withdraw';
}

export function nextStep(view: ClusterView, eviction: Removal, context: Context): EvictionStep {
  const { now, settings } = context;
  const { namespace, name, actor } = eviction;
  if (isNeverHeld(actor) || view.get('Namespace', '', namespace)?.metadata.deletionTimestamp) return FREE;
  if (!knowsServices(view, now)) return { type: 'unknown', missing: 'Services' };
  if (!protectedServices(view, settings).has(namespace) && !surgeNamespaces(view).has(namespace)) return FREE;
  const pod = newerOf(view.get('Pod', namespace, name), eviction.pod);
  if (!pod) {
    // A live view leaves out the pods that no protected Service selects.
    return view.covers('Pod', namespace, name) ? FREE : { type: 'unknown', missing: `pods in ${namespace}` };
  }
  if (!isLive(pod) || isMirror(pod) || isLeftToApiServer(view, pod, eviction)) return FREE;
  const services = servicesSelecting(view, pod, settings);
  if (services.length === 0 && !wantsSurge(view, pod)) return FREE;
  const knowsRoutes = isCurrent(view, 'EndpointSlice', namespace, now) || isCurrent(view, 'Endpoints', namespace, now);
  if (services.length > 0 && !knowsRoutes) return { type: 'unknown', missing: `endpoints in ${namespace}` };

  const hold = holdOf(pod);
  const firstRequest = hold ?? earlierRequestOf(view, pod, actor, now);
  return stepForGuardedPod(view, { pod, hold, since: firstRequest?.since ?? now }, services, eviction, context);
}

function stepForGuardedPod(
  view: ClusterView,
  subject: Subject,
  services: readonly ProtectedService[],
  eviction: Removal,
  context: Context,
): EvictionStep {
  const { pod, hold } = subject;
  const broken = hold && brokenBudget(view, pod);
  if (broken) return { ...subject, type: 'budget', budget: broken };
  const routing = services.filter(({ service }) => isRouted(view, service, pod));
  if (hold?.withdrawnBy) return stepOnceWithdrawn(view, subject, services, routing, context);

  const isLastOf = ({ service }: ProtectedService): boolean => otherBackends(view, service, pod).length === 0;
  const lastOf = isServingPod(pod) ? routing.find(isLastOf) : undefined;
  const budget = refusingBudget(view, pod);
  if (budget) return stepUnderBudget(view, subject, budget, lastOf, context);
  if (lastOf) return stepForLastBackend(view, subject, lastOf, context);
  const [via] = routing;
  if (!via) return FREE;
  if (hasSleep(pod)) return { ...subject, via, type: 'sleeps' };
  return stepWithoutSleep(view, subject, services, via, eviction);
}

function isLeftToApiServer(view: ClusterView, pod: Pod, { preconditions = {} }: Removal): boolean {
  const isForAnotherPod = preconditions.uid !== undefined && preconditions.uid !== pod.metadata.uid;
  // Writing a hold would change the version that the caller insists on.
  const insistsOnVersion = preconditions.resourceVersion !== undefined;
  // The API server evicts no pod that two budgets select.
  const hasTwoBudgets = !holdOf(pod) && budgetsOf(view, pod).length > 1;
  return isForAnotherPod || insistsOnVersion || hasTwoBudgets;
}

/** The budget would refuse whenever the guard let go, so `maxWait` has nothing to bound. */
function stepUnderBudget(
  view: ClusterView,
  subject: Subject,
  budget: DisruptionBudget,
  lastOf: ProtectedService | undefined,
  { now }: Context,
): EvictionStep {
  const { pod, hold } = subject;
  const refused: EvictionStep = { ...subject, type: 'budget', budget };
  if (!allowsWithSurge(view, budget) || obstacleToSurge(view, pod)) return refused;
  if (lastOf) {
    const detach = needsDetaching(view, lastOf.service, pod, now);
    return { ...subject, via: lastOf, type: 'replace', detach, budget, bounded: false };
  }
  if (isDetached(hold)) return { ...subject, type: 'surge', budget, detach: false };
  const detach = wantsSurge(view, pod) && isAtFullStrength(view, budget, replicasOf(view, pod));
  return detach ? { ...subject, type: 'surge', budget, detach } : refused;
}

function stepForLastBackend(
  view: ClusterView,
  subject: Subject,
  via: ProtectedService,
  context: Context,
): EvictionStep {
  const { pod, since } = subject;
  const { now, settings } = context;
  const refuse = keepsLastBackend(view, via.service, settings);
  if (!refuse && now - since >= podSettingsIn(settings).maxWait) return { ...subject, via, type: 'overdue' };
  const waiting = { ...subject, via, type: 'replace', bounded: !refuse } as const;
  const why = obstacleToSurge(view, pod);
  if (why === undefined) return { ...waiting, detach: needsDetaching(view, via.service, pod, now) };
  if (isBackendComing(view, via.service, pod)) return { ...waiting, detach: false };
  return { ...subject, via, type: 'irreplaceable', why, refuse };
}

function stepWithoutSleep(
  view: ClusterView,
  subject: Subject,
  services: readonly ProtectedService[],
  via: ProtectedService,
  { by }: Removal,
): EvictionStep {
  const { pod } = subject;
  const withdrawal = withdrawalFor(
    view,
    pod,
    services.map(({ service }) => service),
  );
  if ('impossible' in withdrawal) return { ...subject, via, type: 'unwithdrawable', why: withdrawal.impossible };
  // Only a drain is sure to ask again. Any other caller may go on to the next pod, and the next.
  if (by === 'eviction' && !isBeingDrained(view, pod.spec.nodeName)) {
    const ahead = siblingsOf(view, via.service, pod).find((other) => isLive(other) && holdOf(other)?.withdrawnBy);
    if (ahead) return { type: 'blocked', why: `${ahead.metadata.name} is leaving the same Service first` };
  }
  return {
    ...subject,
    via,
    type: 'withdraw',
    labels: withdrawal.labels,
    others: otherBackends(view, via.service, pod),
  };
}

function stepOnceWithdrawn(
  view: ClusterView,
  subject: Subject,
  services: readonly ProtectedService[],
  routing: readonly ProtectedService[],
  { now, settings }: Context,
): EvictionStep {
  const via = routing[0] ?? services[0];
  if (!via) return FREE;
  const untilSettled = (subject.hold?.unroutedAt ?? now) + settleOf(view, services, settings) - now;
  const untilOverdue = subject.since + podSettingsIn(settings).maxWait - now;
  if (routing.length === 0 && untilSettled <= 0) return { ...subject, via, type: 'settled' };
  if (untilOverdue <= 0) return { ...subject, via, type: 'overdue' };
  if (routing.length > 0) return { ...subject, via, type: 'unrouting', leftMs: untilOverdue };
  return { ...subject, via, type: 'settling', leftMs: Math.min(untilSettled, untilOverdue) };
}

/** Every cluster has at least the `kubernetes` Service. */
const anyService: Derivation<boolean> = { kinds: ['Service'], compute: (view) => view.list('Service').length > 0 };

function knowsServices(view: ClusterView, now: number): boolean {
  return view.saved ? view.derive(anyService) : isCurrent(view, 'Service', '', now);
}
