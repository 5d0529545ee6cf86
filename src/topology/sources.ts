import type { Clock } from '../base/waiting.ts';
import type { Config } from '../config/config.ts';
import type { KubeClient } from '../kube/api/client.ts';
import type { Question } from '../kube/change.ts';
import type { Query } from '../kube/query.ts';
import type { ClusterView } from '../kube/view.ts';

/** Connections to a management cluster's workload clusters. */
export interface WorkloadClients {
  /** Built from the Cluster's kubeconfig Secret, and reused. Rejects with the cause. */
  connect(namespace: string, name: string, signal: AbortSignal): Promise<KubeClient>;
  close(): void;
}

/** Where evidence comes from. */
export interface Sources {
  client: KubeClient;
  workloads: WorkloadClients;
  /** The configuration in force: `serve` reloads it. */
  config: () => Config;
  now: Clock;
  /** Where the guard keeps its state. */
  namespace: string;
  /** What the features want read of a workload cluster, besides its hosts. */
  workloadReads(view: ClusterView, question: Question): Query[];
}
