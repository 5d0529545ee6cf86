import type { Clock } from '../base/waiting.ts';
import type { Config } from '../config/config.ts';
import type { KubeClient } from '../kube/api/client.ts';
import type { Question } from '../kube/change.ts';
import type { Store } from '../kube/store.ts';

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
}

/** Reads and probes what watches cannot supply, or not freshly enough. `serve` and the commands share them. */
export interface Gatherer {
  /**
   * Adds what `question` needs to `view`, a fork made for it; returns undefined if it needs nothing. Never writes to the
   * cluster. Returns once `signal` aborts, and leaves what it could not learn as missing evidence or a gap.
   */
  gather(view: Store, question: Question, signal: AbortSignal): Promise<void> | undefined;
  close?(): void;
}
