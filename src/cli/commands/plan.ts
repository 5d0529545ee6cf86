import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import type { Features } from '../../engine/features.ts';
import { planOf } from '../../features/maintenance/index.ts';
import { countFlag, selectorFlag } from '../flags.ts';
import { openCluster } from '../open.ts';
import { type OutputFlags, print, printJson } from '../output.ts';
import { planText } from '../text/plan.ts';
import { Screen } from '../text/screen.ts';

interface Flags extends OpenFlags, OutputFlags {
  maxParallel: string;
  selector?: string;
}

export async function run(_args: string[], flags: Flags, features: Features): Promise<number> {
  const options = {
    maxParallel: countFlag('--max-parallel', flags.maxParallel),
    isWanted: selectorFlag(flags.selector ?? ''),
  };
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
