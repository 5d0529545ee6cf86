import { within } from '../../../base/waiting.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { Controller, type Result } from '../../../kube/controller.ts';
import { keyOf } from '../../../kube/informer.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { type ClusterRef, clusterRefOf, machinesOf } from '../../../topology/locate.ts';
import { dropHook, hasOwnHook, RETIREMENT, setHook } from './annotations.ts';
import { conditionsOf, HEALTH_CONDITIONS } from './conditions.ts';
import { type DeletionReview, HOOK_KINDS, hookFor, machineAt, reviewDeletion } from './wanted.ts';

const REVIEW_MS = 10_000;
/** How soon a refused rollout resumes after its repair. */
const WHILE_HOOKED_MS = 5000;
const WHILE_UNHEALTHY_MS = 15_000;
/** The rules that say a removal would do harm. The others only put removals in order. */
const HARM_RULES = ['etcd-quorum', 'etcd-divergence', 'apiserver-rotation'];

/** Puts the hook on the Machines whose removal is unsafe, and takes it off again. A healthy cluster costs no request. */
export class HookController {
  readonly controller = new Controller({
    name: 'machine-hooks',
    workers: 8,
    longestBackoffMs: 30_000,
    watch: (_, signal) => this.#watch(signal),
    reconcile: (key, signal) => this.#reconcile(key, signal),
  });
  /** The keys of Machines that are to be reviewed although Cluster API sees nothing wrong. */
  readonly #suspected = new Set<string>();

  constructor(private readonly runtime: Runtime) {}

  /** For a fault that no condition shows, such as members that hold different data. */
  readonly suspect = (cluster: ClusterRef): void => {
    for (const machine of machinesOf(this.runtime.cluster.view, cluster)) {
      this.#suspected.add(keyOf(machine));
      this.controller.enqueue(keyOf(machine));
    }
  };

  #watch(signal: AbortSignal): void {
    const { cluster: cache } = this.runtime;
    const enqueue = (machines: readonly Machine[]): void => {
      for (const machine of machines) {
        this.controller.enqueue(keyOf(machine), missedHook(machine) ? 0 : WHILE_HOOKED_MS);
      }
    };
    cache.onChange(
      ['Machine'],
      (_, changed) => {
        const cluster = changed && clusterRefOf(cache.view, changed);
        enqueue(cluster ? machinesOf(cache.view, cluster) : cache.view.list('Machine'));
      },
      signal,
    );
    enqueue(cache.view.list('Machine'));
  }

  async #reconcile(key: string, signal: AbortSignal): Promise<Result> {
    const { cluster: cache, client } = this.runtime;
    const isSuspected = this.#suspected.delete(key);
    const machine = machineAt(cache.view, key);
    if (!machine) return undefined;
    // Once it is deleting and has had the hook, it is the retirement controller's.
    if (machine.metadata.deletionTimestamp && !missedHook(machine)) return undefined;
    const isUnhealthy = hasUnhealthyMachine(cache.view, machine);
    const deservesReview = hasOwnHook(machine) || missedHook(machine) || isUnhealthy || isSuspected;
    if (!deservesReview) return undefined;
    if (!HOOK_KINDS.every((kind) => cache.view.covers(kind))) return { requeueAfter: WHILE_HOOKED_MS };

    const hook = await this.#hookNeededBy(machine, signal);
    if (hook) {
      await setHook(client, machine, hook);
      return { requeueAfter: WHILE_HOOKED_MS };
    }
    if (hasOwnHook(machine)) await dropHook(client, machine);
    return isUnhealthy ? { requeueAfter: WHILE_UNHEALTHY_MS } : undefined;
  }

  /** The name of the hook that the Machine should carry now, if any. */
  async #hookNeededBy(machine: Machine, signal: AbortSignal): Promise<string | undefined> {
    const { cluster: cache, config, now } = this.runtime;
    if (!hookFor(cache.view, config(), now(), machine)) return undefined;
    const review = await within(REVIEW_MS, signal, (bounded) => reviewDeletion(this.runtime, machine, bounded));
    // Only the fresh view shows whether the workload cluster is out of reach.
    return needsHook(machine, review) ? hookFor(review.view, config(), now(), machine) : undefined;
  }
}

export function needsHook(machine: Machine, { removal, refusals, policy }: DeletionReview): boolean {
  if (!removal) return false;
  if (machine.metadata.deletionTimestamp) return true;
  if (policy.override) return false;
  if (hasOwnHook(machine)) return refusals.length > 0;
  // Removing a lone member is always unsafe, so such a Machine would carry the hook for ever.
  if (removal.plane.voters.length < 2) return false;
  return refusals.some(({ rule, verdict }) => HARM_RULES.includes(rule) && verdict !== 'unknown');
}

/** Its deletion got past the webhook, which fails open. */
function missedHook(machine: Machine): boolean {
  const { deletionTimestamp, annotations } = machine.metadata;
  return deletionTimestamp !== undefined && !hasOwnHook(machine) && !(RETIREMENT in annotations);
}

/** By Cluster API's own account of this Machine's control plane. */
function hasUnhealthyMachine(view: ClusterView, machine: Machine): boolean {
  const cluster = clusterRefOf(view, machine);
  const conditions = cluster ? machinesOf(view, cluster).flatMap(conditionsOf) : [];
  return conditions.some(({ type, status }) => HEALTH_CONDITIONS.includes(type) && status !== 'True');
}
