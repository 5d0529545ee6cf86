import type { Feature } from '../../engine/feature.ts';
import { drainEvidence } from './drains/evidence.ts';
import { drainGatherer } from './drains/gatherer.ts';
import { checkTaints, taintController } from './node/taint.ts';
import { drainBlocker } from './rules/drain-blocker.ts';
import { manifestDrift } from './rules/manifest-drift.ts';

export { askRemoval, REMOVABLE, type RemovalAnswer } from './can-remove.ts';
export { type JobResult, NodeJob } from './node/job.ts';
export { restoreNode } from './node/restore.ts';
export { retireNode } from './node/retire.ts';
export { JobFailure } from './node/waiting.ts';
export { type Plan, planOf } from './plan/plan.ts';
export { applyPreparation, type Preparation, surveyPreparation } from './prepare/prepare.ts';
export { inPlaceProcedure } from './roll/in-place.ts';
export { abandonRoll, type RollOutcome } from './roll/outcome.ts';
export type { Command, Procedure } from './roll/procedure.ts';
export { rebootProcedure } from './roll/reboot.ts';
export { Roll, type RollOptions } from './roll/roll.ts';
export * from './watch/index.ts';

/** It watches nothing: a drain's pods are read when someone asks. */
export const maintenanceFeature: Feature = {
  name: 'maintenance',
  needs: ['pods', 'control-plane'],
  rules: [drainBlocker, manifestDrift],
  evidence: { drains: drainEvidence },
  gatherer: drainGatherer,
  serve: (runtime) => ({ leaderControllers: () => [taintController(runtime)] }),
  checkInstallation: checkTaints,
};
