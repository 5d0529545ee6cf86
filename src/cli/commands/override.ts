import { InputError } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import { defaultNamespaceOf, reach } from '../../engine/cluster/live.ts';
import { LONGEST_OVERRIDE_MS } from '../../engine/override.ts';
import { liftBudgetFor } from '../../features/control-plane/index.ts';
import { annotateNamed } from '../../kube/api/annotate.ts';
import { KubeClient } from '../../kube/api/client.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { getUsername } from '../../kube/api/get.ts';
import { type ClusterFlags, findCluster } from '../../kube/api/kubeconfig.ts';
import { OVERRIDE_BY, OVERRIDE_REASON, OVERRIDE_UNTIL } from '../../kube/marks.ts';
import { splitTarget } from '../../kube/target.ts';
import { durationFlag } from '../flags.ts';
import { type OutputFlags, print, printJson } from '../output.ts';

interface Flags extends ClusterFlags, OutputFlags {
  namespace?: string;
  reason?: string;
  for: string;
  remove?: boolean;
}

export type OverrideResult =
  { object: string; reason: string; until?: string; by?: string; lifted?: string } | { object: string; removed: true };

const LONGEST_REASON = 1000;

export async function run(args: string[], flags: Flags): Promise<number> {
  const { word, name, namespace = flags.namespace } = splitTarget(args, flags.namespace);
  const terms = flags.remove ? undefined : termsOf(flags);
  const client = new KubeClient(findCluster(flags, process.env).kubeConfig);
  try {
    await reach(client);
    const by = terms && ((await getUsername(client)) ?? client.kubeConfig.getCurrentUser()?.name ?? 'unknown');
    // The guard judges it by the API server's clock, which each of them knows only to the second.
    const until =
      terms &&
      new Date(client.now() + Math.min(terms.ms, LONGEST_OVERRIDE_MS - 2000)).toISOString().replace(/\.\d+Z$/, 'Z');
    const object = await annotateNamed(client, word, namespace ?? defaultNamespaceOf(client), name, {
      [OVERRIDE_REASON]: terms?.reason ?? null,
      [OVERRIDE_UNTIL]: until ?? null,
      [OVERRIDE_BY]: by ?? null,
    });
    const lifted =
      terms && object === `node/${name}` ? await liftBudgetFor(client, name).catch(ignoring(403)) : undefined;
    const result: OverrideResult = terms
      ? { object, reason: terms.reason, until, by, lifted }
      : { object, removed: true };
    if (flags.output === 'json') printJson(result);
    else print(linesOf(result).map(printable));
    return 0;
  } finally {
    client.close();
  }
}

function linesOf(result: OverrideResult): string[] {
  if ('removed' in result) return [`${result.object} has no override now`];
  const { object, until, by, lifted } = result;
  return [
    `${object} is overridden until ${until}, by ${by}`,
    ...(lifted ? [`deleted ${lifted}, which would refuse its drain`] : []),
  ];
}

function termsOf(flags: Flags): { reason: string; ms: number } {
  const reason = flags.reason?.trim();
  if (!reason) throw new InputError('an override needs --reason TEXT, which goes into the audit trail');
  if (reason.length > LONGEST_REASON) throw new InputError(`--reason is over ${LONGEST_REASON} characters`);
  const ms = durationFlag('--for', flags.for);
  if (ms < 1000 || ms > LONGEST_OVERRIDE_MS) throw new InputError(`--for must be from 1s to 24h, not ${flags.for}`);
  return { reason, ms };
}
