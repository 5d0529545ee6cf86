import type { Enforcement, Feature } from '../../engine/feature.ts';
import type { Finding } from '../../engine/rule.ts';
import { controlPlaneEvidence } from '../../topology/evidence.ts';
import { controlPlaneQueries } from '../../topology/queries.ts';
import { controlPlaneGatherer } from './gatherer.ts';
import { budgetController } from './guard-pods/budget-controller.ts';
import { checkGuardPods } from './guard-pods/check.ts';
import { closerController } from './guard-pods/closer.ts';
import { guardPodController } from './guard-pods/controller.ts';
import { Cordoner } from './guard-pods/cordoner.ts';
import { releaseGuardPods } from './guard-pods/release.ts';
import { guardPodMatches, guardPodQueries } from './guard-pods/wanted.ts';
import { hookAtAdmission } from './hook/admission.ts';
import { hasOwnHook, RETIREMENT } from './hook/annotations.ts';
import { checkReach } from './hook/coverage.ts';
import { HookController } from './hook/hook-controller.ts';
import { retirementController } from './hook/retirement-controller.ts';
import { membersController } from './members/controller.ts';
import { certificateEvidence } from './probes/certificates.ts';
import { leaderlessEvidence } from './probes/leaders.ts';
import { releaseHosts } from './release.ts';
import { apiserverRotation } from './rules/apiserver-rotation.ts';
import { certificateExpiry } from './rules/certificate-expiry.ts';
import { controlPlaneBudget } from './rules/control-plane-budget.ts';
import { controllerAvailability } from './rules/controller-availability.ts';
import { etcdCapacity } from './rules/etcd-capacity.ts';
import { etcdDivergence } from './rules/etcd-divergence.ts';
import { etcdMembership } from './rules/etcd-membership.ts';
import { etcdQuorum } from './rules/etcd-quorum.ts';
import { etcdVersion } from './rules/etcd-version.ts';
import { rolloutPreflight } from './rules/rollout-preflight.ts';
import { rolloutProgress } from './rules/rollout-progress.ts';
import { versionSkew } from './rules/version-skew.ts';
import { controlPlaneSettings, settingsForCommands } from './settings.ts';
import { TurnHandler } from './turns.ts';

export { unread } from './gate.ts';
export { checkGuardPods } from './guard-pods/check.ts';
export { liftBudgetFor } from './guard-pods/override.ts';
export { budgetIn, replicasIn } from './guard-pods/wanted.ts';
export { isExpendable, isServing } from './health.ts';
export { type ClusterStatus, clusterStatuses } from './hook/coverage.ts';
export { imageForCommand, readGuardPod } from './image.ts';
export { controlPlaneMatches, hostRemovalMatches } from './matches.ts';
export { restoreCommand, restoreRemedy } from './messages.ts';
export { etcdctlsOf } from './probes/etcdctls.ts';
export { BORROWING, borrowingOf } from './retirement/borrowed.ts';
export { Borrowing, endBorrowing, extendBorrowing, isBorrowing } from './retirement/borrowing.ts';
export { UNSERVED_MS } from './retirement/helper-options.ts';
export { deleteInstaller, HELPER_POD, isHelperOn } from './retirement/helper-pod.ts';
export type { HelperSettings } from './retirement/installation.ts';
export { markRetired, RETIRED, retiredOf, unmarkRetired } from './retirement/retired.ts';
export { peersOf, Retirement } from './retirement/retirement.ts';
export { FLAG_TRIAL_MS } from './retirement/start-again.ts';
export { HelperTrial } from './retirement/trial.ts';
export { controlPlaneSettingsIn } from './settings.ts';
export { ADVISED_DELAY, flagsPatchCommand, isDelay, SHUTDOWN_DELAY } from './shutdown-delay.ts';
export { describeFailures, type Instance, instancesOf, judgeLastInstance, mayWork, soleOf } from './standby.ts';
export { TURN, TURN_SECONDS } from './turns.ts';

const rules = [
  etcdQuorum,
  etcdMembership,
  etcdDivergence,
  apiserverRotation,
  controlPlaneBudget,
  rolloutPreflight,
  etcdCapacity,
  certificateExpiry,
  versionSkew,
  rolloutProgress,
  controllerAvailability,
  etcdVersion,
];

export const controlPlaneFeature: Feature = {
  name: 'control-plane',
  rules,
  settings: controlPlaneSettings,
  settingsForCommands,
  evidence: { controlPlane: controlPlaneEvidence, certificates: certificateEvidence, leaderless: leaderlessEvidence },
  watches: (view) => [...controlPlaneQueries(view), ...guardPodQueries(view)],
  workloadReads: (_, { type }) => (type === 'machine-drain' ? [{ kind: 'Node' }] : []),
  matches: guardPodMatches,
  gatherer: controlPlaneGatherer,
  serve(runtime) {
    const turns = new TurnHandler(runtime);
    const cordoner = new Cordoner(runtime);
    const enforce = async (enforcement: Enforcement): Promise<Finding[] | undefined> => {
      const [afterTurn, warnings] = await Promise.all([
        turns.enforce(enforcement),
        hookAtAdmission(runtime, enforcement),
      ]);
      const findings = afterTurn ?? enforcement.findings;
      await cordoner.note(enforcement, findings);
      return warnings.length > 0 ? [...findings, ...warnings] : afterTurn;
    };
    return {
      handler: { enforce },
      controllers: [turns.controller, cordoner.controller, closerController(runtime)],
      leaderControllers() {
        const hooks = new HookController(runtime);
        return [
          hooks.controller,
          retirementController(runtime),
          membersController(runtime, hooks.suspect),
          guardPodController(runtime),
          budgetController(runtime, rules),
        ];
      },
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
  checkInstallation: (view, context) => [...checkGuardPods(view, context), ...checkReach(view)],
  release: async (sources) => [...(await releaseHosts(sources)), ...(await releaseGuardPods(sources))],
};
