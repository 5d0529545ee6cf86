import { causeOf } from '../../../base/errors.ts';
import { within } from '../../../base/waiting.ts';
import type { Holder } from '../holders.ts';
import type { Prober } from '../prober.ts';
import type { RepairRecord } from '../repair-record.ts';
import type { Site } from '../site.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { Unreachable } from '../../../kube/api/transport.ts';
import { type ClusterRef, workloadKey } from '../../../topology/locate.ts';
import { CLUSTER_MODE, GUARD_NAME } from '../../../kube/marks.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Mode } from '../../../config/config.ts';
import { modeOf } from '../../../config/mode.ts';
import type { Decision } from '../../../engine/decision.ts';
import type { Runtime } from '../../../engine/feature.ts';
import { Lookout, type Sighting } from './lookout.ts';
import { planRepairs, type Refusal, type Repair } from './plan.ts';
import { carryOut, type Step } from './repair.ts';

const LOOK_MS = 20_000;
/** After a repair that threw: soon if the API was away, as it often is when its address changes. */
const RETRY_MS = { unreachable: 2000, refused: 60_000 };

/** Keeps one cluster's holders right, for as long as this replica leads. */
export class Keeper {
  readonly #lookout: Lookout;
  readonly #records = new Map<string, RepairRecord>();
  readonly #errors = new Map<string, { cause: string; until: number }>();
  /** Each standing refusal is recorded once. */
  #reported = new Set<string>();

  constructor(
    private readonly runtime: Runtime,
    prober: Prober,
    private readonly workload?: ClusterRef,
  ) {
    this.#lookout = new Lookout(runtime, prober, workload);
  }

  /** Probes, and resolves with the next repair that is due. */
  async inspect(signal: AbortSignal): Promise<{ sighting: Sighting; repair: Repair } | undefined> {
    const { cluster, config, now } = this.runtime;
    const sighting = await within(LOOK_MS, signal, (soon) => this.#lookout.look(cluster.view, soon));
    const { site } = sighting;
    const { repairs, refusals } = planRepairs(site, {
      now: now(),
      asked: false,
      hasFailedLong: (address) => this.#lookout.failingFor(address) >= config().apiAddress.failingFor,
      remembered: ({ object }) => this.#records.get(nameOf(object)),
    });
    const held = repairs.map((repair) => this.#whyNot(site, repair));
    this.#report(site, [...refusals, ...held.filter((refusal) => refusal !== undefined)]);
    // Nothing overtakes an unfinished repair: its canary may yet fail.
    const next = repairs.findIndex(({ action }, index) => !held[index] || action === 'resume');
    const repair = held[next] ? undefined : repairs[next];
    return repair && { sighting, repair };
  }

  /** Makes every repair that is due, each on a fresh probe. */
  async tend(signal: AbortSignal): Promise<void> {
    const tried = new Set<string>();
    for (;;) {
      const next = await this.inspect(signal);
      // The watch may not show a repair that was just made: the next round will.
      if (!next || tried.has(nameOf(next.repair.holder.object))) return;
      tried.add(nameOf(next.repair.holder.object));
      if (!(await this.#repair(next.sighting, next.repair, signal))) return;
    }
  }

  /** Resolves with whether other holders may follow. */
  async #repair(sighting: Sighting, repair: Repair, signal: AbortSignal): Promise<boolean> {
    const { config, now } = this.runtime;
    const { site } = sighting;
    const { holder } = repair;
    try {
      const outcome = await carryOut(repair, {
        client: sighting.clientFor(holder),
        view: site.view,
        now,
        restartTimeout: config().apiAddress.restartTimeout,
        signal,
        mayAct: () => this.#mayAct(site),
        onStep: (step) => this.#recordStep(site, holder, step),
      });
      return outcome === 'done';
    } catch (error) {
      const passing = error instanceof Unreachable || hasStatus(error, 429, 500, 502, 503, 504);
      const until = now() + (passing ? RETRY_MS.unreachable : RETRY_MS.refused);
      this.#errors.set(nameOf(holder.object), { cause: causeOf(error), until });
      return false;
    } finally {
      this.#lookout.forgetDetails();
    }
  }

  #whyNot(site: Site, { holder, to, cause }: Repair): Refusal | undefined {
    if (!this.#mayAct(site)) return { holder, reason: `${cause}; \`interlock repair\` would move it to ${to}` };
    const error = this.#errors.get(nameOf(holder.object));
    return error && this.runtime.now() < error.until
      ? { holder, reason: `its repair failed: ${error.cause}` }
      : undefined;
  }

  #modeAt({ cluster }: Site): Mode {
    const { view } = this.runtime.cluster;
    const current = cluster && view.get('Cluster', cluster.metadata.namespace, cluster.metadata.name);
    return modeOf(this.runtime.config(), 'api-address', current?.metadata.annotations[CLUSTER_MODE]);
  }

  #mayAct(site: Site): boolean {
    return this.runtime.config().apiAddress.repair && this.#modeAt(site) === 'enforce';
  }

  #recordStep(site: Site, holder: Holder, { action, message, record }: Step): void {
    this.#records.set(nameOf(holder.object), record);
    const verdict = action === 'roll-back' || action === 'halt' ? 'deny' : 'allow';
    const evidence = { from: record.from, to: record.to, phase: record.phase };
    this.#record(site, holder, { verdict, outcome: 'acted', action, message, evidence });
  }

  #report(site: Site, refusals: readonly Refusal[]): void {
    const keyOf = ({ holder, reason }: Refusal): string => `${nameOf(holder.object)} ${reason}`;
    const outcome = this.#modeAt(site) === 'audit' ? 'observed' : 'warned';
    for (const { holder, reason } of refusals.filter((refusal) => !this.#reported.has(keyOf(refusal)))) {
      this.#record(site, holder, { verdict: 'deny', outcome, action: 'repair', message: `not repaired: ${reason}.` });
    }
    this.#reported = new Set(refusals.map(keyOf));
  }

  #record(site: Site, { object, role }: Holder, entry: Omit<Decision, 'rule' | 'mode' | 'user' | 'object'>): void {
    const mode = this.#modeAt(site);
    if (mode === 'off') return;
    // An Event can only be put on an object of the guard's own cluster.
    const elsewhere = this.workload && role !== 'secret' && site.cluster;
    this.runtime.record({
      ...entry,
      rule: 'api-address',
      mode,
      user: GUARD_NAME,
      object: elsewhere || object,
      message: `${nameOf(object)}${elsewhere ? ` in ${workloadKey(elsewhere.metadata)}` : ''}: ${entry.message}`,
    });
  }
}
