import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import type { Features } from '../../engine/features.ts';
import { openCluster } from '../open.ts';
import { type OutputFlags, print, printJson } from '../output.ts';
import { reportOn } from '../report.ts';
import { reportText } from '../text/report.ts';
import { Screen } from '../text/screen.ts';

export async function run(_args: string[], flags: OpenFlags & OutputFlags, features: Features): Promise<number> {
  const cluster = await openCluster(flags, features);
  try {
    const view = await cluster.look({ type: 'survey' });
    const report = reportOn(features, cluster.name, view, { now: cluster.now(), settings: cluster.config });
    if (flags.output === 'json') printJson(report);
    else print(reportText(new Screen(), report));
    return report.findings.some(({ severity }) => severity === 'error') ? 1 : 0;
  } finally {
    cluster.close();
  }
}
