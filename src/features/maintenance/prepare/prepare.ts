// Gives the API servers what they lack, one host at a time through a retirement, and then records it for kubeadm.
import { formatDuration } from '../../../base/duration.ts';
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { hostNodes } from '../../../topology/guard-pods.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { apiServerFlag } from '../../../topology/static-pods.ts';
import { FLAG_TRIAL_MS, HelperTrial, peersOf, Retirement } from '../../control-plane/index.ts';
import { helperSettings } from '../node/helper.ts';
import type { NodeJob } from '../node/job.ts';
import { makeWhole, release } from '../node/restore.ts';
import { currentHost, stopApiServer } from '../node/retire.ts';
import { mayRestartComponents } from '../node/turn.ts';
import { DONE, insist, JobFailure, type Patience, waitFor } from '../node/waiting.ts';
import { holdTurn, planHosts } from '../roll/hosts.ts';
import type { RollOutcome } from '../roll/outcome.ts';
import type { Procedure } from '../roll/procedure.ts';
import { readRecord } from '../roll/record.ts';
import { Roll, type RollOptions } from '../roll/roll.ts';
import { isByClusterApi } from '../rules/manifest-drift.ts';
import { clusterApiPatch } from './cluster-api.ts';
import { KubeadmConfig } from './kubeadm-config.ts';
import { type Lack, lacksIn, obstacleTo } from './lacks.ts';

export interface Preparation {
  lacks: Lack[];
  /** Flags that are lacking too, but would do harm in this cluster. */
  leftOut: { flag: string; why: string }[];
  /** Where Cluster API makes the hosts, a change by hand would not last. This is what to do in its place. */
  clusterApi?: string;
}

/** If `prepare` dies, the API server starts again this much later. */
const ABANDONED_MS = 3 * 60_000;
/** A kubelet may take a minute to show a restarted static pod's flags in its mirror pod. */
const MIRROR_MS = 90_000;

export async function surveyPreparation(cluster: LiveCluster): Promise<Preparation> {
  const [view, config] = await Promise.all([cluster.read(), KubeadmConfig.read(cluster.client)]);
  const plane = controlPlaneIn(view);
  if (!plane.hosts.some(({ apiServer }) => apiServer?.pod)) {
    throw new Error("no API server's pod could be read in kube-system, so their flags are not known");
  }
  const lacks: Lack[] = [];
  const leftOut: Preparation['leftOut'] = [];
  for (const lack of lacksIn(view, (flag) => config.flag(flag))) {
    const why = obstacleTo(lack, view);
    if (why === undefined) lacks.push(lack);
    else leftOut.push({ flag: lack.flag, why });
  }
  if (lacks.length === 0 || !isByClusterApi(plane.hosts)) return { lacks, leftOut };
  return { lacks, leftOut, clusterApi: await clusterApiPatch(cluster.client, plane, lacks) };
}

export async function applyPreparation(
  cluster: LiveCluster,
  lacks: readonly Lack[],
  options: RollOptions & { image?: string },
): Promise<RollOutcome> {
  const hosts = new Set(lacks.flatMap((lack) => lack.hosts));
  let outcome: RollOutcome = { done: true, nodes: [], message: 'No API server had to be restarted.' };
  if (hosts.size > 0 || (await readRecord(cluster.client))?.kind === 'prepare') {
    const roll = new Roll(cluster, prepareProcedure(cluster, lacks, options.image), options);
    outcome = await roll.run(async (begin, isResumed) => {
      // A host that an interrupted run has retired has a kubelet that can start no pod.
      if (!isResumed) await tryHelpers(cluster, await cluster.read(), hosts, options.image, options);
      return begin();
    });
  }
  // Last, so that a flag that keeps an API server from starting never reaches an upgrade.
  if (outcome.done) await insist(options, () => recordFlags(cluster, lacks));
  return outcome;
}

function prepareProcedure(cluster: LiveCluster, lacks: readonly Lack[], image: string | undefined): Procedure {
  const flagsFor = (host: string): Record<string, string> =>
    Object.fromEntries(lacks.filter(({ hosts }) => hosts.includes(host)).map(({ flag, value }) => [flag, value]));
  return {
    kind: 'prepare',
    steps: { host: [], worker: [] },
    nodesIn: (view) => hostNodes(view).filter(({ metadata }) => Object.keys(flagsFor(metadata.name)).length > 0),
    plan: (nodes) => planHosts(cluster, nodes),
    async takeOut(job, say) {
      say('stopping its API server');
      await holdTurn(job);
    },
    async change(job) {
      const flags = flagsFor(job.name);
      if (Object.keys(flags).length === 0) return;
      const removal = await currentHost(job);
      if (peersOf(removal).length === 0) throw new JobFailure('no other API server is serving');
      const retirement = await Retirement.prepare({ ...helperSettings(cluster, job.objects, image), flags }, removal);
      await stopApiServer(job, retirement, ABANDONED_MS, mayRestartComponents);
      await insist(job.patience, () => release(job));
      await untilRunningWith(job, flags);
    },
    bringBack: (job) => makeWhole(job),
    afterFailure: release,
  };
}

async function untilRunningWith(job: NodeJob, flags: Record<string, string>): Promise<void> {
  const deadline = performance.now() + FLAG_TRIAL_MS + MIRROR_MS;
  await job.waitFor(async () => {
    const { apiServer } = (await currentHost(job)).host;
    const hasFlags = Object.entries(flags).every(([flag, value]) => apiServerFlag(apiServer?.pod, flag) === value);
    if (hasFlags && apiServer?.inRotation) return DONE;
    if (performance.now() < deadline) return { waitingFor: `the API server of ${job.name} to run with its new flags` };
    const patience = formatDuration(FLAG_TRIAL_MS);
    throw new JobFailure(
      `its API server does not run with the new flags. The host puts the old manifest back after ${patience}`,
    );
  });
}

async function tryHelpers(
  cluster: LiveCluster,
  view: ClusterView,
  hosts: ReadonlySet<string>,
  askedImage: string | undefined,
  patience: Patience,
): Promise<void> {
  const tryOn = async (host: string): Promise<void> => {
    const { image } = helperSettings(cluster, view, askedImage);
    for (const trial of await HelperTrial.allFor(cluster.client, view, host, image)) {
      await waitFor(patience, async () => {
        const progress = await trial.advance();
        if (progress.state === 'failed') throw new JobFailure(progress.message);
        return progress.state === 'passed' ? DONE : { waitingFor: progress.message };
      }).finally(() => trial.remove());
    }
  };
  // Every trial is to be cleaned up before the first failure ends the command.
  for (const result of await Promise.allSettled([...hosts].map(tryOn))) {
    if (result.status === 'rejected') throw result.reason;
  }
}

async function recordFlags({ client }: LiveCluster, lacks: readonly Lack[]): Promise<void> {
  const unrecorded = lacks.filter(({ inKubeadmConfig }) => !inKubeadmConfig);
  if (unrecorded.length === 0) return;
  const config = await KubeadmConfig.read(client);
  for (const { flag, value } of unrecorded) config.setFlag(flag, value);
  await config.write(client);
}
