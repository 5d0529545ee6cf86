// Whether each host's guard pod does its job, for `status` and `check`.
import { shellWord } from '../../../base/text.ts';
import type { Context, Diagnosis } from '../../../engine/rule.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { conditionOf, isTrue, nameOf } from '../../../kube/objects/fields.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { isOpen } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { guardPodsOf, guardSetName } from '../../../topology/guard-pods.ts';
import { homeIn } from '../../../topology/home.ts';
import type { Host } from '../../../topology/host.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { guardedHosts, isRegisteredForGuardPods } from './wanted.ts';

type Fault = Pick<Diagnosis, 'message' | 'remedy'>;

const CANNOT_PULL = ['ErrImagePull', 'ImagePullBackOff', 'ErrImageNeverPull', 'InvalidImageName'];
/** To be made, scheduled and started. */
const STARTS_WITHIN_MS = 60_000;

export function checkGuardPods(view: ClusterView, { now }: Context): Diagnosis[] {
  if (!isRegisteredForGuardPods(view) || !view.covers('Pod', homeIn(view))) return [];
  const diagnoses: Diagnosis[] = [];
  for (const host of guardedHosts(controlPlaneIn(view))) {
    // A host that is cordoned or down is meant to lack its pod.
    if (!host.node || !isOpen(host.node)) continue;
    const pods = guardPodsOf(view, host.name);
    const fault =
      pods.length > 0 ? pods.map((pod) => faultOfPod(host, pod, now)).find(Boolean) : whyMissing(view, host, now);
    if (fault) diagnoses.push({ rule: 'guard', severity: 'warning', object: nameOf(host.node), ...fault });
  }
  return diagnoses;
}

function whyMissing(view: ClusterView, { name }: Host, now: number): Fault | undefined {
  const kubectl = `kubectl -n ${shellWord(homeIn(view))}`;
  const missing = `${name} has no guard pod, so \`kubectl drain\` would finish there even if the cordon were refused.`;
  const replicaSet = view.get('ReplicaSet', homeIn(view), guardSetName(name));
  if (!replicaSet) {
    return {
      message: missing,
      remedy: `See why the guard has not made one:\n${kubectl} logs -l app.kubernetes.io/name=${GUARD_NAME}`,
    };
  }
  const failure = conditionOf(replicaSet.status.conditions, 'ReplicaFailure')?.message;
  if (!failure && !isOlder(replicaSet.metadata.creationTimestamp, now)) return undefined;
  return {
    message: failure ? `${missing} It cannot be made: ${failure}.` : missing,
    remedy: `Remove what stands in its way:\n${kubectl} describe replicaset ${shellWord(replicaSet.metadata.name)}`,
  };
}

function faultOfPod({ name, apiServer }: Host, pod: Pod, now: number): Fault | undefined {
  const { conditions, containerStatuses } = pod.status;
  if (isTrue(conditions, 'Ready')) return undefined;
  const describe = `kubectl -n ${shellWord(pod.metadata.namespace)} describe pod ${shellWord(pod.metadata.name)}`;
  const harm = 'so the budget does not count that host.';
  if (CANNOT_PULL.includes(containerStatuses[0]?.state.waiting?.reason ?? '')) {
    return {
      message: `the guard pod of ${name} cannot pull its image ${pod.spec.containers[0]?.image}, ${harm}`,
      remedy: `Let ${name} pull it, or set controlPlane.helperImage:\n${describe}`,
    };
  }
  const since = conditionOf(conditions, 'Ready')?.lastTransitionTime ?? pod.metadata.creationTimestamp;
  if (!isOlder(since, now)) return undefined;
  if (!pod.spec.nodeName) {
    const message = `${name} has no guard pod, because it cannot be scheduled: ${conditionOf(conditions, 'PodScheduled')?.message ?? 'no scheduler has tried'}`;
    return { message, remedy: `Make room for it:\n${describe}` };
  }
  // It is unready while its API server is, which other rules report.
  if (apiServer?.ready === false || apiServer?.inRotation === false) return undefined;
  return {
    message: `the guard pod of ${name} is not ready, ${harm}`,
    remedy: `It must reach the API server of ${name}. See what fails:\n${describe}`,
  };
}

function isOlder(time: string | undefined, now: number): boolean {
  return now - Date.parse(time ?? '') >= STARTS_WITHIN_MS;
}
