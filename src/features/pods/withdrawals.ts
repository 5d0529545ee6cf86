import pLimit from 'p-limit';
import { causeOf } from '../../base/errors.ts';
import { within } from '../../base/waiting.ts';
import type { Runtime } from '../../engine/feature.ts';
import { ApiError, hasStatus, isTransient } from '../../kube/api/errors.ts';
import { Controller, type Result } from '../../kube/controller.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import { readInto } from '../../kube/read.ts';
import { reserve, unreserve } from '../../kube/reservation.ts';
import type { Store } from '../../kube/store.ts';
import type { Attempts } from './attempts.ts';
import { hasSurplus, replicaSetOf } from './backends.ts';
import { peersInBudgetsLeft } from './budget.ts';
import { ruleFor, serviceName } from './findings.ts';
import { encodeHold, HOLD, type Hold } from './holds.ts';
import { holdFor } from './new-hold.ts';
import { REPLICA_SET_CONTROLLER } from './parties.ts';
import { surroundingsOf } from './queries.ts';
import { report } from './report.ts';
import { type Action, FREE, isAction, isEviction, nextStep, type Removal, type Step } from './step.ts';
import { dryRunRemoval, nudge, putBack, turnGate, writeHold } from './writes.ts';

/** A batch ends well before its reservation does, so that only a dead replica's ever expires. */
const BATCH_MS = 6000;
const RESERVED_SECONDS = 8;
const RESERVATION_RETRY_MS = 100;

interface Request {
  removal: Removal;
  /** As last seen, which tells what to read. */
  pod: Pod;
  decision: Promise<Step>;
  decide(step: Step): void;
}

/**
 * Begins holds, a namespace's batch at a time. The namespace is reserved from reading its backends until the holds are
 * written, so that two pods are never withdrawn each on the strength of the other.
 */
