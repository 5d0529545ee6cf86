import type { Feature } from '../../engine/feature.ts';
import { certificateEvidence } from '../../topology/certificates.ts';
import { controlPlaneEvidence } from '../../topology/evidence.ts';
import { controlPlaneQueries } from '../../topology/queries.ts';
import { controlPlaneSettings } from '../../topology/settings.ts';
import { controlPlaneGatherer } from './gatherer.ts';
import { guardPodController, releaseGuardPods } from './guard-pods/controller.ts';
import { guardPodMatches, guardPodQueries, missingGuardPods } from './guard-pods/wanted.ts';
import { membersController } from './members/controller.ts';
import { releaseHosts } from './release.ts';
import { hookController, retirementController } from './retirement/controllers.ts';
import { hasOwnHook, RETIREMENT } from './retirement/progress.ts';
import { apiserverRotation } from './rules/apiserver-rotation.ts';
import { certificateExpiry } from './rules/certificate-expiry.ts';
import { controlPlaneBudget } from './rules/control-plane-budget.ts';
import { etcdCapacity } from './rules/etcd-capacity.ts';
import { etcdDivergence } from './rules/etcd-divergence.ts';
import { etcdMembership } from './rules/etcd-membership.ts';
import { etcdQuorum } from './rules/etcd-quorum.ts';
import { rolloutPreflight } from './rules/rollout-preflight.ts';
import { TurnHandler } from './turns.ts';

export const controlPlaneFeature: Feature = {
  name: 'control-plane',
  rules: [
    etcdQuorum,
    etcdMembership,
    etcdDivergence,
    apiserverRotation,
    controlPlaneBudget,
    rolloutPreflight,
    etcdCapacity,
    certificateExpiry,
  ],
  settings: controlPlaneSettings,
  evidence: { controlPlane: controlPlaneEvidence, certificates: certificateEvidence },
  watches: (view) => [...controlPlaneQueries(view), ...guardPodQueries(view)],
  matches: guardPodMatches,
  gatherer: controlPlaneGatherer,
  serve(runtime) {
    const handler = new TurnHandler(runtime);
    return {
      handler,
      controllers: [handler.controller],
      leaderControllers: () => [
        hookController(runtime),
        retirementController(runtime),
        membersController(runtime),
        guardPodController(runtime),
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
        ...(object.metadata.deletionTimestamp && {
          since: Date.parse(object.metadata.deletionTimestamp),
          waitingFor: `its retirement. ${object.metadata.annotations[RETIREMENT] ?? ''}`.trim(),
        }),
      })),
  checkInstallation: missingGuardPods,
  release: async (sources) => [...(await releaseHosts(sources)), ...(await releaseGuardPods(sources))],
};
