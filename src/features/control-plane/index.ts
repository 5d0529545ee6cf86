import type { Feature } from '../../engine/feature.ts';
import { looping } from '../../engine/loop.ts';
import { controlPlaneEvidence } from '../../topology/evidence.ts';
import { controlPlaneQueries } from '../../topology/queries.ts';
import { hasOwnHook } from '../../topology/roles.ts';
import { controlPlaneSettings } from '../../topology/settings.ts';
import { watchDivergence } from './divergence-watch.ts';
import { controlPlaneGatherer } from './gatherer.ts';
import { releaseHosts } from './release.ts';
import { tendHooks } from './retirement/hooks.ts';
import { apiserverRotation } from './rules/apiserver-rotation.ts';
import { controlPlaneBudget } from './rules/control-plane-budget.ts';
import { etcdDivergence } from './rules/etcd-divergence.ts';
import { etcdMembership } from './rules/etcd-membership.ts';
import { etcdQuorum } from './rules/etcd-quorum.ts';
import { rolloutPreflight } from './rules/rollout-preflight.ts';
import { Turns } from './turns.ts';

export const controlPlaneFeature: Feature = {
  name: 'control-plane',
  rules: [etcdQuorum, etcdMembership, etcdDivergence, apiserverRotation, controlPlaneBudget, rolloutPreflight],
  settings: controlPlaneSettings,
  evidence: { controlPlane: controlPlaneEvidence },
  watches: controlPlaneQueries,
  gatherer: controlPlaneGatherer,
  serve(runtime) {
    const turns = new Turns(runtime);
    return {
      handler: { enforce: async (enforcement) => turns.enforce(enforcement) },
      controllers: [looping('turns', (signal) => turns.run(signal))],
      leaderControllers: () => [
        looping('hooks', (signal) => tendHooks(runtime, signal)),
        looping('divergence', (signal) => watchDivergence(runtime, signal)),
      ],
    };
  },
  holds: (view) =>
    view
      .list('Machine')
      .filter(hasOwnHook)
      .map((object) => ({
        object,
        what: "its deletion waits for the guard's hook",
        routine: !object.metadata.deletionTimestamp,
      })),
  release: releaseHosts,
};
