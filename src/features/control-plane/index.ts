import type { Enforcement, Feature } from '../../engine/feature.ts';
import type { Finding } from '../../engine/rule.ts';
import { certificateEvidence } from '../../topology/certificates.ts';
import { controlPlaneEvidence } from '../../topology/evidence.ts';
import { controlPlaneQueries } from '../../topology/queries.ts';
import { controlPlaneSettings } from '../../topology/settings.ts';
import { controlPlaneGatherer } from './gatherer.ts';
import { budgetController } from './guard-pods/budget-controller.ts';
import { checkGuardPods } from './guard-pods/check.ts';
import { closerController } from './guard-pods/closer.ts';
import { guardPodController } from './guard-pods/controller.ts';
import { Cordoner } from './guard-pods/cordoner.ts';
import { releaseGuardPods } from './guard-pods/release.ts';
import { guardPodMatches, guardPodQueries } from './guard-pods/wanted.ts';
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

const rules = [
  etcdQuorum,
  etcdMembership,
  etcdDivergence,
  apiserverRotation,
  controlPlaneBudget,
  rolloutPreflight,
  etcdCapacity,
  certificateExpiry,
];

export const controlPlaneFeature: Feature = {
  name: 'control-plane',
  rules,
  settings: controlPlaneSettings,
  evidence: { controlPlane: controlPlaneEvidence, certificates: certificateEvidence },
  watches: (view) => [...controlPlaneQueries(view), ...guardPodQueries(view)],
  matches: guardPodMatches,
  gatherer: controlPlaneGatherer,
  serve(runtime) {
    const turns = new TurnHandler(runtime);
    const cordoner = new Cordoner(runtime);
    const enforce = async (enforcement: Enforcement): Promise<Finding[] | undefined> => {
      const findings = await turns.enforce(enforcement);
      await cordoner.note(enforcement, findings ?? enforcement.findings);
      return findings;
    };
    return {
      handler: { enforce },
      controllers: [turns.controller, cordoner.controller, closerController(runtime)],
      leaderControllers: () => [
        hookController(runtime),
        retirementController(runtime),
        membersController(runtime),
        guardPodController(runtime),
        budgetController(runtime, rules),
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
  checkInstallation: checkGuardPods,
  release: async (sources) => [...(await releaseHosts(sources)), ...(await releaseGuardPods(sources))],
};
