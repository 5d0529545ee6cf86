import { readFileSync } from 'node:fs';
import type { Config } from '../config/config.ts';
import { addressGatherer } from '../features/api-address/gatherer.ts';
import { KubeClient } from '../kube/api/client.ts';
import { type ClusterFlags, findCluster } from '../kube/api/kubeconfig.ts';
import { controlPlaneGatherer } from '../features/control-plane/gatherer.ts';
import { workloadClients } from '../topology/workload-clients.ts';
import { guardGatherer } from './installation/gatherer.ts';
import { GUARD_NAME } from '../kube/marks.ts';
import { podGatherer } from '../features/pods/gatherer.ts';
import { apiServerUrl } from '../kube/routing.ts';
import type { Gatherer, Sources } from '../topology/sources.ts';

export interface Connection extends Sources {
  gatherer: Gatherer;
  inCluster: boolean;
  close(): void;
}

const OWN_NAMESPACE_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/namespace';

/** Everything needed to read a live cluster. Sends no request. `namespace` is the guard's own. */
export function connect(flags: ClusterFlags & { namespace?: string }, config: () => Config): Connection {
  const { kubeConfig, inCluster } = findCluster(flags, process.env);
  const client = new KubeClient(kubeConfig);
  if (inCluster) client.fallBackTo(directRoutes(config(), process.env.HOST_IP));
  const namespace = flags.namespace ?? (inCluster ? readFileSync(OWN_NAMESPACE_FILE, 'utf8').trim() : GUARD_NAME);
  const sources: Sources = { client, workloads: workloadClients(client), config, now: client.now, namespace };
  // In this order: the control plane's gatherer brings in the workload clusters that the address gatherer probes.
  const gatherers = [podGatherer, controlPlaneGatherer, addressGatherer, guardGatherer].map((make) => make(sources));
  return {
    ...sources,
    inCluster,
    gatherer: { gather: (view, question, signal) => inTurn(gatherers, (one) => one.gather(view, question, signal)) },
    close() {
      for (const gatherer of gatherers) gatherer.close?.();
      sources.workloads.close();
      client.close();
    },
  };
}

/** Undefined if none of them has anything to gather. */
function inTurn(
  gatherers: readonly Gatherer[],
  ask: (one: Gatherer) => Promise<void> | undefined,
): Promise<void> | undefined {
  for (const [index, gatherer] of gatherers.entries()) {
    const gathering = ask(gatherer);
    if (gathering) return gathering.then(() => inTurn(gatherers.slice(index + 1), ask));
  }
  return undefined;
}

/** The in-cluster address is routed by kube-proxy, which may be the very thing to repair. */
function directRoutes({ apiAddress }: Config, hostIp: string | undefined): string[] {
  return [apiAddress.server ?? [], hostIp ? apiServerUrl(hostIp) : []].flat();
}
