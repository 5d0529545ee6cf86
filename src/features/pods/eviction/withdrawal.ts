// Taking a pod that has no sleep out of its Services, by removing a label, while it goes on serving.
import type { Service } from '../../../kube/objects/networking.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { hasLabels } from '../../../kube/selectors.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isRouted, otherBackends } from '../backends.ts';
import { deploymentNameOf, deploymentOf, ownerOf, replicaSetOf } from '../owners.ts';
import { isLastOnItsNode, localPolicyOf } from '../proxy.ts';
import { policiesIgnore } from './policies.ts';

export type Withdrawal = { labels: string[] } | { impossible: string };

/** The labels to remove, so that the pod leaves these Services and harms no other. */
export function withdrawalFor(view: ClusterView, pod: Pod, services: readonly Service[]): Withdrawal {
  const obstacle = obstacleInOwner(view, pod);
  if (obstacle) return { impossible: obstacle };
  const dependents = dependentsOn(view, pod);
  const labels: string[] = [];
  for (const { spec } of services) {
    const keys = Object.keys(spec.selector).sort();
    if (keys.some((key) => labels.includes(key))) continue;
    const dependentOn = (key: string): Dependent | undefined =>
      dependents.find(({ service }) => key in service.spec.selector);
    const spare = keys.find((key) => !dependentOn(key) && policiesIgnore(view, pod, [...labels, key]));
    if (spare === undefined) {
      const dependent = keys.map(dependentOn).find(Boolean);
      return { impossible: dependent?.why ?? 'a network policy may depend on each label that routes it' };
    }
    labels.push(spare);
  }
  return { labels };
}

/** A pod that loses a label loses its owner, so a Deployment has to stand in, and tolerate the replacement. */
function obstacleInOwner(view: ClusterView, pod: Pod): string | undefined {
  // Saved clusters often lack their ReplicaSets.
  const mayBeDeployed = view.saved && ownerOf(pod) !== undefined && !replicaSetOf(view, pod);
  if (!deploymentNameOf(view, pod) && !mayBeDeployed) return "only a Deployment's pod can lose a label instead";
  const recreated = deploymentOf(view, pod)?.spec.strategy.type === 'Recreate';
  return recreated
    ? "its Deployment's strategy is Recreate, and a withdrawal would start another pod early"
    : undefined;
}

interface Dependent {
  service: Service;
  why: string;
}

/** The Services, protected or not, for which kube-proxy would go on using the pod while it terminates. */
function dependentsOn(view: ClusterView, pod: Pod): Dependent[] {
  const dependents: Dependent[] = [];
  for (const service of view.list('Service', pod.metadata.namespace)) {
    const { metadata, spec } = service;
    if (!hasLabels(pod.metadata.labels, spec.selector) || !isRouted(view, service, pod)) continue;
    if (isLastOnItsNode(view, service, pod)) {
      const why = `it is its Node's last backend of Service ${metadata.name}, whose ${localPolicyOf(service)} is Local`;
      dependents.push({ service, why });
    } else if (otherBackends(view, service, pod).length === 0) {
      dependents.push({ service, why: `it is the last backend of Service ${metadata.name}` });
    }
  }
  return dependents;
}
