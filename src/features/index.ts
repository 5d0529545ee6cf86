import type { Features } from '../engine/features.ts';
import { apiAddressFeature } from './api-address/index.ts';
import { controlPlaneFeature } from './control-plane/index.ts';
import { criticalObjectsFeature } from './critical-objects/index.ts';
import { maintenanceFeature } from './maintenance/index.ts';
import { podsFeature } from './pods/index.ts';

/** The only list. Evidence is gathered in this order: the control plane reads the workload clusters for those after it. */
export const FEATURES: Features = [
  podsFeature,
  controlPlaneFeature,
  apiAddressFeature,
  criticalObjectsFeature,
  maintenanceFeature,
];
