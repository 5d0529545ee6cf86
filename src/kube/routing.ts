import { httpsUrl } from '../base/urls.ts';
import type { ClusterView } from './view.ts';

/** A ready address of a Service. */
export interface Route {
  source: 'Endpoints' | 'EndpointSlice';
  ip: string;
  port?: number;
  pod?: { name: string; uid?: string };
}

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

/** API servers read Endpoints up to Kubernetes 1.33 and EndpointSlices from 1.34, so an address in either is routed. */
export function routesOf(view: ClusterView, namespace: string, service: string): Route[] {
  const routes: Route[] = [];
  for (const { addresses, ports } of view.get('Endpoints', namespace, service)?.subsets ?? []) {
    for (const { ip, targetRef } of addresses) {
      routes.push({ source: 'Endpoints', ip, port: ports[0]?.port, pod: podOf(targetRef) });
    }
  }
  for (const { metadata, endpoints, ports } of view.list('EndpointSlice', namespace)) {
    if (metadata.labels[SERVICE_NAME_LABEL] !== service) continue;
    for (const { addresses, conditions, targetRef } of endpoints) {
      // Consumers read an unset `ready` as true.
      if (conditions.ready === false) continue;
      for (const ip of addresses)
        routes.push({ source: 'EndpointSlice', ip, port: ports[0]?.port, pod: podOf(targetRef) });
    }
  }
  return routes;
}

function podOf(target: { kind?: string; name?: string; uid?: string } | undefined): Route['pod'] {
  return target?.kind === 'Pod' && target.name ? { name: target.name, uid: target.uid } : undefined;
}

/** The API servers in rotation: those in the `kubernetes` endpoints. */
export function apiServerUrls(view: ClusterView): string[] {
  const urls = routesOf(view, 'default', 'kubernetes').map(({ ip, port }) => apiServerUrl(ip, port));
  return [...new Set(urls)].sort();
}

export function apiServerUrl(ip: string, port = 6443): string {
  return httpsUrl(ip, port);
}
