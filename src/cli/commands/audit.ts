import type { Entry } from '../../audit/entry.ts';
import { follow } from '../../audit/follow.ts';
import { type Filter, mergeAcrossReplicas, type MergedEntry, select, skippedIn } from '../../audit/history.ts';
import { Ring } from '../../audit/ring.ts';
import type { Segment } from '../../audit/segment.ts';
import { summarize } from '../../audit/summary.ts';
import { InputError } from '../../base/errors.ts';
import { withClient } from '../../engine/cluster/live.ts';
import { type Features, ruleIdsOf } from '../../engine/features.ts';
import type { KubeClient } from '../../kube/api/client.ts';
import type { ClusterFlags } from '../../kube/api/kubeconfig.ts';
import { GUARD_NAME } from '../../kube/marks.ts';
import { withKindSpelledOut } from '../../kube/target.ts';
import { ruleNamed, timeFlag } from '../flags.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';
import { decisionText, summaryText, toSeconds } from '../text/audit.ts';
import { Screen } from '../text/screen.ts';

interface Flags extends ClusterFlags, OutputFlags {
  namespace?: string;
  since?: string;
  until?: string;
  rule?: string;
  verdict?: string;
  user?: string;
  object?: string;
  follow?: boolean;
  summary?: boolean;
}

export async function run(_args: string[], flags: Flags, features: Features): Promise<number> {
  // Bad usage is reported before any request is sent.
  filterOf(flags, Date.now());
  if (flags.rule !== undefined) ruleNamed(flags.rule, ruleIdsOf(features));
  const namespace = flags.namespace ?? GUARD_NAME;
  await withClient(flags, async (client) => {
    // Decisions are stamped by the API server's clock.
    const filter = filterOf(flags, client.now());
    if (flags.follow) await printAsTheyCome(client, namespace, filter, flags);
    else printHistory((await new Ring(client, namespace).read()).segments, namespace, filter, flags);
  });
  return 0;
}

function filterOf({ summary, since = summary ? '7d' : undefined, until, ...flags }: Flags, now: number): Filter {
  const filter = {
    since: since === undefined ? undefined : timeFlag('--since', since, now),
    until: until === undefined ? undefined : timeFlag('--until', until, now),
    rule: flags.rule,
    verdict: flags.verdict,
    user: flags.user,
    object: flags.object && withKindSpelledOut(flags.object.replace(/\/$/, '')),
  };
  if ((filter.since ?? -Infinity) > (filter.until ?? Infinity)) {
    throw new InputError(`--since ${since} is later than --until ${until}`);
  }
  return filter;
}

function printHistory(segments: Segment[], namespace: string, filter: Filter, flags: Flags): void {
  const skipped = skippedIn(segments);
  const all = mergeAcrossReplicas(segments.flatMap(({ entries }) => entries));
  if (all.length === 0 && skipped.length > 0) throw new InputError(`no decision can be read: ${skipped[0]}`);
  for (const line of skipped) note(line);
  const decisions = select(all, filter);
  const oldest = all[0]?.firstAt;
  const overwritten = segments.every(({ sequence }) => sequence !== 0);
  if (!oldest)
    note(`No decisions are recorded in namespace ${namespace}. If the guard runs in another, pass --namespace.`);
  else if (overwritten && Date.parse(oldest) > (filter.since ?? 0))
    note(`Decisions before ${toSeconds(oldest)} have been overwritten.`);
  else if (decisions.length === 0) note('No decisions match.');

  const screen = new Screen();
  if (flags.summary) {
    const since = new Date(filter.since ?? 0).toISOString();
    const summary = summarize(decisions, skipped);
    if (flags.output === 'json') printJson({ since, oldest, ...summary });
    else print(summaryText(screen, summary, since));
  } else if (flags.output === 'json') {
    printJson({ decisions });
  } else {
    print(decisions.flatMap((decision) => decisionText(screen, decision)));
  }
}

function printAsTheyCome(client: KubeClient, namespace: string, filter: Filter, { output }: Flags): Promise<void> {
  const screen = new Screen();
  const show = (decision: MergedEntry): void =>
    output === 'json' ? printJson(decision, 0) : print(decisionText(screen, decision));
  const readerGone = new AbortController();
  process.stdout.once('error', () => readerGone.abort());
  const known = new Set<string>();
  const onEntries = (entries: Entry[]): void => {
    for (const { object } of entries) known.add(object);
    for (const decision of select(mergeAcrossReplicas(entries), filter, known)) show(decision);
  };
  const onLoss = (cause: string): void => note(`${cause}; trying again`);
  return follow(client, namespace, { onEntries, onSkipped: note, onLoss }, readerGone.signal);
}
