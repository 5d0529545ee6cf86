import { causeOf } from '../../../base/errors.ts';
import { hasMovableManifests } from '../../../topology/distributions/kubeadm.ts';
import type { Removal } from '../../../topology/removal.ts';
import {
  controlPlaneSettingsIn,
  peersOf,
  restoreCommand,
  retiredOf,
  Retirement,
  UNSERVED_MS,
} from '../../control-plane/index.ts';
import { withdrawDaemonSets } from './daemon-sets.ts';
import { requireDrained } from './drain.ts';
import { helperLogs, helperSettings } from './helper.ts';
import type { JobResult, NodeJob } from './job.ts';
import { cordonToGoDown, type Gate, mayGoDown } from './turn.ts';
import { DONE, insist, JobFailure } from './waiting.ts';

export interface RetireOptions {
  /** How long the API server stays stopped, if the host does not restart. */
  forMs: number;
  image?: string;
}

export interface RetireResult extends JobResult {
  /** A sentence for each pod that it must leave in rotation. */
  staying: string[];
}

/** Leaves nothing serving on a drained Node. */
export async function retireNode(job: NodeJob, { forMs, image }: RetireOptions): Promise<RetireResult> {
  const { cluster, objects, name, patience } = job;
  const removal = await insist(patience, () => job.host());
  const helper = removal && helperSettings(cluster, objects, image);
  await requireDrained(job);
  await cordonToGoDown(job, removal !== undefined);
  // While the kubelet still has an API server to hear of their eviction from.
  const staying = await withdrawDaemonSets(job);
  if (!removal || !helper) return { message: `${name} may go down: it is not a control-plane host.`, staying };

  const retirement = await Retirement.prepare(helper, removal);
  return { ...(await stopApiServer(job, retirement, forMs, mayGoDown)), staying };
}

/** On a host that has its turn. If that fails, the host starts its API server again. */
export async function stopApiServer(
  job: NodeJob,
  retirement: Retirement,
  forMs: number,
  gate: Gate,
): Promise<JobResult> {
  const { name, objects, patience } = job;
  await insist(patience, () => retirement.mark(forMs));
  try {
    const removal = await currentHost(job);
    if (!hasMovableManifests(objects) || peersOf(removal).length === 0) {
      const why = peersOf(removal).length === 0 ? 'no other one is serving' : 'only those of kubeadm can be stopped';
      return { message: `${name} may go down, and is cordoned. Its API server still runs: ${why}.` };
    }
    await untilRetired(job, retirement);
    await job.waitFor(() => gate(job));
    const { host } = await currentHost(job);
    if (host.apiServer?.inRotation) throw new JobFailure(`the API server of ${name} came back. ${helperLogs(name)}`);
    const { until } = retiredOf(host.node) ?? {};
    return { until, message: `${name} may go down. Its API server starts again after a reboot, or at ${until}.` };
  } catch (error) {
    throw await undo(name, retirement, error);
  }
}

export function currentHost(job: NodeJob): Promise<Removal> {
  return insist(job.patience, async () => {
    const removal = await job.host();
    if (!removal) throw new JobFailure(`${job.name} is no longer a control-plane host`);
    return removal;
  });
}

async function untilRetired(job: NodeJob, retirement: Retirement): Promise<void> {
  // The retirement's own limits end it sooner, unless the cluster cannot be read.
  const limitMs = controlPlaneSettingsIn(job.cluster.config).helperTimeout + retirement.graceMs + UNSERVED_MS;
  await job.waitFor(async () => {
    const progress = await retirement.advance(await currentHost(job));
    if (progress.state === 'failed') throw new JobFailure(`${progress.message}.\n${helperLogs(job.name)}`);
    return progress.state === 'retired' ? DONE : { waitingFor: progress.message };
  }, limitMs);
}

async function undo(name: string, retirement: Retirement, error: unknown): Promise<JobFailure> {
  const outcome = await retirement.undo().then(
    () => `${name} is not retired, and starts its API server again if that had stopped.`,
    (failure: unknown) => `The retirement could not be taken back: ${causeOf(failure)}.`,
  );
  const next = `Do not take the host down. To wait until it is whole, and uncordon it:\n${restoreCommand(name)}`;
  return new JobFailure(`${causeOf(error)}\n${outcome} ${next}`);
}
