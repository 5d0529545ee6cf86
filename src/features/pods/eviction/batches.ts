import pLimit from 'p-limit';
import { causeOf } from '../../../base/errors.ts';
import { sleep, within } from '../../../base/waiting.ts';
import type { Runtime } from '../../../engine/feature.ts';
import type { Context } from '../../../engine/rule.ts';
import { ApiError, hasStatus, isTransient } from '../../../kube/api/errors.ts';
import { Controller, type Result } from '../../../kube/controller.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { readInto } from '../../../kube/read.ts';
import { reserve, unreserve } from '../../../kube/reservation.ts';
import type { Store } from '../../../kube/store.ts';
import type { Removal } from '../callers.ts';
import { encodeHold, HOLD, type Hold } from '../holds.ts';
import { replicaSetOf } from '../owners.ts';
import { serviceName } from '../protection.ts';
import { surroundingsOf } from '../queries.ts';
import { peersInBudgetsLeft } from './budget.ts';
import { ruleFor } from './findings.ts';
import { holdFor } from './new-hold.ts';
import { report } from './report.ts';
import { type Action, type EvictionStep, FREE, isAction, nextStep } from './step.ts';
import { dryRunEviction, nudge, putBack, writeHold } from './writes.ts';

/** A batch ends well before its reservation does, so that only a dead replica's ever expires. */
const BATCH_MS = 6000;
const RESERVED_SECONDS = 8;
const RESERVATION_RETRY_MS = 100;
/** An eviction that was admitted reaches its pod well within this, unless something else refuses it. */
const EVICTED_WITHIN_MS = 2000;
const LOOK_EVERY_MS = 20;

interface Request {
  eviction: Removal;
  /** As last seen, which tells what to read. */
  pod: Pod;
  decision: Promise<EvictionStep>;
  decide(step: EvictionStep): void;
}

/** A hold that a batch has decided on, and has yet to write. */
interface PlannedHold {
  request: Request;
  step: Action;
  hold: Hold;
}

/**
 * Decides evictions on a fresh read, a namespace's batch at a time. The namespace stays reserved until the holds are
 * written and the admitted pods are terminating, so that two pods never go each on the strength of the other.
 */
