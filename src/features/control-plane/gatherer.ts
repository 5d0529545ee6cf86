import pLimit from 'p-limit';
import { causeOf } from '../../base/errors.ts';
import { until } from '../../base/flights.ts';
import { within } from '../../base/waiting.ts';
import type { Gatherer } from '../../engine/feature.ts';
import type { MemberHash } from '../../etcd/evidence.ts';
import { ignoring } from '../../kube/api/errors.ts';
import type { Change, Question } from '../../kube/change.ts';
import { isKind, MACHINE_KINDS } from '../../kube/kinds.ts';
import type { AnyMachine } from '../../kube/objects/hosts.ts';
import { merged, type Planner, type Query } from '../../kube/query.ts';
import { gapFor, readBeside, readInto } from '../../kube/read.ts';
import type { Store } from '../../kube/store.ts';
import { hasAnswered } from '../../topology/inference.ts';
import {
  clusterConcerned,
  type ClusterRef,
  clusterRefOf,
  controlPlaneIn,
  isSelfHosted,
  ownCluster,
  workloadClustersOf,
  workloadKey,
} from '../../topology/locate.ts';
import { CLUSTER_NAME } from '../../topology/ownership.ts';
import { clusterQueries, freshHostQueries, leaseQueries } from '../../topology/queries.ts';
import { removalOf } from '../../topology/removal.ts';
import { CONTROL_PLANE_MACHINE, isControlPlaneNode } from '../../topology/roles.ts';
import type { Sources } from '../../topology/sources.ts';
import { recordedHashes } from './members/hash-record.ts';
import { readCertificates, CERTIFICATES } from './probes/certificates.ts';
import { Inspector, reviewTimeouts, SURVEY_TIMEOUTS } from './probes/inspector.ts';
import { readLeaders } from './probes/leaders.ts';
import { minorUpgradeOf, rolloutOf, WORKER_MACHINES } from './rollout.ts';

/** A command cannot count on a guard's record, so it asks etcd itself, and for hashes too. */
const COMMAND_TIMEOUTS = { execMs: 8000, hashMs: 5000 };
const SURVEYS_AT_ONCE = 8;
/** A cluster that takes longer carries on beside the others, so that hung ones cannot use up the places. */
const SURVEY_TURN_MS = 2000;
/** etcd's answer counts as current for only 2 s. */
const WORKERS_MS = 1000;

export function controlPlaneGatherer(sources: Sources): Gatherer {
  const inspector = new Inspector(sources);
  return {
    async gather(view, question, signal) {
      if (question.type === 'survey') return survey(sources, inspector, view, signal);
      if (question.type === 'drain-node' || question.type === 'plan') return readLeaders(view, sources, signal);
      if (question.type === 'machine-drain') return forMachineDrain(sources, inspector, view, question.machine, signal);
      if (isJudged(view, question, sources.now())) return forHosts(sources, inspector, view, question, signal);
      // The address rule judges these by the workload cluster's own objects.
      const cluster = question.type === 'write' ? clusterConcerned(view, question) : undefined;
      if (!cluster || !workloadClustersOf(view).some((one) => workloadKey(one) === workloadKey(cluster)))
        return undefined;
      return inspector.attach(view, cluster, plannerFor(sources, question), reviewTimeouts(sources.config()), signal);
    },
    close: () => inspector.close(),
  };
}

/** Whether a change needs the health of a control plane. */
function isJudged(view: Store, change: Change, now: number): boolean {
  if (change.type !== 'remove-host') return rolloutOf(view, change, now) !== undefined;
  if (change.step !== 'delete-node') return removalOf(view, change) !== undefined;
  // Only etcd can say whether its member is still there.
  return isControlPlaneNode(change.node) || removalOf(view, change) !== undefined;
}

/** Reads the objects again: a watch can be behind, or silent, and a removal cannot be taken back. */
async function forHosts(
  sources: Sources,
  inspector: Inspector,
  view: Store,
  change: Change,
  signal: AbortSignal,
): Promise<void> {
  const cluster = clusterConcerned(view, change) ?? ownCluster(view);
  const remote = cluster !== undefined && !isSelfHosted(view, cluster);
  const timeouts = reviewTimeouts(sources.config(), !remote);
  if (change.actor.command) Object.assign(timeouts, COMMAND_TIMEOUTS);
  const recorded = recordedHashes(sources, remote ? cluster : undefined, signal);
  const inManagement = cluster ? clusterQueries(view, cluster) : [];
  const failureOf = (queries: Query[]): Promise<string | undefined> =>
    readInto(view, sources, queries, signal).then(() => undefined, causeOf);
  const rollout = rolloutOf(view, change, sources.now());
  const workers = cluster && rollout && minorUpgradeOf(rollout) && readWorkers(sources, view, cluster, signal);

  if (remote) {
    const [readFailure] = await Promise.all([
      failureOf(inManagement),
      inspector.attach(view, cluster, plannerFor(sources, change), timeouts, signal),
      workers,
    ]);
    const workload = view.workloads.get(workloadKey(cluster));
    if (workload && readFailure) workload.evidence.controlPlane = { readFailure };
    await inspector.probe(view, cluster, timeouts, signal);
    return addHashes(workload, await recorded);
  }
  // Side by side: when etcd hangs, so does the API server, and the probe says why.
  const [readFailure] = await Promise.all([
    failureOf([...inManagement, ...freshHostQueries(view)]),
    inspector.probe(view, undefined, timeouts, signal),
    workers,
  ]);
  if (!readFailure) return addHashes(view, await recorded);
  view.evidence.controlPlane = { ...view.evidence.controlPlane, readFailure };
  // A server that has lost its member keeps its connections open, so the client would go on waiting for it.
  const working = controlPlaneIn(view).hosts.find(hasAnswered)?.apiServer?.url;
  if (working) sources.client.detourTo(working);
}

