// A repair that a person asks for, which waits for nothing.
import { setMaxListeners } from 'node:events';
import { causeOf, InputError } from '../../../base/errors.ts';
import { listOf } from '../../../base/text.ts';
import { resourceOf } from '../../../kube/kinds.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Query } from '../../../kube/query.ts';
import { snapshot } from '../../../kube/read.ts';
import type { ClusterView, Gap } from '../../../kube/view.ts';
import { type ClusterRef, isSelfHosted, workloadKey } from '../../../topology/locate.ts';
import { CONTROL_PLANE_MACHINE } from '../../../topology/roles.ts';
import type { Sources } from '../../../topology/sources.ts';
import { CONSUMERS, daemonSetOf } from '../consumers.ts';
import { Prober } from '../prober.ts';
import { addressQueries } from '../queries.ts';
import { addressSettingsIn } from '../settings.ts';
import { failureOf, isGood, type Site, type Wanted, wantedAt } from '../site.ts';
import { type Difference, editOf } from './edit.ts';
import { AddressObserver, type Observation } from './observer.ts';
import { planRepairs, type Refusal, type Repair } from './plan.ts';
import { carryOut, type RepairOutcome } from './repair.ts';
import { StoredCopy } from './stored-copy.ts';

/** One repair, as a person is shown it. */
export interface RepairEntry {
  object: string;
  action: Repair['action'];
  from: string;
  to: string;
  cause: string;
  changes: Difference[];
  /** The DaemonSet whose pods are restarted. */
  restarts?: string;
  outcome?: RepairOutcome | 'failed' | 'not-tried';
  error?: string;
}

export interface RepairResult {
  wanted?: Wanted;
  applied: boolean;
  repairs: RepairEntry[];
  refused: { object: string; reason: string }[];
  /** What could not be read or probed, and so may need a repair too. */
  gaps: Gap[];
}

const QUERIES: Query[] = [
  ...addressQueries(),
  { kind: 'Node' },
  { kind: 'Cluster' },
  { kind: 'KubeadmControlPlane' },
  { kind: 'Machine', labelSelector: CONTROL_PLANE_MACHINE },
];

export interface RepairRequest {
  /** A workload cluster, as NAMESPACE/NAME. */
  cluster?: string;
  /** The address to move every copy to. */
  to?: string;
}

export interface RepairProposal extends Omit<RepairResult, 'applied'> {
  /** Carries the repairs out, and fills in each one's outcome. */
  apply(say: (lines: string[]) => void): Promise<void>;
}

/** Changes nothing. */
export async function proposeRepairs(sources: Sources, request: RepairRequest): Promise<RepairProposal> {
  const { signal } = new AbortController();
  // Every pod of a batch waits on it.
  setMaxListeners(0, signal);
  const home = await snapshot(sources, () => QUERIES);
  const workload = workloadNamed(home, request.cluster);
  const observer = new AddressObserver(sources, new Prober(sources.now, 0), workload, request.to);
  const observed = await observer.look(home, signal).catch((error: unknown) => {
    throw new InputError(causeOf(error));
  });
  const { view, copies } = observed.site;
  // The guard's own cluster is read into a fork of `home`, which has its gaps already.
  const unread = workload ? [...home.gaps.filter(isAboutClusterApi), ...view.gaps] : view.gaps;
  const [first] = unread;
  if (first && copies.length === 0) {
    throw new InputError(
      `cannot tell what needs a repair: could not read ${first.what}: ${first.cause}. ${first.remedy}`,
    );
  }

  const terms = { now: sources.now(), asked: true, hasFailedLong: () => true, remembered: () => undefined };
  const { repairs, refusals } = planRepairs(observed.site, terms);
  const planned = await describeAll(observed, repairs, refusals, signal);
  return {
    wanted: wantedAt(observed.site),
    repairs: planned.map(({ entry }) => entry),
    refused: [
      ...refuseDeclared(observed.site),
      ...refusals.map(({ copy, reason }) => ({ object: nameOf(copy.object), reason })),
    ],
    gaps: [...unread, ...unreadSecretOf(observed.site), ...unprobedIn(observed.site)],
    apply: (say) => applyAll(sources, observed, planned, say, signal),
  };
}

function isAboutClusterApi({ what }: Gap): boolean {
  return what.includes('cluster.x-k8s.io');
}

/** The guard does without this copy where it has no right to it. Someone who asks for a repair is told. */
function unreadSecretOf({ cluster, copies }: Site): Gap[] {
  if (!cluster || copies.some(({ role }) => role === 'secret')) return [];
  return [
    {
      what: `the kubeconfig Secret of ${nameOf(cluster)}`,
      cause: 'it is missing, or this user may not read it',
      remedy: `Use a kubeconfig that may get Secrets in ${cluster.metadata.namespace}.`,
    },
  ];
}

function unprobedIn({ view, copies }: Site): Gap[] {
  const gaps: Gap[] = [];
  for (const { object, address, indirect } of copies) {
    if (!address || indirect || isGood(view, address) || failureOf(view, address)) continue;
    gaps.push({
      what: `the address in ${nameOf(object)}`,
      cause: `${address.url} could not be probed`,
      remedy: "Use a kubeconfig that has the cluster's CA.",
    });
  }
  return gaps;
}

function refuseDeclared({ view, declared, cluster }: Site): { object: string; reason: string }[] {
  if (!declared) return [];
  const { url, source } = declared;
  if (url && isGood(view, { url })) return [];
  const failure = url ? (failureOf(view, { url }) ?? 'it could not be probed') : 'it is not a URL';
  const reason = `${source} declares ${url ?? 'an address'}, which is not known to work: ${failure}`;
  return [{ object: cluster ? nameOf(cluster) : 'service/default/kubernetes', reason }];
}

function workloadNamed(home: ClusterView, key: string | undefined): ClusterRef | undefined {
  if (key === undefined) return undefined;
  if (!home.covers('Cluster'))
    throw new InputError(`--cluster: could not read ${resourceOf('Cluster')} to find ${key}`);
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
): Promise<{ repair: Repair; entry: RepairEntry }[]> {
  const planned = [];
  for (const repair of repairs) {
    const { copy, action, from, to, cause } = repair;
    const daemonSet = daemonSetOf(observed.site.view, copy);
    const entry: RepairEntry = {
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

/** After a canary has failed, its address is written nowhere else. */
async function applyAll(
  { config, now }: Sources,
  observed: Observation,
  planned: { repair: Repair; entry: RepairEntry }[],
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
