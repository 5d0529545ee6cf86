import { listOf } from '../../base/text.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { openLive } from '../../engine/cluster/live.ts';
import type { Features } from '../../engine/features.ts';
import {
  applyPreparation,
  type Preparation,
  type RollOutcome,
  surveyPreparation,
} from '../../features/maintenance/index.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';
import { printOutcome, refused, rollOptions } from '../roll/report.ts';
import { Screen } from '../text/screen.ts';

interface Flags extends OpenFlags, OutputFlags {
  yes?: boolean;
  timeout: string;
  image?: string;
}

export interface PrepareResult extends Preparation {
  /** With `--yes`. */
  outcome?: RollOutcome;
}

export async function run(_: string[], flags: Flags, features: Features): Promise<number> {
  const options = { ...rollOptions(flags), image: flags.image };
  const cluster = await openLive(flags, features, note);
  try {
    const preparation = await surveyPreparation(cluster);
    const { lacks, clusterApi } = preparation;
    const isJson = flags.output === 'json';
    if (!isJson) print(preparationText(new Screen(), preparation, flags));
    const outcome =
      flags.yes && !clusterApi ? await applyPreparation(cluster, lacks, options).catch(refused) : undefined;
    if (isJson) printJson({ ...preparation, outcome } satisfies PrepareResult);
    else if (outcome) printOutcome(outcome);
    return Number(outcome?.done === false);
  } finally {
    cluster.close();
  }
}

function preparationText(screen: Screen, { lacks, leftOut, clusterApi }: Preparation, { yes }: Flags): string[] {
  const lines = leftOut.flatMap(({ flag, why }) => screen.wrap(`--${flag} is left out: ${why}.`, ''));
  if (lacks.length === 0) return [...lines, `The control plane lacks nothing${leftOut.length > 0 ? ' else' : ''}.`];
  for (const { flag, value, why, hosts, inKubeadmConfig } of lacks) {
    const places = inKubeadmConfig ? hosts : [...hosts, 'kubeadm-config'];
    lines.push(
      screen.paint('bold', `--${flag}=${value}`),
      ...screen.wrap(`Missing in ${listOf(places)}: ${why}.`, '  '),
    );
  }
  if (clusterApi) return [...lines, '', ...screen.remedy(`Nothing was changed. ${clusterApi}`, '')];
  return yes
    ? lines
    : [...lines, '', 'Nothing was changed. To restart the API servers with these, one at a time, add --yes.'];
}
