import { formatDuration } from '../../base/duration.ts';
import { sleep } from '../../base/waiting.ts';
import type { Enforcement, Runtime } from '../../engine/feature.ts';
import { type Context, type Finding, worstOf } from '../../engine/rule.ts';
import { getObject } from '../../kube/api/get.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import type { Attempt, Attempts } from './attempts.ts';
import { findingsFor, ruleFor } from './findings.ts';
import { newerOf } from './holds.ts';
import { renewed } from './new-hold.ts';
import { isNeverHeld, isOwner } from './parties.ts';
import { protectedServices, servicesSelecting, wantsSurge } from './protection.ts';
import { isAction, nextStep, type Removal, type Step } from './step.ts';
import type { Withdrawals } from './withdrawals.ts';
import { writeHold } from './writes.ts';

/** On a healthy cluster this is enough to allow at the first try. */
const HOLD_MS = 3000;
/** A pod that will have settled this soon after is waited for, since a drain would come back only after 5 s. */
const OVERTIME_MS = 900;
/** A controller has five workers for the whole cluster, so it waits only for the hold to be written. */
const PROMPT_MS = 1000;
const RENEW_AFTER_MS = 1000;
/** A cache that keeps disagreeing with the API server must not turn a review into a stream of requests. */
const MOST_DECISIONS = 3;
const LOOK_EVERY_MS = 50;

interface Review {
  removal: Removal;
  /** The latest that the cluster has shown of it. The review's own copy could have been written by anyone. */
  pod: Pod;
  attempt: Attempt;
  startedAt: number;
  until: number;
  signal: AbortSignal;
}

