import type { KubeObject } from './objects/fields.ts';
import type { AnyMachine, Node } from './objects/hosts.ts';
import type { Pod } from './objects/workloads.ts';

export interface Actor {
  username: string;
  groups: readonly string[];
  /** Which controller, of those that share the account. */
  fieldManager?: string;
  /** A command only asks: no API server waits for the answer, and no guard need be running. */
  command?: true;
}

/** An eviction names its pod without carrying it, so `pod` is set only for a DELETE. `question` is `can-remove`. */
export interface PodRemoval {
  type: 'remove-pod';
  by: 'eviction' | 'delete' | 'delete-collection' | 'question';
  namespace: string;
  name: string;
  pod?: Pod;
  preconditions?: { uid?: string; resourceVersion?: string };
  /** A DELETE with no grace period, as `kubectl delete --force` sends. */
  forced?: boolean;
  /** The tool that made the Eviction, if it says. */
  requestedBy?: string;
}

export interface PodCreation {
  type: 'create-pod';
  pod: Pod;
}

/** Any Machine or Node: whether it belongs to the control plane is for the rules to say. */
export type HostRemoval = { type: 'remove-host' } & (
  | { step: 'delete-machine'; machine: AnyMachine }
  /**
   * `power-off` is `can-remove node/…`: a drain and shutdown, which admission never sees whole. `remove-member` is an
   * annotation that asks for just that. `drain` is the eviction of the host's `guardPod`. `byClusterApi` marks
   * the cordon that follows a Machine's deletion.
   */
  | {
      step: 'delete-node' | 'remove-member' | 'cordon' | 'drain' | 'power-off';
      node: Node;
      guardPod?: string;
      byClusterApi?: boolean;
    }
);

/** Whether a drain would finish, and its pods be replaced. Only commands ask this. */
export interface Drain {
  type: 'drain-node';
  node: Node;
  /** The Machine whose deletion drains the Node. Without one, `kubectl drain` does. */
  machine?: AnyMachine;
}

/** A KubeadmControlPlane's `scale` subresource. */
export interface ControlPlaneScaling {
  type: 'scale-control-plane';
  namespace: string;
  name: string;
  from: number;
  to: number;
}

/** Any other creation or update. Narrow the objects with `isKind`. */
export interface Write {
  type: 'write';
  before?: KubeObject;
  after: KubeObject;
  /** The objects whole. They may be Secrets: never log or record them. */
  raw: { before: unknown; after: unknown };
}

/** Any other deletion. */
export interface Deletion {
  type: 'delete';
  object: KubeObject;
  /** `configmaps`, or `widgets.example.test`. */
  resource: string;
}

/** What someone wants to do to the cluster. */
export type Change = { actor: Actor } & (
  PodRemoval | PodCreation | HostRemoval | Drain | ControlPlaneScaling | Write | Deletion
);

/** What evidence is gathered for. */
export type Question =
  | Change
  /** All that `check` and `dump` need. */
  | { type: 'survey' }
  /** What every Node's drain depends on, in a view that already holds every pod and budget. */
  | { type: 'plan' }
  /** What the drain of a Machine's Node would meet. That Node may be in a workload cluster, which is not yet read. */
  | { type: 'machine-drain'; machine: AnyMachine };
