// The differential test's second part: steps that interrupt each other, at random, on one copy of an application.
import fc from 'fast-check';
import { cordon } from '../../lab/compare/application.ts';
import { referenceTo, sleep, until } from '../../lab/index.ts';
import { isBudgetCounted, limitPods } from './comparison.ts';
import { SLOW_CALLER_MS } from './rounds.ts';

/** Every sequence is this long, so that those played side by side end together. */
export const SEQUENCE_MS = 30_000;
/** An eviction that passed the earlier budget may still be on its way for this long. */
const CALM_MS = 500;

const budgets = fc.constantFrom(
  { maxUnavailable: 0 },
  { maxUnavailable: 1 },
  { minAvailable: 1 },
  { minAvailable: 2 },
  { minAvailable: '100%' },
);
const weighted = (weight, action, ...values) => ({ weight, arbitrary: fc.tuple(fc.constant(action), ...values) });
const ALWAYS = [weighted(8, 'drain'), weighted(4, 'cancel')];
/** Each sequence draws on only some of these. With all of them at once, no state lasts long enough to go wrong. */
const SOMETIMES = [
  [weighted(10, 'scale', fc.constantFrom(0, 1, 1, 2, 3, 4))],
  [weighted(4, 'restart'), weighted(4, 'undo')],
  [weighted(6, 'budget', budgets)],
  [weighted(4, 'quota', fc.constantFrom(0, 1, 10))],
  // One guard serves all the sequences that run side by side, so each also meets the others' restarts.
  [weighted(2, 'restartGuard')],
];
const pauses = fc.constantFrom(100, 500, 1500, 3000, 5000);
const sequences = fc.subarray(SOMETIMES, { minLength: 1 }).chain((chosen) =>
  fc.record({
    replicas: fc.constantFrom(1, 1, 2, 3),
    budget: budgets,
    steps: fc.array(fc.tuple(fc.oneof(...ALWAYS, ...chosen.flat()), pauses), { minLength: 40, maxLength: 40 }),
  }),
);

/** The application to start from, and what is done to it when. The last step is still under way at the end. */
export function sequenceOf(seed) {
  const [{ steps, ...start }] = fc.sample(sequences, { seed, numRuns: 1, unbiased: true });
  const timed = [];
  let atMs = SEQUENCE_MS - 1000;
  for (const [action, pauseMs] of steps) {
    if (atMs >= 0) timed.unshift({ atMs, action });
    atMs -= pauseMs;
  }
  return { ...start, steps: timed };
}

/**
 * The two copies drift apart in timing, so each is held to its own budget. A budget binds only evictions, and races
 * with a controller's deletions. So it is taken as a promise from when the copy is whole and counted, until the operator
 * next changes the workload or the budget.
 */
class BudgetCheck {
  breaches = new Set();
  promise = undefined;
  calmSince = Date.now();

  constructor(copy) {
    this.copy = copy;
  }

  lift() {
    this.promise = undefined;
    this.calmSince = Infinity;
  }

  resume() {
    this.calmSince = Date.now();
  }

  look() {
    const { copy, promise } = this;
    if (promise) return this.judge(promise);
    if (this.calmSince === Infinity) return;
    if (!copy.isWhole() || !isBudgetCounted(copy)) return this.resume();
    if (Date.now() - this.calmSince < CALM_MS) return;
    const { spec, status } = copy.budget;
    const pods = copy.serving().map(({ metadata }) => metadata.name);
    // Under any other budget, a pod may go once a replacement serves.
    const closed = spec.maxUnavailable === 0 || spec.minAvailable === '100%';
    this.promise = { least: Math.min(status.desiredHealthy, pods.length), kept: closed ? pods : [] };
  }

  judge({ least, kept }) {
    const serving = this.copy.serving().map(({ metadata }) => metadata.name);
    if (serving.length < least) this.breaches.add(`${serving.length} pods served, and the budget wants ${least}`);
    for (const name of kept) if (!serving.includes(name)) this.breaches.add(`${name} stopped serving, and none may`);
  }
}

