import { readFileSync } from 'node:fs';
import type { Config } from '../config/config.ts';
import { type ClientOptions, KubeClient } from '../kube/api/client.ts';
import { type ClusterFlags, findCluster } from '../kube/api/kubeconfig.ts';
import { GUARD_NAME } from '../kube/marks.ts';
import { apiServerUrl } from '../kube/routing.ts';
import type { Sources } from '../topology/sources.ts';
import { workloadClients } from '../topology/workload-clients.ts';
import type { Gatherer } from './feature.ts';
import type { Features } from './features.ts';
import { guardGatherer } from './installation/gatherer.ts';

export interface Connection extends Sources {
  gatherer: Gatherer;
  inCluster: boolean;
  close(): void;
}

const OWN_NAMESPACE_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/namespace';

/** Everything needed to read a live cluster. Sends no request. `namespace` is the guard's own. */
export function connect(
  flags: ClusterFlags & { namespace?: string },
  features: Features,
  config: () => Config,
  options: ClientOptions = { patient: true },
): Connection {
  const { kubeConfig, inCluster } = findCluster(flags, process.env);
  const client = new KubeClient(kubeConfig, options);
  if (inCluster) {
    // The in-cluster address is routed by kube-proxy, which may be the very thing to repair.
    const declared = features.flatMap((feature) => feature.apiAddresses?.(config()) ?? []);
    const { HOST_IP } = process.env;
    client.fallBackTo(HOST_IP ? [...declared, apiServerUrl(HOST_IP)] : declared);
  }
  const sources: Sources = {
    client,
    config,
    now: client.now,
    namespace: flags.namespace ?? (inCluster ? readFileSync(OWN_NAMESPACE_FILE, 'utf8').trim() : GUARD_NAME),
    workloads: workloadClients(client),
    workloadReads: (view, question) => features.flatMap((feature) => feature.workloadReads?.(view, question) ?? []),
  };
  const gatherers = [...features.flatMap((feature) => feature.gatherer?.(sources) ?? []), guardGatherer(sources)];
  return {
    ...sources,
    inCluster,
    gatherer: {
      async gather(view, question, signal) {
        for (const gatherer of gatherers) await gatherer.gather(view, question, signal);
      },
    },
    close() {
      for (const gatherer of gatherers) gatherer.close?.();
      sources.workloads.close();
      client.close();
    },
  };
}
