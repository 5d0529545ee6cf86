import { isReady } from '../../kube/disruption.ts';
import type { Service } from '../../kube/objects/networking.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { type Route, routesOf } from '../../kube/routing.ts';
import { hasLabels } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { holdOf, ownLabels } from './holds.ts';

/** Live, Ready and not withdrawn. */
export function isServingPod(pod: Pod): boolean {
  return isReady(pod) && !holdOf(pod)?.withdrawnBy;
}

export function hasAddress({ status }: Pod, ip: string): boolean {
  return status.podIP === ip || status.podIPs.some((address) => address.ip === ip);
}

/** Traffic goes by address, but host-network pods share theirs. */
function leadsTo(route: Route, pod: Pod): boolean {
  if (!hasAddress(pod, route.ip)) return false;
  return pod.spec.hostNetwork && route.pod ? route.pod.name === pod.metadata.name : true;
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
  return podsOf(view, service).filter((pod) => isServingPod(pod) && routedEverywhere(pod));
}

/** The Service's ready backends besides this pod. */
export function otherBackends(view: ClusterView, service: Service, pod: Pod): Pod[] {
  return readyBackends(view, service).filter(({ metadata }) => metadata.name !== pod.metadata.name);
}

/** The Service's pods besides this one, in whatever state. */
export function siblingsOf(view: ClusterView, service: Service, pod: Pod): Pod[] {
  return podsOf(view, service).filter(({ metadata }) => metadata.name !== pod.metadata.name);
}
