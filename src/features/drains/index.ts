import type { Feature } from '../../engine/feature.ts';
import type { Handles } from './blockers.ts';
import { drainEvidence } from './evidence.ts';
import { drainGatherer } from './gatherer.ts';
import { drainBlocker } from './rules/drain-blocker.ts';

export { standingOf } from './budgets.ts';
export { BUDGETS, isEvicted, isFinished, isReady, PODS_BY_BUDGET, podsOn } from './pods.ts';

/** It watches nothing: a drain's pods are read when someone asks. */
export function drainsFeature(handles: Handles): Feature {
  return {
    name: 'drains',
    rules: [drainBlocker(handles)],
    evidence: { drains: drainEvidence },
    gatherer: drainGatherer,
  };
}
