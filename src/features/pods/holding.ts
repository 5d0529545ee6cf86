import { causeOf } from '../../base/errors.ts';
import { Bell } from '../../base/waiting.ts';
import { servicesSelecting } from './protection.ts';
import type { ClusterView } from '../../kube/view.ts';
import { nextStep, type Step } from './step.ts';
import { type Finding, worstOf } from '../../engine/rule.ts';
import type { Enforcement, Judgement, Runtime } from '../../engine/feature.ts';
import { awaitReplacement, type Removal, withdraw } from './withdraw.ts';
import { writeHold } from './writes.ts';

/** On a healthy cluster this is enough to allow at the first try. Longer would starve the ReplicaSet controller. */
const HOLD_MS = 3000;
/** A pod that will have settled this soon after is waited for, since a drain would come back only after 5 s. */
const OVERTIME_MS = 700;
const RESERVATION_RETRY_MS = 25;
/** The least time between two looks, however busy the namespace. */
const LOOK_EVERY_MS = 20;

/** Carries out a pod's next step, and holds the answer for a moment in case that is all it takes. */
export class Holding {
  #inFlight = 0;

  constructor(private readonly runtime: Runtime) {}

  async enforce(enforcement: Enforcement, removal: Removal): Promise<Finding[]> {
    const bell = new Bell();
    const stopListening = this.runtime.cluster.onChange(['Pod', 'Endpoints', 'EndpointSlice'], (namespace) => {
      if (namespace === removal.namespace) bell.ring();
    });
    const mayHold = this.#inFlight < this.runtime.config().limits.holds;
    if (mayHold) this.#inFlight++;
    try {
      return await this.#hold(enforcement, removal, bell, performance.now() + (mayHold ? HOLD_MS : 0));
    } finally {
      if (mayHold) this.#inFlight--;
      stopListening();
    }
  }

  async #hold(enforcement: Enforcement, removal: Removal, bell: Bell, until: number): Promise<Finding[]> {
    const { signal } = enforcement;
    for (let judgement: Judgement = enforcement; ;) {
      const { view, findings } = judgement;
      const step = this.#stepIn(view, removal);
      const waiting = worstOf(findings) === 'wait';
      if (!('pod' in step) || (!waiting && step.type !== 'overdue')) return findings;
      let pause: number;
      try {
        pause = await this.#carryOut(view, step, removal, signal);
      } catch (error) {
        // Until a hold is written nothing bounds the wait, so a guard that cannot write one must not refuse.
        const ranOutOfTime = signal.aborted && judgement !== enforcement;
        return step.hold || ranOutOfTime ? findings : [unableToAct(removal, error)];
      }
      const regular = until - performance.now();
      const left = step.type === 'settling' && pause <= regular + OVERTIME_MS ? regular + OVERTIME_MS : regular;
      if (!waiting || step.type === 'budget' || left <= 0 || signal.aborted) return findings;
      await bell.wait(Math.min(pause, left), signal);
      const next = await enforcement.rejudge();
      // A look that was cut short fell back on the cache, which may not have seen the withdrawal.
      if (signal.aborted) return findings;
      judgement = next;
    }
  }

  /** Resolves with how long nothing will change unless the cluster does. */
  async #carryOut(
    view: ClusterView,
    step: Extract<Step, { pod: unknown }>,
    removal: Removal,
    signal: AbortSignal,
  ): Promise<number> {
    const { runtime } = this;
    const { pod, hold } = step;
    // The step may rest on the review's copy of the pod, which anyone who can reach the port could have written.
    if (view.get('Pod', removal.namespace, removal.name) !== pod) return LOOK_EVERY_MS;
    if (step.type === 'withdraw') {
      return (await withdraw(runtime, removal, servicesSelecting(view, pod), signal)) ? 0 : RESERVATION_RETRY_MS;
    }
    if (step.type === 'replace' && (step.detach || !hold)) {
      await awaitReplacement(runtime, step, removal, signal);
      return LOOK_EVERY_MS;
    }
    if (!hold) return HOLD_MS;
    const now = runtime.now();
    const { maxWait, putBackAfter } = runtime.config().pods;
    if (step.type === 'settling' && hold.unroutedAt === undefined) {
      await writeHold(runtime, pod, { ...hold, unroutedAt: now, requestedAt: now }, signal);
      return step.leftMs;
    }
    if (now - hold.requestedAt >= Math.min(10_000, putBackAfter / 4)) {
      await writeHold(runtime, pod, { ...hold, requestedAt: now }, signal);
    }
    return Math.min(step.type === 'settling' ? step.leftMs : HOLD_MS, hold.since + maxWait - now);
  }

  #stepIn(view: ClusterView, removal: Removal): Step {
    const current = view.get('Pod', removal.namespace, removal.name);
    const pod = current && current.metadata.uid === removal.pod?.metadata.uid ? current : removal.pod;
    return nextStep(view, { ...removal, pod }, { now: this.runtime.now(), settings: this.runtime.config() });
  }
}

function unableToAct({ name }: Removal, error: unknown): Finding {
  return {
    rule: 'endpoint-withdrawal',
    verdict: 'allow',
    warning: true,
    message: `${name} goes unguarded, because the guard could not withdraw it: ${causeOf(error)}.`,
    remedy: "Check the guard's permissions and its connection to the API server.",
    evidence: { internalError: true },
  };
}
