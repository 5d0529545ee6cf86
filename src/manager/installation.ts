import type { Logger } from 'pino';
import { Bell } from '../base/waiting.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { pathTo } from '../kube/api/paths.ts';
import { PHASES, readRegistration, STATE_CONFIG_MAP } from '../engine/installation/installation.ts';
import { type Account, ensureNamespace } from './account.ts';
import { Roster, type State } from './replicas.ts';
import { Task } from './supervise.ts';
import { tripwire } from './tripwire.ts';
import { FailureLog } from '../base/failure-log.ts';

export interface TenureOptions {
  client: KubeClient;
  account: Account;
  identity: string;
  log: Logger;
  /** A person started this process by hand, which after an uninstall means "install again". A pod's restart does not. */
  startedByHand: boolean;
  /** All that this replica writes to the cluster. Must not reject. */
  work: (signal: AbortSignal) => Promise<unknown>;
}

const RETRY_MS = 1000;
/** In case the watch misses something. */
const RECHECK_MS = 10 * 60_000;
const MOST_UNQUESTIONED = 8;

/** Runs a replica's work for as long as the guard is installed: it stops at an uninstall, and resumes at a reinstall. */
export class Tenure {
  /** An uninstall is under way or done. */
  uninstalled = false;

  readonly #roster: Roster;
  readonly #bell = new Bell();
  #task: Task | undefined;
  #reinstall: boolean;

  constructor(private readonly options: TenureOptions) {
    this.#roster = new Roster(options.client, options.account.namespace);
    this.#reinstall = options.startedByHand;
  }

  readonly stillInstalled = async (signal: AbortSignal): Promise<boolean> => {
    const { uninstall } = (await this.#roster.read(signal)) ?? {};
    if (uninstall) this.#bell.ring();
    return !uninstall;
  };

  /** Bounds the list, on which killed replicas stay. The living ones join again when they see it. */
  async prune(signal: AbortSignal): Promise<void> {
    const state = await this.#roster.read(signal);
    const others = state?.replicas.filter((replica) => replica !== this.options.identity) ?? [];
    if (others.length > MOST_UNQUESTIONED && !state?.uninstall) await this.#roster.remove(others, signal);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { client, account, identity, log } = this.options;
    const trouble = new FailureLog(log, `cannot use configmap ${STATE_CONFIG_MAP}; retrying`);
    const state = { collection: pathTo('ConfigMap', account.namespace), name: STATE_CONFIG_MAP };
    void tripwire(client, state, this.#bell.ring, signal);
    while (!signal.aborted) {
      let pause = RETRY_MS;
      try {
        await this.#step(signal);
        // A reinstall shows in the webhook configurations, not in the ConfigMap.
        if (!this.uninstalled) pause = RECHECK_MS;
        trouble.over();
      } catch (error) {
        if (!signal.aborted) trouble.report(error);
      }
      await this.#bell.wait(pause, signal);
    }
    await this.#task?.stop();
    await this.#roster.remove([identity]).catch((error: unknown) => trouble.report(error));
  }

  async #step(signal: AbortSignal): Promise<void> {
    const { client, account, identity, work } = this.options;
    let state = await this.#roster.read(signal);
    // Deleting the namespace after an uninstall takes the ConfigMap with it, and is no reinstall.
    if (!state && this.uninstalled && !(await this.#manifestsApplied(signal))) return;
    if (!state) await ensureNamespace(client, account.namespace, signal);
    if (state?.uninstall && (this.#reinstall || (await this.#reapplied(state, signal)))) {
      state = await this.#roster.setUninstall(null, signal);
    }
    this.#reinstall = false;
    if (!state?.uninstall && !state?.replicas.includes(identity)) state = await this.#roster.join(identity, signal);
    if (state.uninstall) return this.#standDown(state, signal);
    this.uninstalled = false;
    this.#task ??= new Task(work);
  }

  async #standDown({ replicas }: State, signal: AbortSignal): Promise<void> {
    const { identity, log } = this.options;
    if (!this.uninstalled) log.warn('uninstalled: doing nothing until the guard is installed again');
    this.uninstalled = true;
    await this.#task?.stop();
    this.#task = undefined;
    if (replicas.includes(identity)) await this.#roster.remove([identity], signal);
  }

  async #reapplied({ uninstall }: State, signal: AbortSignal): Promise<boolean> {
    return uninstall === 'unregistered' && (await this.#manifestsApplied(signal));
  }

  async #manifestsApplied(signal: AbortSignal): Promise<boolean> {
    const found = await Promise.all(PHASES.map((phase) => readRegistration(this.options.client, phase, signal)));
    return found.every(Boolean);
  }
}