export class Batches {
  readonly controller = new Controller({
    name: 'withdrawals',
    workers: 16,
    watch: (_, signal) => signal.addEventListener('abort', () => this.#requests.clear()),
    reconcile: (namespace, signal) => this.#reconcile(namespace, signal),
  });

  readonly #requests = new Map<string, Request>();
  readonly #limit = pLimit(32);

  constructor(private readonly runtime: Runtime) {}

  /** Judges the eviction, acts, and resolves with the step that follows. A retry joins the first try. */
  request(eviction: Removal, pod: Pod): Promise<EvictionStep> {
    const key = JSON.stringify(eviction);
    const known = this.#requests.get(key);
    if (known) return known.decision;
    let resolve: (step: EvictionStep) => void;
    const decision = new Promise<EvictionStep>((settle) => (resolve = settle));
    const decide = (step: EvictionStep): void => {
      if (this.#requests.get(key)?.decision === decision) this.#requests.delete(key);
      resolve(step);
    };
    this.#requests.set(key, { eviction, pod, decision, decide });
    this.controller.enqueue(eviction.namespace);
    return decision;
  }

  async #reconcile(namespace: string, outer: AbortSignal): Promise<Result> {
    const { runtime } = this;
    const waiting = (): Request[] =>
      [...this.#requests.values()].filter(({ eviction }) => eviction.namespace === namespace);
    const claim = { namespace: runtime.namespace, name: `namespace.${namespace}`, holder: runtime.identity };
    let batch = waiting();
    if (batch.length === 0) return;
    return within(BATCH_MS, outer, async (signal) => {
      try {
        const reservation = await reserve(runtime, { ...claim, seconds: RESERVED_SECONDS }, signal);
        if (!reservation.won) return { requeueAfter: RESERVATION_RETRY_MS };
        batch = waiting();
        // A reservation that cannot be given up expires.
        await this.#run(batch, signal).finally(() => unreserve(runtime, reservation.lease).catch(() => undefined));
      } catch (error) {
        for (const request of batch) request.decide(stepAfter(error));
      }
      return undefined;
    });
  }

  async #run(batch: Request[], signal: AbortSignal): Promise<void> {
    const { runtime } = this;
    const view = runtime.cluster.view.fork();
    const pods = batch.map(({ pod }) => pod);
    const hasReadAll = await readInto(view, runtime, surroundingsOf(view, pods, runtime.config()), signal);
    if (!hasReadAll) throw new ApiError(403, `it may not list ${view.gaps.at(-1)?.what}`);
    const objections = await Promise.all(
      batch.map((request) => this.#limit(() => this.#rehearse(view, request, signal))),
    );
    const { holding, admitted } = this.#judgeInOrder(view, batch, objections);
    await Promise.all(
      holding.map(async (planned) => {
        const step = await this.#limit(() => this.#hold(view, planned, signal)).catch(stepAfter);
        planned.request.decide(step);
      }),
    );
    // The disruption controller counts again only when a pod that a budget still selects changes. If no replacement
    // comes, the budget would go on counting a pod that lost its label, even once that is gone.
    const peers = holding.flatMap(({ step, hold }) => peersInBudgetsLeft(view, withHold(step.pod, hold)));
    await Promise.all([...new Set(peers)].map((peer) => nudge(runtime, peer)));
    await this.#untilTerminating(admitted, signal);
  }

  /** Judges each request as if those before it had been carried out, and answers those that need no hold. */
  #judgeInOrder(
    view: Store,
    batch: readonly Request[],
    objections: readonly (EvictionStep | undefined)[],
  ): { holding: PlannedHold[]; admitted: Pod[] } {
    const { policyFor, now } = this.runtime;
    const holding: PlannedHold[] = [];
    const admitted: Pod[] = [];
    for (const [index, request] of batch.entries()) {
      const step = objections[index] ?? nextStep(view, request.eviction, this.#context());
      if (isAction(step) && policyFor().enforces(ruleFor(step))) {
        const hold = holdFor(view, step, request.eviction, this.#context());
        view.put('Pod', withHold(step.pod, hold));
        holding.push({ request, step, hold });
        continue;
      }
      if (step.type === 'sleeps' || step.type === 'unwithdrawable') {
        view.put('Pod', asTerminating(step.pod, now()));
        admitted.push(step.pod);
      }
      request.decide(step);
    }
    return { holding, admitted };
  }

  /** Tries a dry run where a hold is called for. Resolves with the step to answer by, if the eviction would fail anyway. */
  async #rehearse(view: Store, { eviction }: Request, signal: AbortSignal): Promise<EvictionStep | undefined> {
    const step = nextStep(view, eviction, this.#context());
    try {
      // A ReplicaSet that is left failing backs off, and would be slow to replace the pod once it has gone.
      if (step.type === 'irreplaceable' && step.hold) {
        const written = await putBack(this.runtime, step.pod, undefined, signal);
        if (written) report(this.runtime, step.pod, step.hold, 'put-back', `put ${eviction.name} back: ${step.why}.`);
      }
      if (isAction(step)) await dryRunEviction(this.runtime, step.pod, signal);
      return undefined;
    } catch (error) {
      if (hasStatus(error, 404, 409)) return FREE;
      // The API server asks the budget last, so every webhook has agreed. The replacement will satisfy the budget.
      const awaitsBudget = 'budget' in step && step.budget !== undefined;
      const isBudgetsRefusal = hasStatus(error, 429) && /disruption budget/.test(error.message);
      return awaitsBudget && isBudgetsRefusal ? undefined : stepAfter(error);
    }
  }

  async #hold(view: Store, { request, step, hold }: PlannedHold, signal: AbortSignal): Promise<EvictionStep> {
    const { runtime } = this;
    const { eviction } = request;
    const held = await writeHold(runtime, step.pod, hold, signal, replicaSetOf(view, step.pod));
    if (!held) return step;
    view.put('Pod', held);
    const { name, actor } = eviction;
    if (step.type === 'withdraw') {
      const message = `withdrew ${name} from Service ${serviceName(step.via)} by removing its label ${step.labels.join(', ')}.`;
      report(runtime, held, hold, 'withdraw', message, actor.username);
    } else if (step.detach) {
      const message = `detached ${name} from ReplicaSet ${hold.owner?.name}, so that a replacement starts while it serves.`;
      report(runtime, held, hold, 'detach', message, actor.username);
    }
    return nextStep(view, eviction, this.#context());
  }

  async #untilTerminating(pods: readonly Pod[], signal: AbortSignal): Promise<void> {
    const { cluster, now } = this.runtime;
    const isStillLive = ({ metadata }: Pod): boolean => {
      const cached = cluster.view.get('Pod', metadata.namespace, metadata.name);
      return cached?.metadata.uid === metadata.uid && isLive(cached);
    };
    const until = now() + EVICTED_WITHIN_MS;
    while (pods.some(isStillLive) && now() < until && !signal.aborted) await sleep(LOOK_EVERY_MS, signal);
  }

  #context(): Context {
    return { now: this.runtime.now(), settings: this.runtime.config() };
  }
}

function withHold(pod: Pod, hold: Hold): Pod {
  const annotations = { ...pod.metadata.annotations, [HOLD]: encodeHold(hold) };
  return { ...pod, metadata: { ...pod.metadata, annotations } };
}

function asTerminating(pod: Pod, now: number): Pod {
  return { ...pod, metadata: { ...pod.metadata, deletionTimestamp: new Date(now).toISOString() } };
}

/** Another webhook's refusal is passed on by allowing: the caller then hears it from the API server, with its own code. */
function stepAfter(error: unknown): EvictionStep {
  const why = causeOf(error).replace(/\.$/, '');
  // A broken fail-closed webhook answers 500, and the pod that is being evicted may be what is broken.
  if (isTransient(error) && !why.includes('failed calling webhook')) return { type: 'blocked', why };
  return { type: /denied (the )?request/.test(why) ? 'refused' : 'unguarded', why };
}
