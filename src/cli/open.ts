import type { OpenCluster, OpenFlags } from '../engine/cluster/cluster.ts';
import { openSaved } from '../engine/cluster/saved.ts';
import type { Features } from '../engine/features.ts';
import { note } from './output.ts';

/** A live cluster is judged by the installed guard's settings, unless --config is given. */
export async function openCluster(flags: OpenFlags, features: Features): Promise<OpenCluster> {
  // A saved cluster never loads the Kubernetes client.
  if (flags.from === undefined) return (await import('../engine/cluster/live.ts')).openLive(flags, features, note);
  return openSaved(flags.from, flags.config, features, note);
}
