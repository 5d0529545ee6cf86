import { controllerOf, isTrue } from '../../kube/objects/fields.ts';
import type { Service } from '../../kube/objects/networking.ts';
import { type Deployment, isLive, type Pod, type ReplicaSet } from '../../kube/objects/workloads.ts';
import { type Route, routesOf } from '../../kube/routing.ts';
import { hasLabels } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { holdOf, isDetached, ownLabels } from './holds.ts';

/** Live, Ready and not withdrawn. The kubelet takes a moment to make a withdrawn pod unready. */
export function isServing(pod: Pod): boolean {
  return isLive(pod) && isTrue(pod.status.conditions, 'Ready') && !holdOf(pod)?.withdrawnBy;
}

export function hasAddress({ status }: Pod, ip: string): boolean {
  return status.podIP === ip || status.podIPs.some((address) => address.ip === ip);
}

/** Traffic goes by address, but host-network pods share theirs. */
function leadsTo(route: Route, pod: Pod): boolean {
  return hasAddress(pod, route.ip) && (!pod.spec.hostNetwork || !route.pod || route.pod.name === pod.metadata.name);
}

/** Whether Endpoints or any EndpointSlice sends this Service's traffic to the pod. */
export function isRouted(view: ClusterView, { metadata }: Service, pod: Pod): boolean {
  return routesOf(view, metadata.namespace, metadata.name).some((route) => leadsTo(route, pod));
}

/** The pods that the Service selects, or did before the guard took a label. */
export function podsOf(view: ClusterView, { metadata, spec }: Service): Pod[] {
  return view.list('Pod', metadata.namespace).filter((pod) => hasLabels(ownLabels(pod), spec.selector));
}

/** Serving pods that are routed both in Endpoints and in EndpointSlices, as far as the Service has both. */
export function readyBackends(view: ClusterView, service: Service): Pod[] {
  const routes = routesOf(view, service.metadata.namespace, service.metadata.name);
  const routed = { Endpoints: new Set<string>(), EndpointSlice: new Set<string>() };
  for (const { source, ip } of routes) routed[source].add(ip);
  const sources = Object.values(routed).filter(({ size }) => size > 0);
  const routedEverywhere = ({ status }: Pod): boolean =>
    sources.length > 0 &&
    sources.every((ips) => ips.has(status.podIP ?? '') || status.podIPs.some(({ ip }) => ips.has(ip)));
  return podsOf(view, service).filter((pod) => isServing(pod) && routedEverywhere(pod));
}

/** The ReplicaSet that owns the pod, or did before the guard took a label. */
export function ownerOf(pod: Pod): { name: string; uid?: string } | undefined {
  const controller = controllerOf(pod);
  return controller?.kind === 'ReplicaSet' ? { name: controller.name, uid: controller.uid } : holdOf(pod)?.owner;
}

export function replicaSetOf(view: ClusterView, pod: Pod): ReplicaSet | undefined {
  const owner = ownerOf(pod);
  const found = owner && view.get('ReplicaSet', pod.metadata.namespace, owner.name);
  const sameOne = !owner?.uid || !found?.metadata.uid || found.metadata.uid === owner.uid;
  return sameOne && !found?.metadata.deletionTimestamp ? found : undefined;
}

export function deploymentOf(view: ClusterView, pod: Pod): Deployment | undefined {
  const replicaSet = replicaSetOf(view, pod);
  const owner = replicaSet && controllerOf(replicaSet);
  return owner?.kind === 'Deployment' ? view.get('Deployment', pod.metadata.namespace, owner.name) : undefined;
}

/** The kind and name of the workload that decides whether the pod is wanted, if it is one that the guard reads. */
export function workloadOf(pod: Pod): { kind: 'ReplicaSet' | 'StatefulSet' | 'DaemonSet'; name: string } | undefined {
  const { kind, name } = controllerOf(pod) ?? {};
  if (name && (kind === 'StatefulSet' || kind === 'DaemonSet')) return { kind, name };
  const owner = ownerOf(pod);
  return owner && { kind: 'ReplicaSet', name: owner.name };
}

export function generationOf(view: ClusterView, pod: Pod): number | undefined {
  const workload = workloadOf(pod);
  return workload && view.get(workload.kind, pod.metadata.namespace, workload.name)?.metadata.generation;
}

/** Whether the Service has another serving pod that is not itself being scaled away. */
export function hasOtherBackend(view: ClusterView, service: Service, pod: Pod): boolean {
  return podsOf(view, service).some(
    (other) =>
      other.metadata.name !== pod.metadata.name && isServing(other) && replicaSetOf(view, other)?.spec.replicas !== 0,
  );
}

/** Whether the pod's ReplicaSet has more pods than it wants, besides those that the guard is already removing. */
export function hasSurplus(view: ClusterView, pod: Pod): boolean {
  const { metadata, spec } = replicaSetOf(view, pod) ?? {};
  const counted = (other: Pod): boolean =>
    isLive(other) &&
    ownerOf(other)?.name === metadata?.name &&
    !holdOf(other)?.withdrawnBy &&
    !isDetached(holdOf(other));
  return !spec || view.list('Pod', pod.metadata.namespace).filter(counted).length > (spec.replicas ?? 1);
}
