import { setMaxListeners } from 'node:events';
import { isNodeLocal, normalUrl, unusable } from '../../base/address.ts';
import { causeOf, InputError } from '../../base/errors.ts';
import { count, listOf, printable } from '../../base/text.ts';
import type { Features } from '../../engine/features.ts';
import {
  AddressObserver,
  addressQueries,
  addressSettingsIn,
  carryOut,
  CONSUMERS,
  daemonSetOf,
  type Difference,
  editOf,
  failureOf,
  isGood,
  type Observation,
  type Outcome,
  planRepairs,
  Prober,
  type Refusal,
  type Repair,
  type Site,
  StoredCopy,
  type Wanted,
  wantedAt,
} from '../../features/api-address/index.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import type { Query } from '../../kube/query.ts';
import { snapshot } from '../../kube/read.ts';
import type { ClusterView } from '../../kube/view.ts';
import { type ClusterRef, isSelfHosted, workloadKey } from '../../topology/locate.ts';
import { CONTROL_PLANE_MACHINE } from '../../topology/roles.ts';
import type { Sources } from '../../topology/sources.ts';
import { connectAsInstalled } from '../open-live.ts';
import type { OpenFlags } from '../open.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';

interface Flags extends OpenFlags, OutputFlags {
  yes?: boolean;
  cluster?: string;
  to?: string;
}

/** One repair, as it is printed. */
interface Entry {
  object: string;
  action: Repair['action'];
  from: string;
  to: string;
  cause: string;
  changes: Difference[];
  /** The DaemonSet whose pods are restarted. */
  restarts?: string;
  outcome?: Outcome | 'failed' | 'not-tried';
  error?: string;
}

export interface RepairResult {
  wanted?: Wanted;
  applied: boolean;
  repairs: Entry[];
  refused: { object: string; reason: string }[];
}

const QUERIES: Query[] = [
  ...addressQueries(),
  { kind: 'Node' },
  { kind: 'Cluster' },
  { kind: 'KubeadmControlPlane' },
  { kind: 'Machine', labelSelector: CONTROL_PLANE_MACHINE },
];

/** Exits 1 if something that needs a repair cannot get one, or a repair fails. */
export async function run(_: string[], flags: Flags, features: Features): Promise<number> {
  const to = flags.to === undefined ? undefined : normalUrl(flags.to, 6443);
  if (flags.to !== undefined && (to === undefined || unusable(to) || isNodeLocal(to))) {
    throw new InputError(
      '--to: expected an https URL that every node can reach, such as https://api.example.test:6443',
    );
  }
  const connection = await connectAsInstalled(flags, features);
  const { signal } = new AbortController();
  // Every pod of a batch waits on it.
  setMaxListeners(0, signal);
  const say = (lines: string[]): void => print(flags.output === 'json' ? [] : lines.map(printable));
  try {
    const home = await snapshot(connection, () => QUERIES);
    const observer = new AddressObserver(
      connection,
      new Prober(connection.now, 0),
      workloadNamed(home, flags.cluster),
      to,
    );
    const observed = await observer.look(home, signal).catch((error) => Promise.reject(new InputError(causeOf(error))));
    for (const { what, cause } of observed.site.view.gaps) note(`could not read ${what}: ${cause}`);

    const terms = { now: connection.now(), asked: true, hasFailedLong: () => true, remembered: () => undefined };
    const { repairs, refusals } = planRepairs(observed.site, terms);
    const planned = await describeAll(observed, repairs, refusals, signal);
    say(planned.flatMap(({ entry }) => diffOf(entry)));
    const refused = [
      ...refuseDeclared(observed.site),
      ...refusals.map(({ copy, reason }) => ({ object: nameOf(copy.object), reason })),
    ];
    say(refused.map(({ object, reason }) => `${object} is left alone: ${reason}.`));

    if (flags.yes) await applyAll(connection, observed, planned, say, signal);
    else if (planned.length > 0) say([`Nothing was changed. To make ${count(planned.length, 'repair')}, add --yes.`]);
    if (planned.length + refused.length === 0) say(['Nothing to repair.']);
    if (flags.output === 'json') {
      printJson({
        wanted: wantedAt(observed.site),
        applied: flags.yes === true,
        repairs: planned.map(({ entry }) => entry),
        refused,
      } satisfies RepairResult);
    }
    return refused.length > 0 || planned.some(({ entry }) => (entry.outcome ?? 'done') !== 'done') ? 1 : 0;
  } finally {
    connection.close();
  }
}