export class Withdrawals {
  readonly controller = new Controller({
    name: 'withdrawals',
    workers: 16,
    watch: (_, signal) => signal.addEventListener('abort', () => this.#requests.clear()),
    reconcile: (namespace, signal) => this.#reconcile(namespace, signal),
  });

  readonly #requests = new Map<string, Request>();
  readonly #limit = pLimit(32);

  constructor(
    private readonly runtime: Runtime,
    private readonly attempts: Attempts,
  ) {}

  /** Judges the removal on a fresh read, acts, and resolves with the step that follows. A retry joins the first try. */
  request(removal: Removal, pod: Pod): Promise<Step> {
    const key = JSON.stringify(removal);
    const known = this.#requests.get(key);
    if (known) return known.decision;
    let resolve: (step: Step) => void;
    const decision = new Promise<Step>((settle) => (resolve = settle));
    const decide = (step: Step): void => {
      if (this.#requests.get(key)?.decision === decision) this.#requests.delete(key);
      resolve(step);
    };
    this.#requests.set(key, { removal, pod, decision, decide });
    this.controller.enqueue(removal.namespace);
    return decision;
  }

  async #reconcile(namespace: string, outer: AbortSignal): Promise<Result> {
    const { runtime } = this;
    const waiting = (): Request[] =>
      [...this.#requests.values()].filter(({ removal }) => removal.namespace === namespace);
    const claim = { namespace: runtime.namespace, name: `namespace.${namespace}`, holder: runtime.identity };
    let batch = waiting();
    if (batch.length === 0) return;
    return within(BATCH_MS, outer, async (signal) => {
      try {
        const reservation = await reserve(runtime, { ...claim, seconds: RESERVED_SECONDS }, signal);
        if (!reservation.won) return { requeueAfter: RESERVATION_RETRY_MS };
        batch = waiting();
        // One that cannot be given up expires.
        await this.#run(batch, signal).finally(() => unreserve(runtime, reservation.lease).catch(() => undefined));
      } catch (error) {
        for (const request of batch) request.decide(failure(error));
      }
      return undefined;
    });
  }

  async #run(batch: Request[], signal: AbortSignal): Promise<void> {
    const { runtime } = this;
    const view = runtime.cluster.view.fork();
    if (!(await readInto(view, runtime, surroundingsOf(view, batch, runtime.config()), signal))) {
      throw new ApiError(403, `it may not list ${view.gaps.at(-1)?.what}`);
    }
    const vetted = await Promise.all(batch.map((request) => this.#limit(() => this.#vet(view, request, signal))));
    const writes: { request: Request; step: Action; hold: Hold }[] = [];
    for (const [index, request] of batch.entries()) {
      const step = vetted[index] ?? this.#stepIn(view, request.removal);
      if (isAction(step) && runtime.policyFor().enforces(ruleFor(step))) {
        writes.push({ request, step, hold: this.#plan(view, step, request.removal) });
      } else {
        request.decide(step);
      }
    }
    await Promise.all(
      writes.map(async ({ request, step, hold }) => {
        const began = { since: hold.since, writing: true };
        this.attempts.of(hold.uid).began = began;
        request.decide(await this.#limit(() => this.#write(view, step, hold, request, signal)).catch(failure));
        began.writing = false;
      }),
    );
    const held = writes.flatMap(
      ({ step: { pod } }) => view.get('Pod', pod.metadata.namespace, pod.metadata.name) ?? [],
    );
    // The disruption controller counts again only when a pod that a budget still selects changes. After a scale-down
    // no replacement comes, and the budget would go on counting a pod that lost its label, even once that is gone.
    await Promise.all(
      [...new Set(held.flatMap((pod) => peersInBudgetsLeft(view, pod)))].map((peer) => nudge(runtime, peer)),
    );
  }

  /** Resolves with the step to answer by, unless a hold is called for and the removal would otherwise succeed. */
  async #vet(view: Store, { removal }: Request, signal: AbortSignal): Promise<Step | undefined> {
    const step = this.#stepIn(view, removal);
    try {
      // A ReplicaSet that is left failing backs off, and would be slow to replace the pod once it has gone.
      if (step.type === 'irreplaceable' && step.hold && (await putBack(this.runtime, step.pod, signal))) {
        report(this.runtime, step.pod, step.hold, 'put-back', `put ${removal.name} back: ${step.why}.`);
      }
      if (!isAction(step)) return step;
      await dryRunRemoval(this.runtime, step.pod, isEviction(removal), signal);
      return undefined;
    } catch (error) {
      if (hasStatus(error, 404, 409)) return FREE;
      // Every webhook is asked before the budget is, and this is the budget that a replacement will satisfy.
      const expected =
        'budget' in step && step.budget && hasStatus(error, 429) && /disruption budget/.test(error.message);
      return expected ? undefined : failure(error);
    }
  }

  /** The rest of the batch is judged as if this hold were written. */
  #plan(view: Store, step: Action, removal: Removal): Hold {
    const { metadata } = step.pod;
    const context = { now: this.runtime.now(), settings: this.runtime.config() };
    const hold = holdFor(view, step, removal, context, this.attempts.of(metadata.uid).lapsedRequestAt);
    const annotations = { ...metadata.annotations, [HOLD]: encodeHold(hold) };
    view.put('Pod', { ...step.pod, metadata: { ...metadata, annotations } });
    return hold;
  }

  async #write(view: Store, step: Action, hold: Hold, { removal }: Request, signal: AbortSignal): Promise<Step> {
    const { runtime } = this;
    const held = await writeHold(runtime, step.pod, hold, signal, replicaSetOf(view, step.pod));
    if (!held) return step;
    const turned = await turnGate(runtime, held, signal).catch(async (error: unknown) => {
      if (!isTransient(error)) await putBack(runtime, held, signal);
      throw error;
    });
    view.put('Pod', turned ?? held);
    const { name, actor } = removal;
    if (step.type === 'withdraw') {
      const how =
        step.how.by === 'gate' ? 'turning off its readiness gate' : `removing its label ${step.how.labels.join(', ')}`;
      report(
        runtime,
        held,
        hold,
        'withdraw',
        `withdrew ${name} from Service ${serviceName(step.via)} by ${how}.`,
        actor.username,
      );
    } else if (step.detach) {
      const message = `detached ${name} from ReplicaSet ${hold.owner?.name}, so that a replacement starts while it serves.`;
      report(runtime, held, hold, 'detach', message, actor.username);
    }
    return this.#stepIn(view, removal);
  }

  #stepIn(view: Store, removal: Removal): Step {
    const step = nextStep(view, removal, { now: this.runtime.now(), settings: this.runtime.config() });
    // A ReplicaSet that has not yet seen a withdrawal may pick another pod as well, perhaps the last that serves.
    const picked = removal.actor.username === REPLICA_SET_CONTROLLER && 'pod' in step && !step.hold?.withdrawnBy;
    const tooMany = picked && !hasSurplus(view, step.pod);
    return tooMany ? { type: 'blocked', why: 'its ReplicaSet has no surplus besides the pods that are leaving' } : step;
  }
}

/** Another webhook's refusal is passed on by allowing: the caller then hears it from the API server, with its own code. */
function failure(error: unknown): Step {
  const why = causeOf(error).replace(/\.$/, '');
  if (isTransient(error)) return { type: 'blocked', why };
  return { type: /denied (the )?request/.test(why) ? 'refused' : 'unguarded', why };
}
