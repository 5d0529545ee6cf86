import { causeOf } from '../../../base/errors.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { Controller, type Enqueue, type Result } from '../../../kube/controller.ts';
import { Informer, keyOf, partsOf } from '../../../kube/informer.ts';
import { isKind } from '../../../kube/kinds.ts';
import { MANAGED } from '../../../kube/marks.ts';
import type { KubeObject } from '../../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { Store } from '../../../kube/store.ts';
import { isRouted } from '../backends.ts';
import { askedOf, type Hold, holdOf, newerOf, ruleOf } from '../holds.ts';
import { isLeaving } from '../leaving.ts';
import { needsGateOpened, openGate } from '../old-gate.ts';
import { servicesSelecting } from '../protection.ts';
import { isForgotten } from './asked.ts';
import { report } from './report.ts';
import { nextTransition, surplusOf, type Transition } from './transition.ts';
import { forgetAsked, markSurplus, putBack, writeHold } from './writes.ts';

/** A hold depends on the clock, the modes and half a dozen kinds. Looking costs no request. */
const AGAIN = { requeueAfter: 250 };
const CONFIRM_WITHIN_MS = 60_000;

/**
 * Moves holds along, on every replica. It has a watch of its own on the guard's label, so that it depends on no Service
 * being protected.
 */
export class HoldReconciler {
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

  constructor(private readonly runtime: Runtime) {}

  #watch(enqueue: Enqueue, signal: AbortSignal): void {
    const { client, now, cluster, log } = this.runtime;
    const needsWork = (pod: Pod): boolean => {
      const isMarked = holdOf(pod) !== undefined || askedOf(pod) !== undefined;
      return isMarked || needsGateOpened(pod) || this.#written.has(keyOf(pod));
    };
    const notice = (objects: KubeObject[]): void => {
      for (const pod of objects) if (isKind(pod, 'Pod') && needsWork(pod)) enqueue(keyOf(pod));
    };
    const informer = new Informer(
      { kind: 'Pod', labelSelector: MANAGED, fromCache: true },
      {
        client,
        now,
        store: this.#labelled,
        onChange: (pod) => notice(pod ? [pod] : this.#labelled.list('Pod')),
        onError: (error) => log.debug({ cause: causeOf(error) }, 'the watch of held pods failed; retrying'),
      },
    );
    signal.addEventListener('abort', () => informer.stop());
    cluster.onChange(['Pod'], (_, pod) => notice(pod ? [pod] : cluster.view.list('Pod')), signal);
    cluster.onChange(
      ['Endpoints', 'EndpointSlice'],
      (namespace) => notice(this.#labelled.list('Pod', namespace)),
      signal,
    );
    notice(cluster.view.list('Pod'));
  }

  async #reconcile(key: string, signal: AbortSignal): Promise<Result> {
    const { runtime } = this;
    const cached = runtime.cluster.view.get('Pod', ...partsOf(key));
    const pod = newerOf(cached, this.#labelled.get('Pod', ...partsOf(key)));
    if (!pod || !isLive(pod)) {
      this.#written.delete(key);
      this.#returning.delete(key);
      return undefined;
    }
    const isBehindOwnWrite = this.#written.get(key) === pod.metadata.resourceVersion;
    if (isBehindOwnWrite) return undefined;
    this.#written.delete(key);

    const hold = holdOf(pod);
    const asked = askedOf(pod);
    if (needsGateOpened(pod)) {
      await openGate(runtime, pod, signal);
    } else if (hold) {
      // The watch on the label may be ahead of what the cache shows of the pod's siblings and its Node.
      if (cached && !holdOf(cached)) return AGAIN;
      const transition = this.#transitionOf(pod, hold);
      if (transition.type === 'stay') return AGAIN;
      await this.#apply(transition, pod, hold, signal);
    } else if (asked && isForgotten(runtime.cluster.view, pod, asked, runtime.now())) {
      await forgetAsked(runtime, pod, signal);
    } else {
      this.#confirmReturn(pod);
      return asked || this.#returning.has(key) ? AGAIN : undefined;
    }
    this.#written.set(key, pod.metadata.resourceVersion);
    // The watches may have shown the outcome already.
    return AGAIN;
  }

  #transitionOf(pod: Pod, hold: Hold): Transition {
    const { cluster, config, now, policyFor } = this.runtime;
    const enforced = policyFor().enforces(ruleOf(hold)) && !isLeaving(this.runtime);
    if (!enforced) return { type: 'put-back', why: 'its rule is no longer enforced' };
    return nextTransition(cluster.view, pod, hold, { now: now(), settings: config() });
  }

  async #apply(transition: Transition, pod: Pod, hold: Hold, signal: AbortSignal): Promise<void> {
    const { runtime } = this;
    if (transition.type === 'note-routing') {
      await writeHold(runtime, pod, { ...hold, unroutedAt: transition.unroutedAt }, signal);
    } else if (transition.type === 'put-back') {
      const surplus = surplusOf(runtime.cluster.view, pod, hold);
      if (surplus) await markSurplus(runtime, surplus, signal);
      const written = await putBack(runtime, pod, transition.asked, signal);
      if (!written) return;
      report(runtime, pod, hold, 'put-back', `put ${pod.metadata.name} back: ${transition.why}.`);
      if (hold.withdrawnBy) this.#returning.set(keyOf(pod), { hold, until: runtime.now() + CONFIRM_WITHIN_MS });
    }
  }

  #confirmReturn(pod: Pod): void {
    const { cluster, config, now } = this.runtime;
    const returning = this.#returning.get(keyOf(pod));
    if (!returning) return;
    const services = servicesSelecting(cluster.view, pod, config());
    const routed = services.every(({ service }) => isRouted(cluster.view, service, pod));
    if (!routed && now() < returning.until) return;
    this.#returning.delete(keyOf(pod));
    const outcome = routed
      ? 'is in rotation again.'
      : 'was put back a minute ago and is still not routed. Check its readiness and the endpoint controllers.';
    report(this.runtime, pod, returning.hold, 'confirm', `${pod.metadata.name} ${outcome}`);
  }
}
