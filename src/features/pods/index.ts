import { formatDuration } from '../../base/duration.ts';
import type { AdmissionHandler, Feature, Held, Runtime } from '../../engine/feature.ts';
import type { Context } from '../../engine/rule.ts';
import { isLive } from '../../kube/objects/workloads.ts';
import { keysOf } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { isEviction } from './callers.ts';
import { Corrector } from './correction/corrector.ts';
import { judgeDeletionAfresh } from './deletion.ts';
import { Batches } from './eviction/batches.ts';
import { EvictionHandler } from './eviction/handler.ts';
import { HoldReconciler } from './eviction/reconciler.ts';
import { heldPods, holdOf } from './holds.ts';
import { isLeaving } from './leaving.ts';
import { creationMatches } from './matches.ts';
import { gateRemovalFor, needsGateOpened } from './old-gate.ts';
import { allProtected } from './protection.ts';
import { podQueries } from './queries.ts';
import { releasePods } from './release.ts';
import { endpointWithdrawal } from './rules/endpoint-withdrawal.ts';
import { lastBackend } from './rules/last-backend.ts';
import { podSettings, podSettingsIn } from './settings.ts';
import { Sleeper } from './sleep/sleeper.ts';

export { readyBackends } from './backends.ts';
export { isEvictionAssisted, isReplacedFirst } from './eviction/replacement.ts';
export { ownLabels } from './holds.ts';
export { listingOnly, narrowedTo } from './narrowed.ts';
export {
  allProtected,
  callsOfApiServer,
  PROTECTION_KINDS,
  protectedServices,
  servicesSelecting,
} from './protection.ts';
export { NOT_COVERED, type Sleepless, sleeplessWorkloads } from './sleep/coverage.ts';

export const podsFeature: Feature = {
  name: 'pods',
  rules: [endpointWithdrawal, lastBackend],
  settings: podSettings,
  labelKeys: (settings) => keysOf(podSettingsIn(settings).protect.selector),
  watches: podQueries,
  matches: (view, { enforces }, settings) => (enforces('endpoint-withdrawal') ? creationMatches(view, settings) : []),
  serve(runtime) {
    const sleeper = new Sleeper(runtime);
    const batches = new Batches(runtime);
    const workers = [sleeper, new Corrector(runtime), batches, new HoldReconciler(runtime)];
    return {
      handler: handlerFor(runtime, sleeper, new EvictionHandler(runtime, batches)),
      controllers: workers.map(({ controller }) => controller),
    };
  },
  holds: (view, context) => [...heldForEviction(view, context), ...heldByOldGate(view)],
  gauges: [
    { name: 'pods_held', help: 'Pods that are withdrawn or detached.', read: (view) => heldPods(view).length },
    {
      name: 'protected_services',
      help: 'Services that are protected.',
      read: (view, settings) => allProtected(view, settings).length,
    },
  ],
  release: releasePods,
};

function handlerFor(runtime: Runtime, sleeper: Sleeper, evictions: EvictionHandler): AdmissionHandler {
  return {
    async enforce(enforcement) {
      const { change, overridden, enforces, signal } = enforcement;
      if (change.type !== 'remove-pod' || overridden) return undefined;
      if (isLeaving(runtime)) return [];
      if (isEviction(change)) return evictions.enforce(enforcement, change);
      return enforces('last-backend') ? judgeDeletionAfresh(runtime, change, signal) : undefined;
    },
    async mutate({ change, dryRun }, signal) {
      if (change.type !== 'create-pod' || !runtime.policyFor().enforces('endpoint-withdrawal')) return undefined;
      const sleep = await sleeper.mutate(change.pod, dryRun, signal);
      const gateRemoval = gateRemovalFor(change.pod);
      if (sleep && gateRemoval) return { ...sleep, patch: [...sleep.patch, ...gateRemoval.patch] };
      return sleep ?? gateRemoval;
    },
  };
}

function heldForEviction(view: ClusterView, { now }: Context): Held[] {
  return heldPods(view).map((object) => {
    const { withdrawnBy, unroutedAt, since = now } = holdOf(object) ?? {};
    const state = withdrawnBy ? 'withdrawn' : 'waiting for a replacement';
    const next = unroutedAt === undefined ? 'the endpoints to drop it' : 'its clients to move, and its removal';
    const waitingFor = withdrawnBy ? next : 'a replacement to be ready';
    return { object, what: `it has been ${state} for ${formatDuration(now - since)}`, since, waitingFor };
  });
}

function heldByOldGate(view: ClusterView): Held[] {
  return view
    .list('Pod')
    .filter((pod) => isLive(pod) && needsGateOpened(pod))
    .map((object) => ({
      object,
      what: "it is unready until the guard's readiness gate is set",
      waitingFor: 'its readiness gate to be set',
      routine: true,
    }));
}
