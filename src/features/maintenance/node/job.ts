// What the steps of a Node's maintenance share. None keeps any state of its own, so each can be interrupted and run again.
import { InputError } from '../../../base/errors.ts';
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import { getObject } from '../../../kube/api/get.ts';
import { list } from '../../../kube/api/list.ts';
import { pathOf } from '../../../kube/api/paths.ts';
import { isKind } from '../../../kube/kinds.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { apiServerUrls } from '../../../kube/routing.ts';
import type { Store } from '../../../kube/store.ts';
import { nearestTarget, type Target, targetName } from '../../../kube/target.ts';
import { type Removal, removalOf } from '../../../topology/removal.ts';
import { unread } from '../../control-plane/index.ts';
import { powerOff } from '../can-remove.ts';
import { type Patience, type Progress, waitFor } from './waiting.ts';

export interface JobResult {
  message: string;
  /** When a retired API server starts again by itself. */
  until?: string;
}

export class NodeJob {
  readonly name: string;
  readonly target: Target;

  constructor(
    readonly cluster: LiveCluster,
    /** The cluster and the Node as they were at the start. */
    readonly objects: Store,
    readonly node: Node,
    readonly patience: Patience,
  ) {
    this.name = node.metadata.name;
    this.target = { kind: 'Node', namespace: '', name: this.name };
    // The kubeconfig's address may be the very host that goes down.
    cluster.client.fallBackTo(apiServerUrls(objects));
  }

  static async open(cluster: LiveCluster, name: string, patience: Patience): Promise<NodeJob> {
    const objects = await cluster.read();
    const node = objects.get('Node', '', name);
    if (node) return new NodeJob(cluster, objects, node, patience);
    const target: Target = { kind: 'Node', namespace: '', name };
    const { because, others } = await cluster.explainAbsence(target, objects);
    if (because === 'unread') throw new InputError('permission denied: this user may not list nodes');
    throw new InputError(`${targetName(target)} not found.${nearestTarget(target, others)}`);
  }

  /** The Node as a control-plane host, read and probed afresh. Undefined for a worker. */
  async host(): Promise<Removal | undefined> {
    const change = powerOff(this.node);
    const removal = removalOf(await this.cluster.look(change, this.objects), change);
    const failure = removal && unread(removal.plane);
    if (failure) throw new Error(failure.message);
    return removal;
  }

  /** Rejects while there is none, as when a host is being installed anew. */
  async currentNode(): Promise<Node> {
    const node = await getObject(this.cluster.client, 'Node', this.node.metadata);
    if (!node) throw new Error(`there is no Node ${this.name}`);
    return node;
  }

  async pods(): Promise<Pod[]> {
    const { objects } = await list(this.cluster.client, { kind: 'Pod', fieldSelector: `spec.nodeName=${this.name}` });
    return objects.filter((object) => isKind(object, 'Pod'));
  }

  async patchNode(patch: object): Promise<void> {
    await this.cluster.client.patch(pathOf('Node', this.node), 'merge', patch);
  }

  waitFor(step: () => Promise<Progress>, limitMs: number = this.patience.limitMs): Promise<void> {
    return waitFor({ ...this.patience, limitMs }, step);
  }
}
