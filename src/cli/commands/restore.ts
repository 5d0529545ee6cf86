import type { Features } from '../../engine/features.ts';
import { restoreNode } from '../../features/maintenance/index.ts';
import { type JobFlags, runNodeJob } from '../node-job.ts';

export function run(args: string[], flags: JobFlags, features: Features): Promise<number> {
  return runNodeJob(args, flags, features, restoreNode);
}
