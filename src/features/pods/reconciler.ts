import { causeOf } from '../../base/errors.ts';
import type { Runtime } from '../../engine/feature.ts';
import { isTransient } from '../../kube/api/errors.ts';
import { Controller, type Enqueue, type Result } from '../../kube/controller.ts';
import { Informer, keyOf, partsOf } from '../../kube/informer.ts';
import { isKind } from '../../kube/kinds.ts';
import { MANAGED } from '../../kube/marks.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import { readInto } from '../../kube/read.ts';
import { Store } from '../../kube/store.ts';
import { isCurrent } from '../../kube/view.ts';
import type { Attempts } from './attempts.ts';
import { isRouted, replicaSetOf } from './backends.ts';
import type { Gates } from './gates.ts';
import { gateDue, type Hold, holdOf, isDetached, newerOf, ruleOf } from './holds.ts';
import { servicesSelecting } from './protection.ts';
import { report } from './report.ts';
import { lifetimeOf, nextTransition } from './transition.ts';
import { deletePod, putBack, writeHold } from './writes.ts';

/** A hold depends on the clock, the modes and half a dozen kinds. Looking costs no request. */
const AGAIN = { requeueAfter: 250 };
/** The replica that began a hold sees it through. The others step in after this, so as not to double every write. */
const STANDBY_MS = 2000;
/** A new pod reaches a working watch well within this. */
const EXPECT_POD_MS = 2000;
const WATCH_KEY = '';
const FIRST_BACKOFF_MS = 10_000;
const CONFIRM_WITHIN_MS = 60_000;

/** Whether the guard's own namespace is being deleted, which leaves it moments in which to let everything go. */
export function isLeaving({ cluster, namespace }: Runtime): boolean {
  return cluster.view.get('Namespace', '', namespace)?.metadata.deletionTimestamp !== undefined;
}

/**
 * Sets gates and moves holds along, on every replica. It has a watch of its own on the guard's label, so that it
 * depends on no Service being protected.
 */
export class PodReconciler {
  readonly controller = new Controller({
    name: 'pods',
    workers: 16,
    longestBackoffMs: 2000,
    watch: (enqueue, signal) => this.#watch(enqueue, signal),
    reconcile: (key, signal) => this.#reconcile(key, signal),
  });

