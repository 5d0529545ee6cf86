import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import type { Features } from '../../engine/features.ts';
import type { Verdict } from '../../engine/rule.ts';
import { askRemoval, REMOVABLE, type RemovalAnswer } from '../../features/maintenance/index.ts';
import { parseTarget } from '../../kube/target.ts';
import { durationFlag } from '../flags.ts';
import { openCluster } from '../open.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';
import { answerText } from '../text/answer.ts';
import { Screen } from '../text/screen.ts';
import { waitUntilAllowed } from '../wait.ts';

interface Flags extends OpenFlags, OutputFlags {
  guardNamespace?: string;
  /** Empty for no limit. */
  wait?: string;
}

const EXIT_CODES: Record<Verdict, number> = { allow: 0, deny: 1, wait: 3, unknown: 4 };

export async function run(args: string[], flags: Flags, features: Features): Promise<number> {
  const named = parseTarget(args, REMOVABLE, flags.namespace);
  const limitMs = waitLimitOf(flags);
  const cluster = await openCluster({ ...flags, namespace: flags.guardNamespace }, features);
  try {
    const target = { ...named, namespace: named.namespace ?? cluster.defaultNamespace };
    const ask = (): Promise<RemovalAnswer> => askRemoval(cluster, target);
    const saved = flags.from !== undefined;
    const answer = await (saved ? ask() : waitUntilAllowed(ask, { limitMs, progress: process.stderr }));
    if (limitMs > 0 && answer.verdict !== 'allow') {
      note(saved ? 'not waiting: a saved cluster does not change' : `gave up after ${flags.wait}`);
    }
    if (flags.output === 'json') printJson(answer);
    else print(answerText(new Screen(), answer));
    return EXIT_CODES[answer.verdict];
  } finally {
    cluster.close();
  }
}

function waitLimitOf({ wait }: Flags): number {
  if (wait === undefined) return 0;
  return wait === '' ? Infinity : durationFlag('--wait', wait);
}