export class Player {
  /** Of drains that ended in an error. */
  drainErrors = [];

  constructor(observer, copy, restartGuard) {
    this.lab = observer.lab;
    this.copy = copy;
    this.check = new BudgetCheck(copy);
    this.restartGuard = () => void (copy.arm === 'guarded' && restartGuard());
    this.look = () => this.check.look();
    observer.on(copy.namespace, this.look);
  }

  /** The disruption controller cannot count the replicas of any other kind. */
  get hasBudget() {
    return ['Deployment', 'StatefulSet'].includes(this.copy.shape.kind);
  }

  async prepare({ replicas, budget }) {
    await this.scale(replicas);
    await this.copy.untilWhole();
    await this.budget(budget);
    const inForce = () => {
      this.look();
      return this.check.promise;
    };
    if (this.hasBudget) await until('the budget to be in force', inForce);
  }

  async play(steps) {
    const looking = setInterval(this.look, 100);
    const evicting = setInterval(() => this.evictOnce(), SLOW_CALLER_MS);
    try {
      const started = Date.now();
      for (const { atMs, action } of steps) {
        await sleep(Math.max(0, started + atMs - Date.now()));
        const [name, value] = action;
        await this[name](value);
      }
      await sleep(Math.max(0, started + SEQUENCE_MS - Date.now()));
    } finally {
      clearInterval(looking);
      clearInterval(evicting);
    }
  }

  /** Takes away whatever would keep even an unguarded copy from being whole. */
  async finish() {
    const { lab, copy } = this;
    await this.cancel();
    await this.slowEviction;
    await lab.api.delete('v1/ResourceQuota', `${copy.namespace}/pods`);
    // A controller that met the quota backs off for as long again as it has been failing. A change wakes it.
    await sleep(CALM_MS);
    const kind = copy.shape.kind === 'Deployment' ? 'ReplicaSet' : copy.shape.kind;
    for (const owner of await lab.api.list(kind, { namespace: copy.namespace })) {
      await lab.api.tryPatch(kind, referenceTo(owner), { metadata: { annotations: { woken: 'true' } } });
    }
  }

  /** As a caller that takes a 429 for an answer, and comes back much later. */
  evictOnce() {
    const [pod] = this.copy.serving();
    if (pod) this.slowEviction = this.lab.api.evict(referenceTo(pod));
  }

  async scale(replicas) {
    if (replicas !== this.copy.replicas) await this.changing(() => this.copy.scale(replicas));
  }

  restart() {
    return this.changing(() => this.copy.restart());
  }

  undo() {
    return this.changing(() => this.copy.undo());
  }

  async budget(budget) {
    if (this.hasBudget) await this.changing(() => this.copy.setBudget(budget));
  }

  quota(spare) {
    return limitPods(this.lab, this.copy.namespace, this.copy.replicas + spare);
  }

  /** Interrupts the drain under way, if any, and drains the Node of one of its pods, which may be the same one. */
  async drain() {
    const { lab, copy } = this;
    await this.interrupt();
    const node = copy.pods().find(({ spec }) => spec.nodeName)?.spec.nodeName ?? copy.nodes[0];
    for (const other of copy.nodes) if (other !== node) await cordon(lab, other, false);
    const abort = new AbortController();
    const ended = lab
      .kubectl(['drain', node, '--ignore-daemonsets'], { signal: abort.signal })
      .then(({ code, stderr }) => {
        if (code > 0) this.drainErrors.push(stderr);
      });
    this.draining = { abort, ended };
  }

  async cancel() {
    await this.interrupt();
    for (const node of this.copy.nodes) await cordon(this.lab, node, false);
  }

  async interrupt() {
    this.draining?.abort.abort();
    await this.draining?.ended;
  }

  async changing(change) {
    this.check.lift();
    await change();
    this.check.resume();
  }
}
