import { causeOf, InputError } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import { defaultNamespaceOf, withClient } from '../../engine/cluster/live.ts';
import { LONGEST_OVERRIDE_MS } from '../../engine/override.ts';
import { liftBudgetFor } from '../../features/control-plane/index.ts';
import { annotateNamed } from '../../kube/api/annotate.ts';
import type { KubeClient } from '../../kube/api/client.ts';
import { getUsername } from '../../kube/api/get.ts';
import type { ClusterFlags } from '../../kube/api/kubeconfig.ts';
import { OVERRIDE_BY, OVERRIDE_REASON, OVERRIDE_UNTIL } from '../../kube/marks.ts';
import { splitTarget } from '../../kube/target.ts';
import { durationFlag } from '../flags.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';
import { toSeconds } from '../text/audit.ts';

interface Flags extends ClusterFlags, OutputFlags {
  namespace?: string;
  reason?: string;
  for: string;
  remove?: boolean;
}

export type OverrideResult =
  | { object: string; reason: string; until?: string; by?: string; lifted?: string; warning?: string }
  | { object: string; removed: true };

type Terms = { reason: string; ms: number };
/** Annotates the target, and resolves with its name. */
type Annotate = (annotations: Record<string, string | null>) => Promise<string>;

const LONGEST_REASON = 1000;

export async function run(args: string[], flags: Flags): Promise<number> {
  const { word, name, namespace = flags.namespace } = splitTarget(args, flags.namespace);
  const terms = flags.remove ? undefined : termsOf(flags);
  const result = await withClient(flags, (client) => {
    const annotate: Annotate = (annotations) =>
      annotateNamed(client, word, namespace ?? defaultNamespaceOf(client), name, annotations);
    return terms ? setOverride(client, annotate, name, terms) : removeOverride(annotate);
  });
  if (flags.output === 'json') printJson(result);
  else print(linesOf(result).map(printable));
  return 0;
}

async function setOverride(
  client: KubeClient,
  annotate: Annotate,
  name: string,
  terms: Terms,
): Promise<OverrideResult> {
  const { reason } = terms;
  const by = (await getUsername(client)) ?? client.kubeConfig.getCurrentUser()?.name ?? 'unknown';
  // The guard judges it by the API server's clock, which each of them knows only to the second.
  const lastsMs = Math.min(terms.ms, LONGEST_OVERRIDE_MS - 2000);
  const until = toSeconds(new Date(client.now() + lastsMs).toISOString());
  const object = await annotate({ [OVERRIDE_REASON]: reason, [OVERRIDE_UNTIL]: until, [OVERRIDE_BY]: by });
  const result = { object, reason, until, by };
  if (object !== `node/${name}`) return result;
  try {
    return { ...result, lifted: await liftBudgetFor(client, name) };
  } catch (error) {
    const warning = `the guard's budget may refuse its drain until a running guard lifts it: ${causeOf(error)}`;
    note(warning);
    return { ...result, warning };
  }
}

async function removeOverride(annotate: Annotate): Promise<OverrideResult> {
  const object = await annotate({ [OVERRIDE_REASON]: null, [OVERRIDE_UNTIL]: null, [OVERRIDE_BY]: null });
  return { object, removed: true };
}

function linesOf(result: OverrideResult): string[] {
  if ('removed' in result) return [`${result.object} has no override now`];
  const { object, until, by, lifted } = result;
  return [
    `${object} is overridden until ${until}, by ${by}`,
    ...(lifted ? [`deleted ${lifted}, which would refuse its drain`] : []),
  ];
}

function termsOf(flags: Flags): Terms {
  const reason = flags.reason?.trim();
  if (!reason) throw new InputError('an override needs --reason TEXT, which goes into the audit trail');
  if (reason.length > LONGEST_REASON) throw new InputError(`--reason is over ${LONGEST_REASON} characters`);
  const ms = durationFlag('--for', flags.for);
  if (ms < 1000 || ms > LONGEST_OVERRIDE_MS) throw new InputError(`--for must be from 1s to 24h, not ${flags.for}`);
  return { reason, ms };
}
