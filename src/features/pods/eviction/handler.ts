import { LRUCache } from 'lru-cache';
import { formatDuration } from '../../../base/duration.ts';
import { sleep } from '../../../base/waiting.ts';
import type { Enforcement, Runtime } from '../../../engine/feature.ts';
import type { Context, Finding } from '../../../engine/rule.ts';
import { getObject } from '../../../kube/api/get.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { isBeingDrained } from '../../../kube/scheduling.ts';
import { otherBackends } from '../backends.ts';
import { isNeverHeld, type Removal } from '../callers.ts';
import { holdOf, newerOf } from '../holds.ts';
import { protectedServices, servicesSelecting, wantsSurge } from '../protection.ts';
import { podSettingsIn } from '../settings.ts';
import { FORGOTTEN_AFTER_MS } from './asked.ts';
import type { Batches } from './batches.ts';
import { findingsFor, ruleFor } from './findings.ts';
import { type EvictionStep, isAction, nextStep } from './step.ts';
import { writeHold } from './writes.ts';

/** On a healthy cluster this is enough to allow at the first try. */
const HOLD_MS = 3000;
/** A pod that may go this soon after is waited for, since a drain would come back only after 5 s. */
const OVERTIME_MS = 900;
/** In a burst, a review waits only for its batch. */
const PROMPT_MS = 1000;
const RENEW_AFTER_MS = 1000;
/** A cache that keeps disagreeing with the API server must not turn a review into a stream of requests. */
const MOST_DECISIONS = 3;
const LOOK_EVERY_MS = 50;
/** With this many backends on Nodes that nobody is draining, evictions that race cannot take them all. */
const PLENTY = 20;

interface Review {
  eviction: Removal;
  /** The latest that the cluster has shown of it. */
  pod: Pod;
  startedAt: number;
  answerBy: number;
  /** Whether the answer may be held while the pod makes progress. Otherwise it waits only for its batch. */
  mayHold: boolean;
  signal: AbortSignal;
}

/** Has an eviction's next step carried out, and holds the answer for a moment in case that is all it takes. */
export class EvictionHandler {
  #inFlight = 0;
  /** By UID: since when the guard has been answering "not yet" with no hold to count `maxWait` from. */
  readonly #blockedSince = new LRUCache<string, number>({ max: 10_000, ttl: FORGOTTEN_AFTER_MS });

  constructor(
    private readonly runtime: Runtime,
    private readonly batches: Batches,
  ) {}

  async enforce({ enforces, signal }: Enforcement, asked: Removal): Promise<Finding[] | undefined> {
    const { config, now } = this.runtime;
    const startedAt = now();
    if (!enforces('endpoint-withdrawal') && !enforces('last-backend')) return undefined;
    const pod = await this.#guardedPod(asked, signal);
    if (!pod) return undefined;
    const { uid = pod.metadata.uid, resourceVersion } = asked.preconditions ?? {};
    const eviction = { ...asked, preconditions: { uid, resourceVersion } };
    const { holds, reviews } = config().limits;
    const mayHold = this.#inFlight < holds;
    // A burst must not fill the server, which would let the rest of it through unchecked.
    const promptMs = this.#inFlight < reviews / 2 ? PROMPT_MS : 0;
    const answerBy = startedAt + (mayHold ? HOLD_MS : promptMs);
    const review = { eviction, pod, startedAt, answerBy, mayHold, signal };
    this.#inFlight++;
    try {
      const step = this.#limitedToMaxWait(await this.#follow(review), pod);
      return findingsFor(step, eviction, this.#context()).filter(({ rule }) => enforces(rule));
    } finally {
      this.#inFlight--;
    }
  }

  async #guardedPod({ namespace, name, actor }: Removal, signal: AbortSignal): Promise<Pod | undefined> {
    const { cluster, client, config } = this.runtime;
    const { view } = cluster;
    if (isNeverHeld(actor)) return undefined;
    let pod = view.get('Pod', namespace, name);
    // The cache leaves out unprotected pods, but it may also be behind.
    if (!pod && protectedServices(view, config()).has(namespace)) {
      const settings = { signal, timeoutMs: PROMPT_MS };
      pod = await getObject(client, 'Pod', { namespace, name }, settings).catch(() => undefined);
    }
    if (!pod || !isLive(pod)) return undefined;
    return servicesSelecting(view, pod, config()).length > 0 || wantsSurge(view, pod) ? pod : undefined;
  }

