import type { Feature } from '../../engine/feature.ts';
import { drainEvidence } from './drains/evidence.ts';
import { drainGatherer } from './drains/gatherer.ts';
import { drainBlocker } from './rules/drain-blocker.ts';

export { askRemoval, REMOVABLE, type RemovalAnswer } from './can-remove.ts';
export { JobFailure, type JobResult, NodeJob } from './node-job.ts';
export { type Plan, planOf } from './plan/plan.ts';
export { restoreNode } from './restore.ts';
export { retireNode } from './retire.ts';
export * from './watch/index.ts';

/** It watches nothing: a drain's pods are read when someone asks. */
export const maintenanceFeature: Feature = {
  name: 'maintenance',
  needs: ['pods', 'control-plane'],
  rules: [drainBlocker],
  evidence: { drains: drainEvidence },
  gatherer: drainGatherer,
};
