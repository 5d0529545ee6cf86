import type { Api } from '../api.ts';
import type { Host } from '../host.ts';
import type { Lab } from '../lab.ts';
import { type ApiVersion, type Condition, type Machine, type Resource } from './objects.ts';

export interface ClusterApiOptions {
  /** The lab that holds the objects. Default: the workload cluster itself. */
  management?: Lab;
  /** Default: v1beta2. v1beta1 has the conditions of Cluster API 1.10 and earlier. */
  apiVersion?: ApiVersion;
  /** Of the Cluster and the KubeadmControlPlane. Default: "prod". */
  name?: string;
  /** Default: "default". */
  namespace?: string;
  /** What the KubeadmControlPlane and the Machines claim to run. Default: what the lab runs. */
  kubernetesVersion?: string;
  /** False leaves the objects with nothing acting on them, until startControllers(). */
  controllers?: boolean;
  /** How long the infrastructure takes to stop a host once its hooks are gone. Default: 0. */
  shutdownMs?: number;
  /** What the controllers' waits are multiplied by, such as QUICK. Default: 1, Cluster API's own pace. */
  timeScale?: number;
}

/** What the stand-in controllers work with. */
export interface ControllerContext {
  api: Api;
  apiVersion: ApiVersion;
  workload: Lab;
  options: ClusterApiOptions;
  kinds: { cluster: string; machine: string; controlPlane: string };
  reference: string;
  timeScale: number;
  as(namespace: string, serviceAccount: string): Api;
  machines(): Promise<Machine[]>;
  createMachine(name: string, version: string): Promise<void>;
  attach(host: Host): Promise<void>;
  setConditions(kind: string, resource: Resource, wanted: Condition[]): Promise<void>;
  record(machine: string, what: string): void;
}