  /** Waits on the cache, and turns to the API server only to act, or before letting a pod go unheld. */
  async #follow(review: Review): Promise<EvictionStep> {
    const { eviction, signal } = review;
    const { cluster, now, policyFor } = this.runtime;
    let previous: Pending | undefined;
    let decisions = 0;
    for (;;) {
      review.pod = newerOf(cluster.view.get('Pod', eviction.namespace, eviction.name), review.pod) ?? review.pod;
      let step = nextStep(cluster.view, { ...eviction, pod: review.pod }, this.#context());
      // Not held again, since the caller may be gone: an operator has interrupted the drain and uncordoned the Node.
      const wasPutBack = previous?.hold !== undefined && !holdOf(review.pod);
      if (wasPutBack && isAction(step)) return { type: 'blocked', why: 'it was just put back' };
      // A rule that is not enforced waits for nothing. Any other step goes on, so that its batch counts the pod as gone.
      if (isPending(step) && !policyFor().enforces(ruleFor(step))) return step;
      if (!this.#cacheSuffices(step)) {
        const isOutOfTries = decisions === MOST_DECISIONS || now() >= review.answerBy;
        if (previous && isOutOfTries) return previous;
        decisions++;
        step = await this.#decide(review);
      }
      if (!isPending(step)) return step;
      review.pod = await this.#renew(step, review);
      const waitMs = worthWaitingMs(step, review.answerBy - now());
      if (!review.mayHold || waitMs <= 0 || signal.aborted) return step;
      await sleep(Math.min(waitMs, LOOK_EVERY_MS), signal);
      previous = step;
    }
  }

  /** A watch can lag or fall silent, so the cache decides only where being wrong costs little. */
  #cacheSuffices(step: EvictionStep): boolean {
    if (isPending(step)) return !isAction(step);
    if (step.type === 'sleeps' || step.type === 'unwithdrawable') return this.#hasPlentyBeside(step.pod);
    return step.type === 'budget' || step.type === 'settled' || step.type === 'overdue';
  }

  #hasPlentyBeside(pod: Pod): boolean {
    const { view } = this.runtime.cluster;
    return servicesSelecting(view, pod, this.runtime.config()).every(({ service }) => {
      const staying = otherBackends(view, service, pod).filter(({ spec }) => !isBeingDrained(view, spec.nodeName));
      return staying.length >= PLENTY;
    });
  }

  #decide({ eviction, pod, answerBy, signal }: Review): Promise<EvictionStep> {
    const late: EvictionStep = { type: 'blocked', why: 'the guard is still waiting for the API server' };
    const deadline = sleep(answerBy - this.runtime.now(), signal).then(() => late);
    return Promise.race([this.batches.request(eviction, pod), deadline]);
  }

  /** A renewal that fails lets the hold lapse, which puts the pod back. */
  async #renew({ pod, hold }: Pending, { startedAt, signal }: Review): Promise<Pod> {
    if (!hold || startedAt - hold.requestedAt < RENEW_AFTER_MS) return pod;
    const renewed = { ...hold, requestedAt: startedAt };
    const written = await writeHold(this.runtime, pod, renewed, signal).catch(() => undefined);
    return written ?? pod;
  }

  /** A hold has `maxWait` built in. A guard that cannot get as far as writing one has to keep the time itself. */
  #limitedToMaxWait(step: EvictionStep, { metadata: { uid } }: Pod): EvictionStep {
    if (step.type !== 'blocked' && !isAction(step)) {
      this.#blockedSince.delete(uid);
      return step;
    }
    const { now, settings } = this.#context();
    const { maxWait } = podSettingsIn(settings);
    const since = this.#blockedSince.get(uid) ?? now;
    this.#blockedSince.set(uid, since);
    if (now - since < maxWait) return step;
    const why = step.type === 'blocked' ? step.why : 'it keeps changing';
    return { type: 'unguarded', why: `${why}, and maxWait (${formatDuration(maxWait)}) has passed` };
  }

  #context(): Context {
    return { now: this.runtime.now(), settings: this.runtime.config() };
  }
}

type Pending = EvictionStep & { type: 'withdraw' | 'replace' | 'surge' | 'unrouting' | 'settling' };

/** Until the answer is due, or a little longer if the pod may go by then. */
function worthWaitingMs(step: Pending, dueInMs: number): number {
  const endsSoon = 'leftMs' in step && step.leftMs <= dueInMs + OVERTIME_MS;
  return endsSoon ? step.leftMs : dueInMs;
}

/** Whether the step may give way to another within moments. */
function isPending(step: EvictionStep): step is Pending {
  return ['withdraw', 'replace', 'surge', 'unrouting', 'settling'].includes(step.type);
}
