import { causeOf } from '../../../base/errors.ts';
import { within } from '../../../base/waiting.ts';
import type { Decision } from '../../../engine/decision.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { observation, type Policy } from '../../../engine/policy.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { Unreachable } from '../../../kube/api/transport.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import { type ClusterRef, workloadKey } from '../../../topology/locate.ts';
import type { AddressCopy } from '../copies.ts';
import type { Prober } from '../prober.ts';
import type { RepairRecord } from '../repair-record.ts';
import { addressSettingsIn } from '../settings.ts';
import type { Site } from '../site.ts';
import { AddressObserver, type Observation } from './observer.ts';
import { planRepairs, type Refusal, type Repair } from './plan.ts';
import { restartOneProxy } from './refusal-witness.ts';
import { carryOut, type RepairStep } from './repair.ts';

type Entry = Pick<Decision, 'verdict' | 'action' | 'message' | 'evidence'> & { outcome?: 'acted' };

const LOOK_MS = 20_000;
/** After a repair that threw: soon if the API was away, as it often is when its address changes. */
const RETRY_MS = { unreachable: 2000, refused: 60_000 };

/** Keeps one cluster's copies right, for as long as this replica leads. */
export class AddressReconciler {
  readonly #observer: AddressObserver;
  readonly #records = new Map<string, RepairRecord>();
  readonly #errors = new Map<string, { cause: string; until: number }>();
  /** Each standing refusal is recorded once. */
  #reported = new Set<string>();

  constructor(
    private readonly runtime: Runtime,
    prober: Prober,
    private readonly workload?: ClusterRef,
  ) {
    this.#observer = new AddressObserver(runtime, prober, workload);
  }

  /** Probes, and resolves with the next repair that is due. */
  async inspect(signal: AbortSignal): Promise<{ observed: Observation; repair: Repair } | undefined> {
    const { cluster, config, now } = this.runtime;
    const observed = await within(LOOK_MS, signal, (soon) => this.#observer.look(cluster.view, soon));
    const { site } = observed;
    if (this.#mayAct(site)) await this.#callWitnesses(site, signal);
    const { repairs, refusals } = planRepairs(site, {
      now: now(),
      asked: false,
      hasFailedLong: (address) => this.#observer.failingFor(address) >= addressSettingsIn(config()).failingFor,
      remembered: ({ object }) => this.#records.get(nameOf(object)),
    });
    const obstacles = repairs.map((repair) => this.#whyNot(site, repair));
    this.#report(site, [...refusals, ...obstacles.filter((refusal) => refusal !== undefined)]);
    for (const [index, repair] of repairs.entries()) {
      if (!obstacles[index]) return { observed, repair };
      // Nothing overtakes an unfinished repair: its canary may yet fail.
      if (repair.action === 'resume') break;
    }
    return undefined;
  }

  /** Makes every repair that is due, each on a fresh probe. */
  async repairAll(signal: AbortSignal, progress?: () => void): Promise<void> {
    const tried = new Set<string>();
    for (;;) {
      const next = await this.inspect(signal);
      // The watch may not show a repair that was just made: the next round will.
      if (!next || tried.has(nameOf(next.repair.copy.object))) return;
      tried.add(nameOf(next.repair.copy.object));
      if (!(await this.#repair(next.observed, next.repair, signal, progress))) return;
    }
  }

  async #callWitnesses(site: Site, signal: AbortSignal): Promise<void> {
    const { client, now } = this.runtime;
    for (const copy of site.copies) {
      const { address } = copy;
      const isUsed = copy.role === 'kube-proxy' && address && this.#observer.unwitnessed.has(address.url);
      if (!isUsed || site.declared) continue;
      const pod = await restartOneProxy(site, copy, now() - this.#observer.failingFor(address), client, signal);
      if (!pod) continue;
      const message = `restarted ${pod.metadata.name} unchanged, to see whether ${address.url} refuses the nodes too.`;
      this.#record(site, copy, { verdict: 'allow', outcome: 'acted', action: 'witness', message });
    }
  }

  /** Resolves with whether other copies may follow. */
  async #repair(observed: Observation, repair: Repair, signal: AbortSignal, progress?: () => void): Promise<boolean> {
    const { config, now } = this.runtime;
    const { site } = observed;
    const { copy } = repair;
    try {
      const outcome = await carryOut(repair, {
        client: observed.clientFor(copy),
        view: site.view,
        now,
        restartTimeout: addressSettingsIn(config()).restartTimeout,
        signal,
        progress,
        mayAct: () => this.#mayAct(site),
        onStep: (step) => this.#recordStep(site, copy, step),
      });
      return outcome === 'done';
    } catch (error) {
      const isTemporary = error instanceof Unreachable || hasStatus(error, 429, 500, 502, 503, 504);
      const until = now() + (isTemporary ? RETRY_MS.unreachable : RETRY_MS.refused);
      this.#errors.set(nameOf(copy.object), { cause: causeOf(error), until });
      return false;
    } finally {
      this.#observer.forgetDetails();
    }
  }

  #whyNot(site: Site, { copy, to, cause }: Repair): Refusal | undefined {
    if (!this.#mayAct(site)) return { copy, reason: `${cause}; \`interlock repair\` would move it to ${to}` };
    const error = this.#errors.get(nameOf(copy.object));
    if (!error || this.runtime.now() >= error.until) return undefined;
    return { copy, reason: `its repair failed: ${error.cause}` };
  }

  #policyAt({ cluster }: Site): Policy {
    const { view } = this.runtime.cluster;
    return this.runtime.policyFor(cluster && view.get('Cluster', cluster.metadata.namespace, cluster.metadata.name));
  }

  #mayAct(site: Site): boolean {
    return addressSettingsIn(this.runtime.config()).repair && this.#policyAt(site).enforces('api-address');
  }

  #recordStep(site: Site, copy: AddressCopy, { action, message, record }: RepairStep): void {
    this.#records.set(nameOf(copy.object), record);
    const verdict = action === 'roll-back' || action === 'halt' ? 'deny' : 'allow';
    const evidence = { from: record.from, to: record.to, phase: record.phase };
    this.#record(site, copy, { verdict, outcome: 'acted', action, message, evidence });
  }

  #report(site: Site, refusals: readonly Refusal[]): void {
    const keyOf = ({ copy, reason }: Refusal): string => `${nameOf(copy.object)} ${reason}`;
    for (const { copy, reason } of refusals.filter((refusal) => !this.#reported.has(keyOf(refusal)))) {
      this.#record(site, copy, { verdict: 'deny', action: 'repair', message: `not repaired: ${reason}.` });
    }
    this.#reported = new Set(refusals.map(keyOf));
  }

  #record(site: Site, { object, role }: AddressCopy, entry: Entry): void {
    const observed = observation(this.#policyAt(site), 'api-address');
    if (!observed) return;
    // An Event can only be put on an object of the guard's own cluster.
    const cluster = this.workload && role !== 'secret' ? site.cluster : undefined;
    const where = cluster ? ` in ${workloadKey(cluster.metadata)}` : '';
    this.runtime.record({
      ...observed,
      ...entry,
      user: GUARD_NAME,
      object: cluster ?? object,
      message: `${nameOf(object)}${where}: ${entry.message}`,
    });
  }
}
