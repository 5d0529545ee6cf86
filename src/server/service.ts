import type { Logger } from 'pino';
import type { Metrics } from '../audit/metrics.ts';
import type { Socket } from '../base/sockets.ts';
import type { ReloadingConfig } from '../config/reload.ts';
import type { Features } from '../engine/features.ts';
import type { Health } from './health.ts';

export interface ServeFlags {
  kubeconfig?: string;
  context?: string;
  config?: string;
  from?: string;
  listen?: string;
  opsListen?: string;
  advertiseUrl?: string;
  namespace?: string;
  certDir?: string;
  logLevel?: string;
}

/** What `serve` has before it knows of any cluster. */
export interface Basics {
  flags: ServeFlags;
  features: Features;
  settings: ReloadingConfig;
  metrics: Metrics;
  log: Logger;
}

/** What `serve` runs: a replica in a live cluster, or the webhooks over a saved one. */
export interface Service extends Health {
  inCluster: boolean;
  /** Resolves once `signal` has aborted and the shutdown is over. `opsAddress` is held by no other process here. */
  run(sockets: { webhooks: Socket; opsAddress: string }, signal: AbortSignal): Promise<void>;
}
