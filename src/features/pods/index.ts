import { formatDuration } from '../../base/duration.ts';
import type { Feature } from '../../engine/feature.ts';
import { isLive } from '../../kube/objects/workloads.ts';
import { Attempts } from './attempts.ts';
import { Gates } from './gates.ts';
import { RemovalHandler } from './handler.ts';
import { gateDue, hasGate, heldPods, holdOf } from './holds.ts';
import { podCreationMatches } from './matches.ts';
import { allProtected } from './protection.ts';
import { podQueries } from './queries.ts';
import { isLeaving, PodReconciler } from './reconciler.ts';
import { releasePods } from './release.ts';
import { endpointWithdrawal } from './rules/endpoint-withdrawal.ts';
import { lastBackend } from './rules/last-backend.ts';
import { podSettings } from './settings.ts';
import { Withdrawals } from './withdrawals.ts';

export const podsFeature: Feature = {
  name: 'pods',
  rules: [endpointWithdrawal, lastBackend],
  settings: podSettings,
  watches: podQueries,
  matches: (view, { enforces }, settings) =>
    enforces('endpoint-withdrawal') ? podCreationMatches(view, settings) : [],
  serve(runtime) {
    const attempts = new Attempts(runtime.now);
    const gates = new Gates(runtime);
    const withdrawals = new Withdrawals(runtime, attempts);
    const removals = new RemovalHandler(runtime, withdrawals, attempts);
    const reconciler = new PodReconciler(runtime, gates, attempts);
    return {
      handler: {
        async enforce(enforcement) {
          const { change, overridden } = enforcement;
          if (change.type !== 'remove-pod' || overridden) return undefined;
          return isLeaving(runtime) ? [] : removals.enforce(enforcement, change);
        },
        async mutate({ change, dryRun }) {
          if (change.type !== 'create-pod' || !runtime.policyFor().enforces('endpoint-withdrawal')) return undefined;
          if (!hasGate(change.pod) && (isLeaving(runtime) || !reconciler.watching)) return undefined;
          const mutation = await gates.add(change.pod);
          if (mutation && !dryRun) reconciler.expectPod();
          return mutation;
        },
      },
      controllers: [withdrawals.controller, reconciler.controller],
    };
  },
  holds: (view, { now }) => [
    ...heldPods(view).map((object) => {
      const { withdrawnBy, unroutedAt, since = now } = holdOf(object) ?? {};
      const state = withdrawnBy ? 'withdrawn' : 'waiting for a replacement';
      const next = unroutedAt === undefined ? 'the endpoints to drop it' : 'its clients to move, and its removal';
      const waitingFor = withdrawnBy ? next : 'a replacement to be ready';
      return { object, what: `it has been ${state} for ${formatDuration(now - since)}`, since, waitingFor };
    }),
    ...view
      .list('Pod')
      .filter((pod) => isLive(pod) && gateDue(pod) === 'True')
      .map((object) => ({
        object,
        what: "it is unready until the guard's readiness gate is set",
        waitingFor: 'its readiness gate to be set',
        routine: true,
      })),
  ],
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
