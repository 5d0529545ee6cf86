import { InputError } from '../../base/errors.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import type { Features } from '../../engine/features.ts';
import { planOf } from '../../features/maintenance/index.ts';
import { selectorFlag } from '../flags.ts';
import { openCluster } from '../open.ts';
import { type OutputFlags, print, printJson } from '../output.ts';
import { planText } from '../text/plan.ts';
import { Screen } from '../text/screen.ts';

interface Flags extends OpenFlags, OutputFlags {
  maxParallel: string;
  selector?: string;
}

export async function run(_args: string[], flags: Flags, features: Features): Promise<number> {
  if (!/^[1-9]\d*$/.test(flags.maxParallel)) {
    throw new InputError(`--max-parallel takes a whole number from 1 up, not "${flags.maxParallel}"`);
  }
  const options = { maxParallel: Number(flags.maxParallel), selector: selectorFlag(flags.selector ?? '') };
  const cluster = await openCluster(flags, features);
  try {
    const plan = await planOf(cluster, options);
    if (flags.output === 'json') printJson(plan);
    else print(planText(new Screen(), plan));
    return plan.blocked.length > 0 ? 1 : 0;
  } finally {
    cluster.close();
  }
}
