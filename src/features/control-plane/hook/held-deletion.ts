import { causeOf } from '../../../base/errors.ts';
import { within } from '../../../base/waiting.ts';
import type { Decision } from '../../../engine/decision.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { evidenceOf, type Override, overrideOffer } from '../../../engine/override.ts';
import type { Finding } from '../../../engine/rule.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { keyOf } from '../../../kube/informer.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { type ClusterRef, clusterRefOf, isSelfHosted, machinesOf } from '../../../topology/locate.ts';
import { clusterOf } from '../../../topology/ownership.ts';
import type { Removal } from '../../../topology/removal.ts';
import { helperImage } from '../image.ts';
import { retiredOf } from '../retirement/retired.ts';
import { Retirement, type RetirementState } from '../retirement/retirement.ts';
import { controlPlaneSettingsIn } from '../settings.ts';
import { dropHook, hasOwnHook, RETIREMENT, showProgress } from './annotations.ts';
import { nextStep, whyNotDue } from './next-step.ts';
import { gatherForDeletion, HOOK_RULE, hookFor, machineAt } from './wanted.ts';

export const STEP_PAUSE_MS = 500;
const HELD_PAUSE_MS = 2000;
const STEP_MS = 15_000;
/** The Node's record is renewed this often, so that the server of a guard that died comes back by itself. */
const RENEW_MS = 30_000;
/** Stopping an API server disturbs the guard's connections and Cluster API's, so a brief doubt changes nothing. */
const REPORT_AFTER_MS = 10_000;
const UNDO_AFTER_MS = 30_000;

/** One deleting Machine that carries the hook. A new leader resumes from the cluster, with fresh timers. */
export class HeldDeletion {
  #retirement: Retirement | undefined;
  #heldSince: number | undefined;
  #failingSince: number | undefined;

  constructor(private readonly runtime: Runtime) {}

  /** Takes one step, and resolves with the pause before the next. */
  async advance(machine: Machine, signal: AbortSignal): Promise<number> {
    const { cluster: cache, client, config, now } = this.runtime;
    const cluster = clusterRefOf(cache.view, machine);
    if (!cluster || !hookFor(cache.view, config(), now(), machine)) {
      await this.#abandon(machine);
      return HELD_PAUSE_MS;
    }
    // Cluster API drains again while it waits for the hook, so a retirement that has begun ignores the drain's condition.
    const waiting = this.#retirement ? undefined : whyNotDue(machine, othersOf(cache.view, cluster, machine));
    if (waiting) {
      await showProgress(client, machine, waiting);
      return HELD_PAUSE_MS;
    }
    await within(STEP_MS, signal, (bounded) => this.#step(machine, cluster, bounded));
    return this.#heldSince === undefined ? STEP_PAUSE_MS : HELD_PAUSE_MS;
  }

  async #step(cached: Machine, cluster: ClusterRef, signal: AbortSignal): Promise<void> {
    const { view, removal, policy } = await gatherForDeletion(this.runtime, cached, signal);
    const machine = machineAt(view, keyOf(cached));
    if (!machine || !hasOwnHook(machine)) return;
    if (!removal || policy.outOfReach) return this.#abandon(machine);

    const step = nextStep({
      removal,
      machine,
      others: othersOf(view, cluster, machine),
      cluster: clusterOf(view, machine),
      enforces: policy.enforces,
      now: this.runtime.now(),
    });
    if (step.do === 'hold') return this.#hold(machine, step.finding);
    this.#heldSince = undefined;
    if (step.do === 'release') return this.#release(machine, step.message, step.exposed ? 'warned' : 'acted');
    return this.#retire(machine, cluster, removal, signal);
  }