function refuseDeclared({ view, declared, cluster }: Site): { object: string; reason: string }[] {
  const { url, source } = declared ?? {};
  if (!source || (url && isGood(view, { url }))) return [];
  const failure = url ? (failureOf(view, { url }) ?? 'it could not be probed') : 'it is not a URL';
  const reason = `${source} declares ${url ?? 'an address'}, which is not known to work: ${failure}`;
  return [{ object: cluster ? nameOf(cluster) : 'service/default/kubernetes', reason }];
}

function workloadNamed(home: ClusterView, key: string | undefined): ClusterRef | undefined {
  if (key === undefined) return undefined;
  const clusters = home.list('Cluster').map(({ metadata: { namespace, name } }) => ({ namespace, name }));
  const cluster = clusters.find((one) => workloadKey(one) === key);
  if (!cluster)
    throw new InputError(
      `--cluster: there is no Cluster ${key} (there are: ${listOf(clusters.map(workloadKey)) || 'none'})`,
    );
  return isSelfHosted(home, cluster) ? undefined : cluster;
}

/** A repair whose edit cannot be made joins `refusals`. */
async function describeAll(
  observed: Observation,
  repairs: Repair[],
  refusals: Refusal[],
  signal: AbortSignal,
): Promise<{ repair: Repair; entry: Entry }[]> {
  const planned = [];
  for (const repair of repairs) {
    const { copy, action, from, to, cause } = repair;
    const daemonSet = daemonSetOf(observed.site.view, copy);
    const entry: Entry = {
      object: nameOf(copy.object),
      action,
      from,
      to,
      cause,
      changes: [],
      restarts: daemonSet && nameOf(daemonSet),
    };
    try {
      if (action === 'rewrite') {
        const current = await new StoredCopy(observed.clientFor(copy), copy, signal).read(from);
        entry.changes = editOf(current.whole, current.copy, to).differences;
      }
      planned.push({ repair, entry });
    } catch (error) {
      refusals.push({ copy, reason: causeOf(error) });
    }
  }
  return planned;
}

function diffOf({ object, cause, changes, restarts }: Entry): string[] {
  return [
    `# ${object}: ${cause}.`,
    ...(changes.length > 0 ? [`--- ${object}`, `+++ ${object}`] : []),
    ...changes.flatMap(({ where, key, before, after }) => [
      `@@ ${where} @@`,
      ...(before === undefined ? [] : [`-${key}: ${before}`]),
      `+${key}: ${after}`,
    ]),
    ...(restarts ? [`# The pods of ${restarts} are restarted, one first as a canary.`] : []),
    '',
  ];
}

/** After a canary has failed, its address is written nowhere else. */
async function applyAll(
  { config, now }: Sources,
  observed: Observation,
  planned: { repair: Repair; entry: Entry }[],
  say: (lines: string[]) => void,
  signal: AbortSignal,
): Promise<void> {
  let stopped = false;
  for (const { repair, entry } of planned) {
    entry.outcome = 'not-tried';
    if (stopped) continue;
    try {
      entry.outcome = await carryOut(repair, {
        client: observed.clientFor(repair.copy),
        view: observed.site.view,
        now,
        restartTimeout: addressSettingsIn(config()).restartTimeout,
        signal,
        mayAct: () => true,
        onStep: ({ message }) => say([`${entry.object}: ${message}`]),
      });
      if (entry.outcome === 'interrupted') say([`${entry.object}: someone else changed it meanwhile. Run this again.`]);
    } catch (error) {
      entry.outcome = 'failed';
      entry.error = causeOf(error);
      say([`${entry.object}: the repair failed: ${entry.error}. Running this again resumes it.`]);
    }
    stopped = entry.outcome !== 'done' && repair.copy.role in CONSUMERS;
  }
}
