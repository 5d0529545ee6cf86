import type { Features } from '../engine/features.ts';
import { apiAddressFeature } from './api-address/index.ts';
import { controlPlaneFeature } from './control-plane/index.ts';
import { criticalObjectsFeature } from './critical-objects/index.ts';
import { drainsFeature } from './drains/index.ts';
import { isSeenThrough, podsFeature } from './pods/index.ts';

/** The only list. Evidence is gathered in this order: the control plane reads the workload clusters for those after it. */
export const FEATURES: Features = [
  podsFeature,
  controlPlaneFeature,
  apiAddressFeature,
  criticalObjectsFeature,
  drainsFeature(isSeenThrough),
];