/** For their versions. They are not watched, and an upgrade is not held up if they cannot be read. */
async function readWorkers(sources: Sources, view: Store, cluster: ClusterRef, signal: AbortSignal): Promise<void> {
  const labelSelector = `${CLUSTER_NAME}=${cluster.name},!${CONTROL_PLANE_MACHINE}`;
  const query: Query = { kind: 'Machine', namespace: cluster.namespace, labelSelector };
  try {
    await within(WORKERS_MS, signal, (soon) => readBeside(view, sources, [query], soon));
  } catch (error) {
    view.gaps.push({ ...gapFor(query, error), what: WORKER_MACHINES });
  }
}

async function forMachineDrain(
  sources: Sources,
  inspector: Inspector,
  view: Store,
  machine: AnyMachine,
  signal: AbortSignal,
): Promise<void> {
  const cluster = isKind(machine, 'Machine') ? clusterRefOf(view, machine) : undefined;
  if (!machine.status.nodeRef) return;
  if (!cluster || isSelfHosted(view, cluster)) return readLeaders(view, sources, signal);
  await inspector.attach(
    view,
    cluster,
    plannerFor(sources, { type: 'machine-drain', machine }),
    SURVEY_TIMEOUTS,
    signal,
  );
  await readWorkloadLeaders(sources, view, cluster, signal);
}

async function readWorkloadLeaders(
  { workloads, now }: Sources,
  view: Store,
  cluster: ClusterRef,
  signal: AbortSignal,
): Promise<void> {
  const workload = view.workloads.get(workloadKey(cluster));
  if (!workload || workload.evidence.controlPlane?.readFailure) return;
  try {
    const client = await workloads.connect(cluster.namespace, cluster.name, signal);
    await readLeaders(workload, { client, now }, signal);
  } catch (error) {
    workload.gaps.push(gapFor({ kind: 'Lease' }, error));
  }
}

/** Only the control plane's are watched. */
async function readAllMachines(sources: Sources, view: Store, signal: AbortSignal): Promise<void> {
  for (const kind of MACHINE_KINDS) {
    if (!view.covers(kind)) continue;
    await readBeside(view, sources, [{ kind }], signal)
      .catch(ignoring(404))
      .catch((error: unknown) => view.gaps.push(gapFor({ kind }, error)));
  }
}

/** Adds the recorded hashes of the members that answered, unless the probe's own are of a later revision. */
function addHashes(view: Store | undefined, recorded: readonly MemberHash[] | undefined): void {
  const evidence = view?.evidence.controlPlane;
  if (!recorded?.[0] || !evidence?.etcd) return;
  if ((evidence.etcd.hashes?.[0]?.revision ?? 0) > recorded[0].revision) return;
  const answered = new Set(evidence.etcd.statuses?.map(({ memberId }) => memberId));
  evidence.etcd = { ...evidence.etcd, hashes: recorded.filter(({ memberId }) => answered.has(memberId)) };
}

async function survey(sources: Sources, inspector: Inspector, view: Store, signal: AbortSignal): Promise<void> {
  const limit = pLimit(SURVEYS_AT_ONCE);
  const surveyOne = async (cluster: ClusterRef): Promise<void> => {
    await inspector.attach(view, cluster, plannerFor(sources, { type: 'survey' }), SURVEY_TIMEOUTS, signal);
    await Promise.all([
      inspector.probe(view, cluster, SURVEY_TIMEOUTS, signal),
      readWorkloadLeaders(sources, view, cluster, signal),
    ]);
  };
  // Leases that cannot be read are missing evidence, which the findings mention.
  const leases = readInto(view, sources, leaseQueries(view), signal).catch(() => undefined);
  const started: Promise<unknown>[] = [
    leases,
    readLeaders(view, sources, signal),
    readAllMachines(sources, view, signal),
    inspector.probe(view, undefined, SURVEY_TIMEOUTS, signal),
  ];
  const takeTurn = (cluster: ClusterRef): Promise<void> => {
    const work = surveyOne(cluster);
    started.push(work);
    return within(SURVEY_TURN_MS, undefined, (turn) => until(turn, work)).catch(() => undefined);
  };
  await Promise.all(workloadClustersOf(view).map((cluster) => limit(takeTurn, cluster)));
  await Promise.all(started);
  CERTIFICATES.set(view, await readCertificates(controlPlaneIn(view), signal));
}

/** A workload cluster's objects, with those that other features read. */
function plannerFor(sources: Sources, question: Question): Planner {
  return (view) => {
    const [hosts, more] = [freshHostQueries(view), sources.workloadReads(view, question)];
    const isNodes = ({ kind }: Query): boolean => kind === 'Node';
    const nodes = more.some(isNodes) ? more.filter(isNodes) : hosts.filter(isNodes);
    return [...nodes, ...merged([...hosts, ...more].filter((query) => !isNodes(query)))];
  };
}