  /** Moves the retirement along, and releases the hook once it has ended, well or not. */
  async #retire(machine: Machine, cluster: ClusterRef, removal: Removal, signal: AbortSignal): Promise<void> {
    const { name } = removal.host;
    let progress: RetirementState;
    try {
      this.#retirement ??= await this.#prepare(cluster, removal, signal);
      await this.#markNode(this.#retirement, machine, removal);
      progress = await this.#retirement.advance(removal);
      this.#failingSince = undefined;
    } catch (error) {
      progress = this.#afterError(error);
    }
    if (progress.state === 'waiting') {
      return showProgress(this.runtime.client, machine, `Retiring: ${progress.message}.`);
    }
    if (progress.state === 'retired') {
      return this.#release(machine, `The API server of ${name} was retired before its etcd member.`, 'acted');
    }
    const message = `The member of ${name} goes while its API server may take traffic: ${progress.message}.`;
    // In this order, so that a release that has to be tried again does not start the retirement over.
    await this.#release(machine, message, 'warned');
    await this.#undo();
  }

  async #prepare(cluster: ClusterRef, removal: Removal, signal: AbortSignal): Promise<Retirement> {
    const { cluster: cache, workloads, config, now } = this.runtime;
    const client = isSelfHosted(cache.view, cluster)
      ? this.runtime.client
      : await workloads.connect(cluster.namespace, cluster.name, signal);
    const { image } = await helperImage(this.runtime);
    return Retirement.prepare({ client, now, settings: config(), image }, removal);
  }

  /** Marks the Node as retired, or renews the mark. */
  async #markNode(retirement: Retirement, machine: Machine, { host }: Removal): Promise<void> {
    const { config, now } = this.runtime;
    const { restoreAfter } = controlPlaneSettingsIn(config());
    const mark = retiredOf(host.node);
    const isDue = !mark || Date.parse(mark.until) < now() + restoreAfter;
    if (isDue) await retirement.mark(restoreAfter + RENEW_MS);
    if (!mark) {
      const message = `Stopping the API server of ${host.name} before its member goes.`;
      this.#record(machine, { action: 'retire', message });
    }
  }

  /** Without the guard the member would have gone by now, so no failure of its own holds the Machine for long. */
  #afterError(error: unknown): RetirementState {
    const { config, now } = this.runtime;
    this.#failingSince ??= now();
    const isLasting =
      hasStatus(error, 403) || now() - this.#failingSince > controlPlaneSettingsIn(config()).helperTimeout;
    return { state: isLasting ? 'failed' : 'waiting', message: `the helper could not be started: ${causeOf(error)}` };
  }

  /** A refusal never times out into approval. */
  async #hold(machine: Machine, finding: Finding): Promise<void> {
    const { client, now } = this.runtime;
    this.#heldSince ??= now();
    if (this.#retirement) {
      const heldMs = now() - this.#heldSince;
      if (heldMs < REPORT_AFTER_MS) return;
      if (heldMs >= UNDO_AFTER_MS) await this.#undo();
    }

    const { override } = this.runtime.policyFor(machine);
    if (override) return this.#releaseByOverride(machine, finding, override);

    const { rule, verdict, message, remedy, evidence } = finding;
    const isNew = !machine.metadata.annotations[RETIREMENT]?.startsWith(`${rule}: `);
    await showProgress(client, machine, [`${rule}: ${message}`, remedy, overrideOffer(nameOf(machine))].join('\n'));
    if (!isNew) return;
    const outcome = verdict === 'deny' ? 'refused' : 'delayed';
    this.#record(machine, { rule, verdict, outcome, evidence, action: 'hold', message: `${message} ${remedy}` });
  }

  async #releaseByOverride(machine: Machine, finding: Finding, override: Override): Promise<void> {
    const { rule, verdict, message } = finding;
    await dropHook(this.runtime.client, machine, { message: `Released by an override, although ${rule}: ${message}` });
    const evidence = { ...finding.evidence, ...evidenceOf(override) };
    this.#record(machine, { rule, verdict, message, evidence, action: 'release', outcome: 'overridden' });
  }

  async #undo(): Promise<void> {
    const retirement = this.#retirement;
    this.#retirement = undefined;
    // The Node's record runs out by itself, if it cannot be taken back.
    await retirement?.undo().catch(() => undefined);
  }

  #abandon(machine: Machine): Promise<void> {
    const why = 'Retirement is off for this cluster, or the cluster is being deleted, or this is its last Machine.';
    return this.#release(machine, why, 'acted');
  }

  async #release(machine: Machine, why: string, outcome: Decision['outcome']): Promise<void> {
    const message = `Released. ${why}`;
    await dropHook(this.runtime.client, machine, { message });
    this.#record(machine, { action: 'release', outcome, message });
  }

  #record(object: Machine, decision: Pick<Decision, 'action' | 'message'> & Partial<Decision>): void {
    const usual = { rule: HOOK_RULE, verdict: 'allow', outcome: 'acted', mode: 'enforce', user: GUARD_NAME } as const;
    this.runtime.record({ ...usual, object, ...decision });
  }
}

function othersOf(view: ClusterView, cluster: ClusterRef, machine: Machine): Machine[] {
  return machinesOf(view, cluster).filter(({ metadata }) => metadata.name !== machine.metadata.name);
}
