// What the sleep does not cover, for `status`, `check` and `plan`.
import { groupBy } from '../../../base/collections.ts';
import { compare, shellWord } from '../../../base/text.ts';
import type { Settings } from '../../../config/config.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import type { Service } from '../../../kube/objects/networking.ts';
import { isMirror, type Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isServingPod, podsOf } from '../backends.ts';
import { narrowedTo } from '../narrowed.ts';
import { deploymentNameOf } from '../owners.ts';
import { decideSleep } from './decide.ts';
import { hasSleep, NO_SLEEP } from './hooks.ts';

export const NOT_COVERED = [
  'A client that has cached the DNS answer of a headless Service for longer than the sleep.',
  'A request that takes longer than the sleep, unless the server finishes it after SIGTERM.',
  'A busy keep-alive connection, unless the server closes it cleanly after SIGTERM.',
];

export interface Sleepless {
  /** As kubectl names it, such as `deployment/coredns`. */
  workload: string;
  /** Its next pods would get one. */
  needsRestart: boolean;
  message: string;
  remedy: string;
}

/** The Service's workloads that have a serving pod with no sleep, and why. */
export function sleeplessWorkloads(view: ClusterView, service: Service, settings: Settings): Sleepless[] {
  const pods = podsOf(narrowedTo(view, service), service).filter(
    (pod) => isServingPod(pod) && !isMirror(pod) && !hasSleep(pod),
  );
  const found: Sleepless[] = [];
  for (const [workload, own] of groupBy(pods, (pod) => workloadNameOf(view, pod))) {
    const sample = own.find(({ metadata }) => NO_SLEEP in metadata.annotations) ?? own[0];
    if (sample) found.push(explain(view, workload, sample, settings));
  }
  return found.sort((a, b) => compare(a.workload, b.workload));
}

function explain(view: ClusterView, workload: string, pod: Pod, settings: Settings): Sleepless {
  const decision = decideSleep(view, pod, settings);
  if (decision.type === 'none') {
    return {
      workload,
      needsRestart: false,
      message: `${workload} has no sleep: ${decision.why}.`,
      remedy: decision.remedy,
    };
  }
  const kubectl = `kubectl -n ${shellWord(pod.metadata.namespace)}`;
  if (NO_SLEEP in pod.metadata.annotations) {
    const message = `${workload} has no sleep: its pod was refused with one, perhaps by a later webhook or a cap on the grace period.`;
    const remedy = `Mend the cause and restart it. Recent refusals are here:\n${kubectl} get events --field-selector reason=FailedCreate`;
    return { workload, needsRestart: false, message, remedy };
  }
  const remedy = workload.startsWith('replicaset/')
    ? 'With the guard enforcing, replace its pods one by one.'
    : `With the guard enforcing:\n${kubectl} rollout restart ${shellWord(workload)}`;
  return { workload, needsRestart: true, message: `${workload} needs a restart to get its sleep.`, remedy };
}

function workloadNameOf(view: ClusterView, pod: Pod): string {
  const deployment = deploymentNameOf(view, pod);
  if (deployment) return `deployment/${deployment}`;
  const { kind, name } = controllerOf(pod) ?? { kind: 'Pod', name: pod.metadata.name };
  return `${kind.toLowerCase()}/${name}`;
}
