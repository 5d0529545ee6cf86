import type { Manifest } from '../api.ts';
import { pluralOf } from '../resources.ts';

export type ApiVersion = 'v1beta1' | 'v1beta2';

export const CORE_GROUP = 'cluster.x-k8s.io';
export const CONTROL_PLANE_GROUP = 'controlplane.cluster.x-k8s.io';
export const CLUSTER_LABEL = 'cluster.x-k8s.io/cluster-name';

export const MACHINE_FINALIZER = 'machine.cluster.x-k8s.io';
export const PRE_DRAIN_HOOK = 'pre-drain.delete.hook.machine.cluster.x-k8s.io';
export const PRE_TERMINATE_HOOK = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io';
export const KCP_HOOK = `${PRE_TERMINATE_HOOK}/kcp-cleanup`;

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Resource {
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    resourceVersion: string;
    creationTimestamp: string;
    deletionTimestamp?: string;
    annotations?: Record<string, string>;
    finalizers?: string[];
  };
  status?: { conditions?: Condition[]; nodeRef?: { name: string }; version?: string };
}

export interface Machine extends Resource {
  spec: { version: string };
}

export interface Cluster extends Resource {
  spec: { paused?: boolean };
}

interface RolloutStrategy {
  rollingUpdate?: { maxSurge?: number | string };
}

export interface KubeadmControlPlane extends Resource {
  spec: {
    replicas: number;
    version: string;
    rollout?: { after?: string; strategy?: RolloutStrategy };
    rolloutAfter?: string;
    rolloutStrategy?: RolloutStrategy;
  };
}

export function hooksOf(machine: Machine, prefix: string): string[] {
  return Object.keys(machine.metadata.annotations ?? {}).filter((key) => key.startsWith(prefix));
}

export function findCondition(resource: Resource, type: string): Condition | undefined {
  return resource.status?.conditions?.find((condition) => condition.type === type);
}

/** From Kubernetes 1.31 a kubelet uses its own host's API server, and KCP lets other hooks finish before its own. */
export function isFrom131(version: string): boolean {
  return Number(version.split('.')[1]) >= 31;
}

/** Cluster API's groups, versions and subresources. Their fields are not validated. */
export function definitions(version: ApiVersion): Manifest[] {
  const define = (group: string, kind: string, subresources: object = {}): Manifest => {
    const plural = pluralOf(kind.toLowerCase());
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    return {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind, plural },
        versions: [
          { name: version, served: true, storage: true, schema, subresources: { status: {}, ...subresources } },
        ],
      },
    };
  };
  const scale = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' };
  return [
    define(CORE_GROUP, 'Cluster'),
    define(CORE_GROUP, 'ClusterClass'),
    define(CORE_GROUP, 'Machine'),
    define(CONTROL_PLANE_GROUP, 'KubeadmControlPlane', { scale }),
  ];
}

/** A reference to another object: by group in v1beta2, by group and version before. */
export function reference(version: ApiVersion, group: string, kind: string, name: string): object {
  return version === 'v1beta2' ? { apiGroup: group, kind, name } : { apiVersion: `${group}/${version}`, kind, name };
}
