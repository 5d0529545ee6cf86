// A drain leaves DaemonSets' pods, and a Service goes on sending them requests for most of a minute after their host is gone.
import { isReady } from '../../../kube/disruption.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import { isFinished, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { tolerates } from '../../../kube/placement.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { stuckAs } from '../../../kube/pod-health.ts';
import { podNames, podsOn } from '../../../topology/drained-pods.ts';
import { readyBackends, servicesSelecting } from '../../pods/index.ts';
import { evictAll } from './drain.ts';
import type { NodeJob } from './job.ts';
import { addTaint, RETIRED_TAINT } from './taint.ts';
import { DONE, insist, JobFailure, type Progress } from './waiting.ts';

/** Besides a pod's grace period. No drain waits for a budget over a DaemonSet, so this must not wait for ever. */
const REFUSED_MS = 30_000;

/** Evicts the pods of protected DaemonSets from a cordoned Node. Resolves with a sentence for each that stays. */
export async function withdrawDaemonSets(job: NodeJob): Promise<string[]> {
  const { cluster, node, name, patience } = job;
  const view = await insist(patience, () => cluster.read());
  const staying: string[] = [];
  const going: Pod[] = [];
  for (const pod of podsOn(view, node).filter((one) => isProtectedDaemon(job, view, one))) {
    const reason = reasonToStay(job, view, pod);
    if (reason) staying.push(`${podNames([pod])} stays in rotation: ${reason}.`);
    else going.push(pod);
  }
  if (going.length === 0) return staying;

  await insist(patience, () => addTaint(cluster.client, name));
  // By owner, since the controller may replace a pod before it has seen the taint.
  const owners = new Set(going.map((pod) => controllerOf(pod)?.uid));
  const graceMs = 1000 * Math.max(...going.map(({ spec }) => spec.terminationGracePeriodSeconds ?? 0));
  try {
    await evictAll(job, (pod) => owners.has(controllerOf(pod)?.uid), graceMs + REFUSED_MS);
  } catch (error) {
    if (!(error instanceof JobFailure) || patience.signal?.aborted) throw error;
    staying.push(`A DaemonSet's pod stays in rotation: ${error.message}.`);
  }
  return staying;
}

/** The next Node's pods may be their Services' only other backends. One that is stuck is not waited for. */
export async function daemonSetsBack(job: NodeJob): Promise<Progress> {
  const now = job.cluster.now();
  const starting = (await job.pods()).filter(
    (pod) => isProtectedDaemon(job, job.objects, pod) && isLive(pod) && !isReady(pod) && !stuckAs(pod, now),
  );
  return starting.length === 0 ? DONE : { waitingFor: `${podNames(starting)} to be ready` };
}

function isProtectedDaemon({ cluster }: NodeJob, view: ClusterView, pod: Pod): boolean {
  if (controllerOf(pod)?.kind !== 'DaemonSet' || isFinished(pod)) return false;
  return servicesSelecting(view, pod, cluster.config).length > 0;
}

function reasonToStay({ cluster, name }: NodeJob, view: ClusterView, pod: Pod): string | undefined {
  if (!isLive(pod)) return undefined;
  for (const { service } of servicesSelecting(view, pod, cluster.config)) {
    const backends = readyBackends(view, service);
    if (backends.length > 0 && backends.every(({ spec }) => spec.nodeName === name)) {
      return `Service ${service.metadata.name} has no ready backend on another Node`;
    }
  }
  const isTolerant = pod.spec.tolerations?.some((toleration) => tolerates(toleration, RETIRED_TAINT));
  return isTolerant ? 'it tolerates every taint, so it would come straight back' : undefined;
}
