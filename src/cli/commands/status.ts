import type { Features } from '../../engine/features.ts';
import { openCluster, type OpenFlags } from '../open.ts';
import { type OutputFlags, print, printJson } from '../output.ts';
import { type Status, statusOf } from '../status.ts';
import { Screen } from '../text/screen.ts';
import { statusText } from '../text/status.ts';

export async function run(_args: string[], flags: OpenFlags & OutputFlags, features: Features): Promise<number> {
  const status = await (flags.from === undefined ? ofLive : ofSaved)(flags, features);
  if (flags.output === 'json') printJson(status);
  else print(statusText(new Screen(), status));
  return 0;
}

async function ofSaved(flags: OpenFlags, features: Features): Promise<Status> {
  const cluster = await openCluster(flags, features);
  return statusOf(features, cluster.name, await cluster.read(), cluster.config, cluster.now());
}

/** It probes nothing. A saved cluster never loads the Kubernetes client. */
async function ofLive(flags: OpenFlags, features: Features): Promise<Status> {
  const { openLive } = await import('../open-live.ts');
  const cluster = await openLive(flags, features);
  try {
    const view = await cluster.lookAtGuard();
    return statusOf(features, cluster.name, view, cluster.config, cluster.now());
  } finally {
    cluster.close();
  }
}
