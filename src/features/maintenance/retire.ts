import { causeOf, InputError } from '../../base/errors.ts';
import { shellWord } from '../../base/text.ts';
import { reserve, unreserve } from '../../kube/reservation.ts';
import { hasMovableManifests } from '../../topology/distributions/kubeadm.ts';
import type { Removal } from '../../topology/removal.ts';
import {
  controlPlaneSettingsIn,
  HELPER_POD,
  peersOf,
  replicasIn,
  retiredOf,
  Retirement,
  TURN,
  TURN_SECONDS,
  UNSERVED_MS,
} from '../control-plane/index.ts';
import { askRemoval } from './can-remove.ts';
import { DONE, JobFailure, type JobResult, type NodeJob, type Progress } from './node-job.ts';

export async function retireNode(job: NodeJob, forMs: number, askedImage: string | undefined): Promise<JobResult> {
  const { cluster, node, objects } = job;
  const { name } = node.metadata;
  const first = await job.host();
  if (!first) {
    await job.waitFor(() => mayGo(job));
    return { message: `${name} may go down: it is not a control-plane host.` };
  }
  const image =
    askedImage ??
    controlPlaneSettingsIn(cluster.config).helperImage ??
    replicasIn(objects)[0]?.spec.containers[0]?.image;
  if (!image && hasMovableManifests(objects))
    throw new InputError("no guard runs here to take the helper's image from. Pass --image, with this product's image");

  const retirement = await Retirement.prepare({ ...cluster, settings: cluster.config, image: image ?? '' }, first);
  await job.waitFor(() => markInTurn(job, retirement, forMs));
  try {
    const removal = (await job.host()) ?? first;
    if (!hasMovableManifests(objects) || peersOf(removal).length === 0) {
      const why = peersOf(removal).length === 0 ? 'no other one is serving' : 'only those of kubeadm can be stopped';
      return { message: `${name} may go down, and is cordoned. Its API server still runs: ${why}.` };
    }
    await untilRetired(job, retirement, removal);
    await job.waitFor(() => mayGo(job));
    const { host } = (await job.host()) ?? removal;
    if (host.apiServer?.inRotation) throw new JobFailure(`the API server of ${name} came back. ${helperLogs(name)}`);
    const { until } = retiredOf(host.node) ?? {};
    return { until, message: `${name} may go down. Its API server starts again after a reboot, or at ${until}.` };
  } catch (error) {
    throw await undo(name, retirement, error);
  }
}

/** By the rules of `can-remove`. */
async function mayGo({ cluster, target }: NodeJob): Promise<Progress> {
  const { verdict, findings } = await askRemoval(cluster, target);
  const [worst] = findings;
  if (verdict === 'allow' || !worst) return DONE;
  return { waitingFor: `${worst.rule}: ${worst.message}\n${worst.remedy ?? ''}`.trim() };
}

/** Marks the Node under the webhook's own reservation, which then passes to the cordon. */
async function markInTurn(job: NodeJob, retirement: Retirement, forMs: number): Promise<Progress> {
  const { cluster, target } = job;
  const before = await mayGo(job);
  if ('waitingFor' in before) return before;
  const claim = { ...TURN, holder: target.name, seconds: TURN_SECONDS };
  const turn = await reserve(cluster, claim, AbortSignal.timeout(TURN_SECONDS * 1000));
  if (!turn.won)
    return { waitingFor: `control-plane-budget: the removal of ${turn.holder} was admitted a moment ago.` };
  try {
    // Another host may have been cordoned since the last answer.
    const since = await mayGo(job);
    if ('done' in since) await retirement.mark(forMs);
    return since;
  } finally {
    await unreserve(cluster, turn.lease);
  }
}

async function untilRetired(job: NodeJob, retirement: Retirement, known: Removal): Promise<void> {
  // The retirement's own limits end it sooner, unless the cluster cannot be read.
  const limitMs = controlPlaneSettingsIn(job.cluster.config).helperTimeout + retirement.graceMs + UNSERVED_MS;
  await job.waitFor(async () => {
    const progress = await retirement.advance((await job.host()) ?? known);
    if (progress.state === 'failed') throw new JobFailure(`${progress.message}.\n${helperLogs(job.target.name)}`);
    return progress.state === 'waiting' ? { waitingFor: progress.message } : DONE;
  }, limitMs);
}

async function undo(name: string, retirement: Retirement, error: unknown): Promise<JobFailure> {
  const outcome = await retirement.undo().then(
    () => `${name} is not retired, and starts its API server again if that had stopped.`,
    (failure: unknown) => `The retirement could not be taken back: ${causeOf(failure)}.`,
  );
  const next = `Do not take the host down. To wait until it is whole, and uncordon it:\nkubectl interlock restore node/${shellWord(name)}`;
  return new JobFailure(`${causeOf(error)}\n${outcome} ${next}`);
}

function helperLogs(node: string): string {
  return `The helper's log says why:\nkubectl logs -n kube-system ${shellWord(`${HELPER_POD}-${node}`)}`;
}
