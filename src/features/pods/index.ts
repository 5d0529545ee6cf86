import { formatDuration } from '../../base/duration.ts';
import type { Feature } from '../../engine/feature.ts';
import { looping } from '../../engine/loop.ts';
import { isLive } from '../../kube/objects/workloads.ts';
import { podGatherer } from './gatherer.ts';
import { addGate, wantsGates } from './gating.ts';
import { Holding } from './holding.ts';
import { gateDue, heldPods, holdOf } from './holds.ts';
import { Keeper } from './keeper.ts';
import { podCreationMatch } from './matches.ts';
import { protectedServices } from './protection.ts';
import { podQueries } from './queries.ts';
import { releasePods } from './release.ts';
import { endpointWithdrawal } from './rules/endpoint-withdrawal.ts';
import { lastBackend } from './rules/last-backend.ts';
import { podSettings } from './settings.ts';

export const podsFeature: Feature = {
  name: 'pods',
  rules: [endpointWithdrawal, lastBackend],
  settings: podSettings,
  watches: podQueries,
  gatherer: podGatherer,
  matches: (view, { enforces }) =>
    enforces('endpoint-withdrawal')
      ? [podCreationMatch([...protectedServices(view).values()].flat().filter(wantsGates))]
      : [],
  serve(runtime) {
    const keeper = new Keeper(runtime);
    const holding = new Holding(runtime);
    return {
      handler: {
        async enforce(enforcement) {
          const { change, findings, overridden } = enforcement;
          const held = change.type === 'remove-pod' && findings.length > 0 && !overridden;
          return held ? holding.enforce(enforcement, change) : undefined;
        },
        mutate: async ({ change }) =>
          change.type === 'create-pod' && runtime.policyFor().enforces('endpoint-withdrawal')
            ? addGate(runtime.cluster.view, keeper, change.pod)
            : undefined,
      },
      controllers: [looping('pods', (signal) => keeper.run(signal))],
    };
  },
  holds: (view, { now }) => [
    ...heldPods(view).map((object) => {
      const { withdrawnBy, since = now } = holdOf(object) ?? {};
      const state = withdrawnBy ? 'withdrawn' : 'waiting for a replacement';
      return { object, what: `it has been ${state} for ${formatDuration(now - since)}` };
    }),
    ...view
      .list('Pod')
      .filter((pod) => isLive(pod) && gateDue(pod) === 'True')
      .map((object) => ({ object, what: "it is unready until the guard's readiness gate is set", routine: true })),
  ],
  gauges: [{ name: 'pods_held', help: 'Pods that are withdrawn or detached.', read: (view) => heldPods(view).length }],
  release: releasePods,
};
