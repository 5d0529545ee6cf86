import { InputError } from '../../base/errors.ts';
import type { Features } from '../../engine/features.ts';
import { retireNode } from '../../features/maintenance/index.ts';
import { durationFlag } from '../flags.ts';
import { type JobFlags, runNodeJob } from '../node-job.ts';

interface Flags extends JobFlags {
  for: string;
  image?: string;
}

const LONGEST_MS = 24 * 3_600_000;

export function run(args: string[], flags: Flags, features: Features): Promise<number> {
  const forMs = durationFlag('--for', flags.for);
  if (forMs <= 0 || forMs > LONGEST_MS)
    throw new InputError(`--for must be more than 0 and at most 24h, not ${flags.for}`);
  return runNodeJob(args, flags, features, async (job) => {
    const { message, until, staying } = await retireNode(job, { forMs, image: flags.image });
    return { until, message: [message, ...staying].join('\n') };
  });
}
