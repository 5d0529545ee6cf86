// A drain as `kubectl drain --ignore-daemonsets --delete-emptydir-data` makes it, but one that outlasts an API server's restart.
import pLimit from 'p-limit';
import { causeOf } from '../../../base/errors.ts';
import { count, shellWord } from '../../../base/text.ts';
import { hasStatus, ignoring } from '../../../kube/api/errors.ts';
import { createEviction } from '../../../kube/api/evict.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import { isFinished, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { isEvicted, podNames } from '../../../topology/drained-pods.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';
import type { NodeJob } from './job.ts';
import { DONE, insist, JobFailure } from './waiting.ts';

/** The guard may hold an eviction's answer while the pod is withdrawn. */
const EVICTION_MS = 35_000;
const EVICTIONS_AT_ONCE = 32;

export function drainNode(job: NodeJob): Promise<void> {
  return evictAll(job, (pod) => isEvicted(pod) || isGuardObject(pod));
}

/** Evicts the Node's pods that `isWanted`, and waits until they are gone. */
export function evictAll(job: NodeJob, isWanted: (pod: Pod) => boolean, limitMs?: number): Promise<void> {
  const limit = pLimit(EVICTIONS_AT_ONCE);
  return job.waitFor(async () => {
    const pods = (await job.pods()).filter(isWanted);
    if (pods.length === 0) return DONE;
    const staying = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
    const unmanaged = staying.filter((pod) => isLive(pod) && !controllerOf(pod));
    if (unmanaged.length > 0) return { waitingFor: `nothing would replace ${podNames(unmanaged)}` };
    const refusals = await Promise.all(staying.map((pod) => limit(refusalToEvict, job, pod)));
    return { waitingFor: refusals.find(Boolean) ?? `${count(pods.length, 'pod')} to end: ${podNames(pods)}` };
  }, limitMs);
}

/** Fails if a drain would find pods to evict, and waits for those that one has evicted to end. */
export async function requireDrained(job: NodeJob): Promise<void> {
  const left = async (): Promise<Pod[]> => (await job.pods()).filter((pod) => isEvicted(pod) && !isFinished(pod));
  const running = (await insist(job.patience, left)).filter(isLive);
  if (running.length > 0) {
    const drain = `kubectl drain ${shellWord(job.name)} --ignore-daemonsets --delete-emptydir-data`;
    throw new JobFailure(`${job.name} is not drained: it runs ${podNames(running)}. First:\n${drain}`);
  }
  await job.waitFor(async () => {
    const ending = await left();
    return ending.length === 0 ? DONE : { waitingFor: `${podNames(ending)} to end` };
  });
}

/** Undefined if the pod is on its way, or gone. */
async function refusalToEvict({ cluster }: NodeJob, pod: Pod): Promise<string | undefined> {
  const { namespace, name } = pod.metadata;
  try {
    await createEviction(cluster.client, pod, { timeoutMs: EVICTION_MS }).catch(ignoring(404, 409));
    return undefined;
  } catch (error) {
    // A namespace that is being deleted takes no eviction, and its pods go by themselves.
    if (hasStatus(error, 403) && !causeOf(error).includes('being terminated')) throw error;
    return `${namespace}/${name}: ${causeOf(error)}`;
  }
}