/** Has a removal's next step carried out, and holds the answer for a moment in case that is all it takes. */
export class RemovalHandler {
  #inFlight = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly withdrawals: Withdrawals,
    private readonly attempts: Attempts,
  ) {}

  async enforce({ enforces, signal }: Enforcement, asked: Removal): Promise<Finding[] | undefined> {
    const { config, now } = this.runtime;
    const startedAt = now();
    const enforcing = enforces('endpoint-withdrawal') || enforces('last-backend');
    const pod = enforcing && (await this.#guardedPod(asked, signal));
    if (!pod) return undefined;
    const { uid = (asked.pod ?? pod).metadata.uid, resourceVersion } = asked.preconditions ?? {};
    const removal = { ...asked, pod: undefined, preconditions: { uid, resourceVersion } };
    const { holds, reviews } = config().limits;
    const patient = !isOwner(removal.actor) && this.#inFlight < holds;
    // A burst must not fill the server, which would let the rest of it through unchecked.
    const until = startedAt + (patient ? HOLD_MS : this.#inFlight < reviews / 2 ? PROMPT_MS : 0);
    const review = { removal, pod, attempt: this.attempts.of(pod.metadata.uid), startedAt, until, signal };
    this.#inFlight++;
    try {
      const step = this.#bounded(await this.#follow(review, patient), review);
      const findings = findingsFor(step, removal, this.#context()).filter(({ rule }) => enforces(rule));
      if (worstOf(findings) === 'allow') review.attempt.admittedAt = now();
      return findings;
    } finally {
      this.#inFlight--;
    }
  }

  async #guardedPod({ namespace, name, actor, pod: reviewed }: Removal, signal: AbortSignal): Promise<Pod | undefined> {
    const { cluster, client, config } = this.runtime;
    const { view } = cluster;
    const isGuarded = (pod: Pod): boolean =>
      isLive(pod) && (servicesSelecting(view, pod, config()).length > 0 || wantsSurge(view, pod));
    if (isNeverHeld(actor) || (reviewed && !isGuarded(reviewed))) return undefined;
    let pod = view.get('Pod', namespace, name);
    // The cache leaves out unprotected pods, but it may also be behind.
    if (!pod && protectedServices(view, config()).has(namespace)) {
      pod = await getObject(client, 'Pod', { namespace, name }, { signal, timeoutMs: PROMPT_MS }).catch(
        () => undefined,
      );
    }
    return pod && isGuarded(pod) ? pod : undefined;
  }

  /** Waits on the cache, and turns to the API server only to act, or before letting a pod go unheld. */
  async #follow(review: Review, patient: boolean): Promise<Step> {
    const { removal, signal } = review;
    const { cluster, now, policyFor } = this.runtime;
    let previous: Step | undefined;
    for (let decisions = 0; ;) {
      review.pod = newerOf(cluster.view.get('Pod', removal.namespace, removal.name), review.pod) ?? review.pod;
      let step = nextStep(cluster.view, { ...removal, pod: review.pod }, this.#context());
      if (step.type !== 'free' && !policyFor().enforces(ruleFor(step))) return step;
      if (!cacheSuffices(step, removal)) {
        if (previous && (decisions === MOST_DECISIONS || now() >= review.until)) return previous;
        decisions++;
        step = await this.#decide(step, review);
      }
      if (!isPending(step)) return step;
      review.pod = await this.#renew(step, review);
      const left = review.until - now();
      const pause = step.type === 'settling' && step.leftMs <= left + OVERTIME_MS ? step.leftMs : left;
      if (!patient || pause <= 0 || signal.aborted) return step;
      await sleep(Math.min(pause, LOOK_EVERY_MS), signal);
      previous = step;
    }
  }

  async #decide(expected: Step, { removal, pod, attempt, until, signal }: Review): Promise<Step> {
    const now = this.runtime.now();
    if (isAction(expected) && attempt.backoff && now < attempt.backoff.until) {
      const left = formatDuration(attempt.backoff.until - now);
      return { type: 'blocked', why: `something else refused its removal, so it stays in rotation for ${left} more` };
    }
    const late: Step = { type: 'blocked', why: 'the guard is still waiting for the API server' };
    return Promise.race([this.withdrawals.request(removal, pod), sleep(until - now, signal).then(() => late)]);
  }

  /** A renewal that fails lets the hold lapse, which puts the pod back. */
  async #renew({ pod, hold }: Pending, { removal, startedAt, signal }: Review): Promise<Pod> {
    if (!hold || hold.finish || startedAt - hold.requestedAt < RENEW_AFTER_MS) return pod;
    const written = await writeHold(this.runtime, pod, renewed(hold, removal, startedAt), signal).catch(
      () => undefined,
    );
    return written ?? pod;
  }

  /** A hold has `maxWait` built in. A guard that cannot get as far as writing one has to keep the time itself. */
  #bounded(step: Step, { attempt }: Review): Step {
    const { now, settings } = this.#context();
    const { maxWait } = settings.pods;
    const since = attempt.blocked && now - attempt.blocked.last < maxWait ? attempt.blocked.since : now;
    const stuck = step.type === 'blocked' || isAction(step);
    attempt.blocked = stuck ? { since, last: now } : undefined;
    if (!stuck || now - since < maxWait) return step;
    const why = step.type === 'blocked' ? step.why : 'it keeps changing';
    return { type: 'unguarded', why: `${why}, and maxWait (${formatDuration(maxWait)}) has passed` };
  }

  #context(): Context {
    return { now: this.runtime.now(), settings: this.runtime.config() };
  }
}

type Pending = Step & { type: 'withdraw' | 'replace' | 'surge' | 'unrouting' | 'settling' };

/** Whether the step may give way to another within moments. */
function isPending(step: Step): step is Pending {
  return ['withdraw', 'replace', 'surge', 'unrouting', 'settling'].includes(step.type);
}

/** A watch can lag or fall silent, so the cache decides only to go on waiting, or to end a wait that has run its course. */
function cacheSuffices(step: Step, { actor }: Removal): boolean {
  if (step.type === 'free') return isOwner(actor);
  return isPending(step) ? !isAction(step) : ['budget', 'settled', 'overdue'].includes(step.type);
}
