import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import type { Features } from '../../engine/features.ts';
import { openCluster } from '../open.ts';
import { type OutputFlags, print, printJson } from '../output.ts';
import { statusOf } from '../status.ts';
import { Screen } from '../text/screen.ts';
import { statusText } from '../text/status.ts';

export async function run(_args: string[], flags: OpenFlags & OutputFlags, features: Features): Promise<number> {
  const cluster = await openCluster(flags, features);
  try {
    const status = statusOf(features, cluster.name, await cluster.lookAtGuard(), cluster.config, cluster.now());
    if (flags.output === 'json') printJson(status);
    else print(statusText(new Screen(), status));
    return 0;
  } finally {
    cluster.close();
  }
}
