import pLimit from 'p-limit';
import { causeOf } from '../../base/errors.ts';
import { backoff, Bell, sleep, within } from '../../base/waiting.ts';
import type { Runtime } from '../../engine/feature.ts';
import { Informer } from '../../kube/informer.ts';
import { MANAGED } from '../../kube/marks.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import { Store } from '../../kube/store.ts';
import { isCurrent } from '../../kube/view.ts';
import { gateDue, holdOf } from './holds.ts';
import { Permission } from './permission.ts';
import { needsTending, tend } from './tending.ts';
import { turnGate } from './writes.ts';

/** A new pod reaches a working watch well within this. */
const EXPECT_POD_MS = 2000;

/**
 * Looks after every pod that carries the guard's label, on every replica: sets gates, finishes deletions, and puts
 * back what nobody wants removed any more. It has a watch of its own, so it depends on no Service being protected.
 */
export class Keeper {
  readonly #marked = new Store();
  readonly #bell = new Bell();
  readonly #busy = new Set<string>();
  /** Pods whose last write failed, by UID. */
  readonly #failures = new Map<string, number>();
  readonly #limit = pLimit(16);
  readonly #permission: Permission;
  #feed: Informer | undefined;
  #expectedBy: number | undefined;

  constructor(private readonly runtime: Runtime) {
    this.#permission = new Permission(runtime.client);
  }

  /** Whether a gate that was added now would be set. */
  async canSetGates(namespace: string): Promise<boolean> {
    const watching =
      this.#feed?.filled && this.#feed.error === undefined && isCurrent(this.#marked, 'Pod', '', this.runtime.now());
    return watching === true && this.#failures.size === 0 && (await this.#permission.isGranted(namespace));
  }

  /** A gated pod is about to be created. If the watch shows none, it has gone silent, and is started again. */
  expectPod(): void {
    this.#expectedBy ??= performance.now() + EXPECT_POD_MS;
    this.#bell.ring();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { client, now, cluster, log } = this.runtime;
    const feed = new Informer(
      { kind: 'Pod', labelSelector: MANAGED, fromCache: true },
      {
        client,
        now,
        store: this.#marked,
        onChange: () => {
          this.#expectedBy = undefined;
          this.#bell.ring();
        },
        onError: (error) => log.debug({ cause: causeOf(error) }, 'the watch of gated pods failed; retrying'),
      },
    );
    this.#feed = feed;
    const stopListening = cluster.onChange(['Endpoints', 'EndpointSlice', 'ReplicaSet'], this.#bell.ring);
    try {
      while (!signal.aborted) {
        if (this.#expectedBy !== undefined && performance.now() > this.#expectedBy) {
          this.#expectedBy = undefined;
          feed.retarget(feed.query);
        }
        const holding = this.#sweep(signal);
        await this.#bell.wait(holding || this.#expectedBy !== undefined ? 100 : 5000, signal);
      }
    } finally {
      stopListening();
      feed.stop();
    }
  }

  /** Starts work on each pod that needs it. Returns whether any pod is held, and so has a deadline coming. */
  #sweep(signal: AbortSignal): boolean {
    const pods = this.#marked.list('Pod').filter((pod) => isLive(pod) && (gateDue(pod) ?? holdOf(pod)));
    const pending = new Set(pods.map(({ metadata }) => metadata.uid));
    for (const uid of this.#failures.keys()) if (!pending.has(uid)) this.#failures.delete(uid);
    for (const pod of pods) {
      if (!this.#busy.has(pod.metadata.uid) && (gateDue(pod) || needsTending(this.runtime, pod)))
        void this.#work(pod, signal);
    }
    return pods.length > 0;
  }

  async #work(pod: Pod, outer: AbortSignal): Promise<void> {
    const { uid } = pod.metadata;
    this.#busy.add(uid);
    try {
      const settled = await this.#limit(() =>
        within(10_000, outer, async (signal) =>
          gateDue(pod) ? Boolean(await turnGate(this.runtime, pod, signal)) : tend(this.runtime, pod, signal, outer),
        ),
      );
      this.#failures.delete(uid);
      // The watch has yet to show this write, or the one that beat it.
      await sleep(settled ? 20 : 50, outer);
    } catch (error) {
      const failures = this.#failures.get(uid) ?? 0;
      this.#failures.set(uid, failures + 1);
      if (failures === 0 && !outer.aborted)
        this.runtime.log.warn({ object: nameOf(pod), cause: causeOf(error) }, 'could not update a pod; retrying');
      await sleep(backoff(failures, 2000), outer);
    } finally {
      this.#busy.delete(uid);
      this.#bell.ring();
    }
  }
}
