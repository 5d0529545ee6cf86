// Which pods get a sleep, and how long a one.
import { isBelow } from '../../../base/versions.ts';
import type { Settings } from '../../../config/config.ts';
import { isKind } from '../../../kube/kinds.ts';
import type { DaemonSet } from '../../../kube/objects/configuration.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { selects } from '../../../kube/selectors.ts';
import type { ClusterView, Derivation } from '../../../kube/view.ts';
import { deploymentOf, isZero, whyReplacedInPlace, type Workload, workloadOf } from '../owners.ts';
import { type ProtectedService, servicesSelecting } from '../protection.ts';
import { askedSettleOf, localPolicyOf, settleOf } from '../proxy.ts';
import { podSettingsIn } from '../settings.ts';
import { graceSecondsOf, hasPreStop } from './hooks.ts';

export type SleepDecision =
  | { type: 'sleep'; seconds: number; via: ProtectedService; workload: Workload }
  | { type: 'none'; why: string; remedy: string }
  /** Its workload is not in the view. */
  | { type: 'unknown' };

/** A balancer drops a Node or a pod only after its health check has failed a few times. */
const BALANCER_MS = 20_000;

const WRITE_YOUR_OWN = 'Give it a preStop hook that sleeps, unless it goes on serving after SIGTERM.';

/** No kubelet is newer than the API servers, which refuse a sleep before 1.30. */
const predatesSleep: Derivation<boolean> = {
  kinds: ['Node'],
  compute(view) {
    const nodes = view.list('Node');
    return nodes.length > 0 && nodes.every(({ status }) => isBelow(status.nodeInfo.kubeletVersion, '1.30.0'));
  },
};

/** For a new pod, or for the successor of one that has no sleep. */
export function decideSleep(view: ClusterView, pod: Pod, settings: Settings): SleepDecision {
  const none = (why: string, remedy: string): SleepDecision => ({ type: 'none', why, remedy });
  const services = servicesSelecting(view, pod, settings).filter(
    ({ service }) => !service.spec.publishNotReadyAddresses,
  );
  const [via] = services;
  if (!via) return none('its Service goes on routing to a terminating pod', 'Turn off publishNotReadyAddresses.');
  if (podSettingsIn(settings).sleep === 0) return none('pods.sleep is 0s', WRITE_YOUR_OWN);
  const owner = workloadOf(pod);
  if (!owner) return none('it does not belong to a ReplicaSet, StatefulSet or DaemonSet', WRITE_YOUR_OWN);
  if (view.derive(predatesSleep)) return none('Kubernetes has preStop.sleep only from 1.30', WRITE_YOUR_OWN);
  const workload = view.get(owner.kind, pod.metadata.namespace, owner.name);
  if (!workload) return { type: 'unknown' };

  if (workload.spec.template.spec.containers.some(hasPreStop) && pod.spec.containers.some(hasPreStop)) {
    return none('it has a preStop hook of its own', 'Make that hook wait a few seconds before the server stops.');
  }
  if (graceSecondsOf(pod) === 0) return none('its grace period is 0', 'Give it a terminationGracePeriodSeconds.');
  const outage = whyOnlyLengthensOutage(view, workload, pod);
  if (outage) {
    return none(`${outage}, so a sleep would only lengthen the outage`, 'Run two replicas, with rolling updates.');
  }
  const longestMs = Math.max(...services.map((service) => sleepMsFor(view, service, settings)));
  return { type: 'sleep', seconds: Math.ceil(longestMs / 1000), via, workload };
}

/** A sleep has its price, so it is longer than `pods.sleep` only where someone has asked for something. */
function sleepMsFor(view: ClusterView, via: ProtectedService, settings: Settings): number {
  const { service, optedIn } = via;
  const asked = askedSettleOf(service);
  if (!optedIn) return Math.max(podSettingsIn(settings).sleep, asked ?? 0);
  const balanced = service.spec.type === 'LoadBalancer' || localPolicyOf(service) !== undefined;
  const forBalancer = balanced && asked === undefined ? BALANCER_MS : 0;
  return Math.max(podSettingsIn(settings).sleep, settleOf(view, [via], settings), forBalancer);
}

/** Where the replacement starts only once this pod has stopped, and no other serves meanwhile. */
function whyOnlyLengthensOutage(view: ClusterView, workload: Workload, pod: Pod): string | undefined {
  const onlyPod = 'its only pod is replaced in place';
  if (isKind(workload, 'DaemonSet')) return isOnlyDaemon(view, workload, pod) ? onlyPod : undefined;
  if (workload.kind === 'StatefulSet') return (workload.spec.replicas ?? 1) <= 1 ? onlyPod : undefined;
  const deployment = deploymentOf(view, pod);
  if (!deployment) return undefined;
  const allAtOnce = deployment.spec.strategy.type === 'Recreate' || (deployment.spec.replicas ?? 1) <= 1;
  return allAtOnce ? whyReplacedInPlace(view, deployment, pod) : undefined;
}

function isOnlyDaemon(view: ClusterView, { metadata, spec, status }: DaemonSet, pod: Pod): boolean {
  if (!isZero(spec.updateStrategy.rollingUpdate.maxSurge ?? 0)) return false;
  const selector = { matchLabels: spec.template.spec.nodeSelector, matchExpressions: [] };
  // The controller creates a new DaemonSet's pods before it first writes the status.
  const nodes =
    status.desiredNumberScheduled || view.list('Node').filter((node) => selects(selector, node.metadata.labels)).length;
  const isSibling = (other: Pod): boolean =>
    isLive(other) && other.metadata.name !== pod.metadata.name && workloadOf(other)?.name === metadata.name;
  return nodes <= 1 && !view.list('Pod', metadata.namespace).some(isSibling);
}