  readonly #labelled = new Store();
  /** The version of each pod that was last written against, until the watches show a later one. */
  readonly #written = new Map<string, string>();
  /** The pods that were put back, until they are seen to be routed. */
  readonly #returning = new Map<string, { hold: Hold; until: number }>();
  #informer: Informer | undefined;
  #expectedBy: number | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly gates: Gates,
    private readonly attempts: Attempts,
  ) {}

  /** Whether a pod that was gated now would be seen. */
  get watching(): boolean {
    const healthy = this.#informer?.filled === true && this.#informer.error === undefined;
    return healthy && isCurrent(this.#labelled, 'Pod', '', this.runtime.now());
  }

  /** A gated pod is about to be created. If the watch shows none, it may have gone silent, and is opened again. */
  expectPod(): void {
    this.#expectedBy ??= performance.now() + EXPECT_POD_MS;
    this.controller.enqueue(WATCH_KEY);
  }

  #watch(enqueue: Enqueue, signal: AbortSignal): void {
    const { client, now, cluster, log } = this.runtime;
    const notice = (objects: KubeObject[]): void => {
      for (const pod of objects) {
        if (isKind(pod, 'Pod') && (gateDue(pod) ?? holdOf(pod) ?? this.#written.has(keyOf(pod)))) enqueue(keyOf(pod));
      }
    };
    const informer = new Informer(
      { kind: 'Pod', labelSelector: MANAGED, fromCache: true },
      {
        client,
        now,
        store: this.#labelled,
        onChange: (pod) => {
          this.#expectedBy = undefined;
          notice(pod ? [pod] : this.#labelled.list('Pod'));
        },
        onError: (error) => log.debug({ cause: causeOf(error) }, 'the watch of gated pods failed; retrying'),
      },
    );
    this.#informer = informer;
    signal.addEventListener('abort', () => informer.stop());
    cluster.onChange(['Pod'], (_, pod) => notice(pod ? [pod] : cluster.view.list('Pod')), signal);
    cluster.onChange(
      ['Endpoints', 'EndpointSlice'],
      (namespace) => notice(this.#labelled.list('Pod', namespace)),
      signal,
    );
    cluster.onChange(['Namespace'], () => isLeaving(this.runtime) && notice(this.#labelled.list('Pod')), signal);
    notice(cluster.view.list('Pod'));
  }

  async #reconcile(key: string, signal: AbortSignal): Promise<Result> {
    if (key === WATCH_KEY) return this.#checkWatch();
    const cached = this.runtime.cluster.view.get('Pod', ...partsOf(key));
    const pod = newerOf(cached, this.#labelled.get('Pod', ...partsOf(key)));
    if (pod && this.#written.get(key) === pod.metadata.resourceVersion && isLive(pod)) return undefined;
    this.#written.delete(key);
    if (!pod || !isLive(pod)) return void this.#returning.delete(key);

    const hold = holdOf(pod);
    if (!hold) {
      if (!gateDue(pod)) return this.#confirm(key, pod);
      await this.gates.set(pod, signal);
    } else {
      // The other watch may be ahead of what the cache shows of the pod's siblings.
      const inStep = !cached || holdOf(cached) !== undefined;
      if (!inStep || !(await this.#advance(pod, hold, signal))) return AGAIN;
    }
    this.#written.set(key, pod.metadata.resourceVersion);
    return undefined;
  }

  /** Resolves with whether it tried a write, whose outcome the watches will bring. */
  async #advance(pod: Pod, hold: Hold, signal: AbortSignal): Promise<boolean> {
    const { runtime } = this;
    const { namespace, name, uid } = pod.metadata;
    const view = runtime.cluster.view.fork();
    // A pod is deleted for want of its ReplicaSet only on the API server's word.
    if (hold.owner && isDetached(hold) && !replicaSetOf(view, pod)) {
      await readInto(view, runtime, [{ kind: 'ReplicaSet', namespace, name: hold.owner.name }], signal);
    }
    const attempt = this.attempts.of(uid);
    const [now, settings] = [runtime.now(), runtime.config()];
    // Every replica notes it, since any may get the next request and only one will put the pod back.
    if (!hold.finish && now > hold.requestedAt + lifetimeOf(hold, settings) - 2 * AGAIN.requeueAfter) {
      attempt.lapsedRequestAt = hold.requestedAt;
    }
    const enforced = runtime.policyFor().enforces(ruleOf(hold)) && !isLeaving(runtime);
    const unroutedAt = hold.unroutedAt ?? (attempt.unrouted?.since === hold.since ? attempt.unrouted.at : undefined);
    const circumstances = { now, settings, enforced, admittedAt: attempt.admittedAt };
    const next = nextTransition(view, pod, { ...hold, unroutedAt }, circumstances);
    if (next?.type === 'note-routing' && hold.finish && hold.unroutedAt === undefined) {
      attempt.unrouted = { since: hold.since, at: next.unroutedAt };
      return false;
    }
    attempt.dueSince = (next ?? gateDue(pod)) ? (attempt.dueSince ?? now) : undefined;
    if (attempt.dueSince === undefined) return false;
    const began = attempt.began?.since === hold.since ? attempt.began : undefined;
    if (began ? began.writing : next?.type !== 'put-back' && now < attempt.dueSince + STANDBY_MS) return false;
    try {
      if (next?.type === 'put-back') {
        const ms = Math.min(settings.pods.maxWait, attempt.backoff ? 2 * attempt.backoff.ms : FIRST_BACKOFF_MS);
        if ((await this.#putBack(pod, hold, next.why, signal)) && next.refused)
          attempt.backoff = { ms, until: now + ms };
      } else if (next?.type === 'delete') {
        // As with a ReplicaSet's own deletions, a batch makes one series on the ReplicaSet.
        const object = (hold.ownerAsked && replicaSetOf(view, pod)) ?? pod;
        if (await deletePod(runtime, pod, signal))
          report(runtime, object, hold, 'delete', `deleted ${name}: ${next.why}.`);
      } else if (next?.type === 'note-routing') {
        await writeHold(runtime, pod, { ...hold, unroutedAt: next.unroutedAt }, signal);
      } else {
        await this.gates.set(pod, signal);
      }
    } catch (error) {
      if (isTransient(error) || next?.type === 'put-back') throw error;
      await this.#putBack(pod, hold, `its removal cannot go on (${causeOf(error)})`, signal);
    }
    return true;
  }

  async #putBack(pod: Pod, hold: Hold, why: string, signal: AbortSignal): Promise<boolean> {
    if (!(await putBack(this.runtime, pod, signal))) return false;
    report(this.runtime, pod, hold, 'put-back', `put ${pod.metadata.name} back: ${why}.`);
    if (hold.withdrawnBy) this.#returning.set(keyOf(pod), { hold, until: this.runtime.now() + CONFIRM_WITHIN_MS });
    return true;
  }

  #confirm(key: string, pod: Pod): Result {
    const { cluster, config, now } = this.runtime;
    const returning = this.#returning.get(key);
    if (!returning) return undefined;
    const services = servicesSelecting(cluster.view, pod, config());
    const routed = services.every(({ service }) => isRouted(cluster.view, service, pod));
    if (!routed && now() < returning.until) return AGAIN;
    this.#returning.delete(key);
    const outcome = routed
      ? 'is in rotation again.'
      : 'was put back a minute ago and is still not routed. Check its readiness and the endpoint controllers.';
    return report(this.runtime, pod, returning.hold, 'confirm', `${pod.metadata.name} ${outcome}`);
  }

  #checkWatch(): Result {
    if (this.#expectedBy === undefined) return undefined;
    const requeueAfter = this.#expectedBy - performance.now();
    if (requeueAfter > 0) return { requeueAfter };
    this.#expectedBy = undefined;
    return this.#informer?.reconnect();
  }
}
