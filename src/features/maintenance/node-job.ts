// What `retire` and `restore` share. Neither keeps any state of its own, so each can be interrupted and run again.
import { formatDuration } from '../../base/duration.ts';
import { causeOf, InputError } from '../../base/errors.ts';
import { sleep } from '../../base/waiting.ts';
import type { LiveCluster } from '../../engine/cluster/live.ts';
import { hasStatus } from '../../kube/api/errors.ts';
import type { Node } from '../../kube/objects/hosts.ts';
import { apiServerUrls } from '../../kube/routing.ts';
import type { Store } from '../../kube/store.ts';
import { nearestTarget, type Target, targetName } from '../../kube/target.ts';
import { type Removal, removalOf } from '../../topology/removal.ts';
import { unread } from '../control-plane/index.ts';

export interface JobResult {
  message: string;
  /** When a retired API server starts again by itself. */
  until?: string;
}

export interface JobOptions {
  /** How long each wait may take. */
  limitMs: number;
  onWaiting(status: string): void;
}

/** The job cannot be done. */
export class JobFailure extends Error {}

export type Progress = { done: true } | { waitingFor: string };
export const DONE: Progress = { done: true };

const INTERVAL_MS = 1000;

export class NodeJob {
  private constructor(
    readonly cluster: LiveCluster,
    readonly target: Target,
    /** The cluster and the Node as they were at the start. */
    readonly objects: Store,
    readonly node: Node,
    private readonly options: JobOptions,
  ) {}

  static async open(cluster: LiveCluster, name: string, options: JobOptions): Promise<NodeJob> {
    const target: Target = { kind: 'Node', namespace: '', name };
    const objects = await cluster.read();
    const node = objects.get('Node', '', name);
    if (!node) {
      const { because, others } = await cluster.explainAbsence(target, objects);
      if (because === 'unread') throw new InputError('permission denied: this user may not list nodes');
      throw new InputError(`${targetName(target)} not found.${nearestTarget(target, others)}`);
    }
    // The kubeconfig's address may be the very host that goes down.
    cluster.client.fallBackTo(apiServerUrls(objects));
    return new NodeJob(cluster, target, objects, node, options);
  }

  /** The Node as a control-plane host, read and probed afresh. Undefined for a worker. */
  async host(): Promise<Removal | undefined> {
    const actor = { username: 'retire', groups: [], command: true } as const;
    const change = { type: 'remove-host', step: 'power-off', node: this.node, actor } as const;
    const removal = removalOf(await this.cluster.look(change, this.objects), change);
    const failure = removal && unread(removal.plane);
    if (failure) throw new Error(failure.message);
    return removal;
  }

  /** Waits through the loss of an API server too, since that is what maintenance brings. */
  async waitFor(step: () => Promise<Progress>, limitMs: number = this.options.limitMs): Promise<void> {
    for (const deadline = performance.now() + limitMs; ; await sleep(INTERVAL_MS)) {
      const progress = await step().catch((error: unknown): Progress => {
        if (isLasting(error)) throw error;
        return { waitingFor: causeOf(error) };
      });
      if ('done' in progress) return;
      const { waitingFor } = progress;
      if (performance.now() >= deadline)
        throw new JobFailure(`gave up after ${formatDuration(limitMs)}: ${waitingFor}`);
      this.options.onWaiting(waitingFor.split('\n')[0] ?? waitingFor);
    }
  }
}

function isLasting(error: unknown): boolean {
  const forbidden = hasStatus(error, 403) && !causeOf(error).includes('admission webhook');
  return forbidden || error instanceof InputError || error instanceof JobFailure;
}
