import type { Feature } from '../../engine/feature.ts';
import { criticalObjectsGatherer } from './gatherer.ts';
import { criticalObjectQueries, workloadQueries } from './queries.ts';
import { apiserviceAvailability } from './rules/apiservice-availability.ts';
import { protectedObject } from './rules/protected-object.ts';
import { webhookAvailability } from './rules/webhook-availability.ts';
import { criticalObjectSettings } from './settings.ts';

export const criticalObjectsFeature: Feature = {
  name: 'critical-objects',
  rules: [protectedObject, apiserviceAvailability, webhookAvailability],
  settings: criticalObjectSettings,
  watches: criticalObjectQueries,
  workloadReads: workloadQueries,
  gatherer: criticalObjectsGatherer,
};
