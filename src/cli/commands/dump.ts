import { count, printable } from '../../base/text.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { type Features, savedFormatOf } from '../../engine/features.ts';
import type { Gap } from '../../kube/view.ts';
import { requireEmpty, writeDump } from '../../saved/dump.ts';
import { DUMP_FORMAT } from '../../saved/manifest.ts';
import { openCluster } from '../open.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';

export interface DumpResult {
  directory: string;
  formatVersion: number;
  /** How many were saved. */
  objects: number;
  workloads: string[];
  /** What could not be read, and why. */
  gaps: Gap[];
}

export async function run([dir = '']: string[], flags: OpenFlags & OutputFlags, features: Features): Promise<number> {
  await requireEmpty(dir);
  const cluster = await openCluster(flags, features);
  try {
    const view = await cluster.look({ type: 'survey' });
    const objects = await writeDump(dir, view, cluster.now(), savedFormatOf(features).evidence);
    const workloads = [...view.workloads.keys()].sort();
    const gaps = [...view.gaps];
    for (const [name, workload] of view.workloads) {
      for (const gap of workload.gaps) gaps.push({ ...gap, what: `${gap.what} of ${name}` });
    }
    for (const { what, cause } of gaps) note(`not saved: ${what}: ${cause}`);
    const others = workloads.length > 0 ? ` and ${count(workloads.length, 'workload cluster')}` : '';
    const lacking = gaps.length > 0 ? `. It is incomplete: ${count(gaps.length, 'part')} could not be read.` : '';
    if (flags.output === 'json')
      printJson({ directory: dir, formatVersion: DUMP_FORMAT, objects, workloads, gaps } satisfies DumpResult);
    else print([printable(`Saved ${count(objects, 'object')} of ${cluster.name}${others} in ${dir}${lacking}`)]);
    return 0;
  } finally {
    cluster.close();
  }
}
