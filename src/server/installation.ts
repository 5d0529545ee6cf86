import type { Logger } from 'pino';
import { causeOf } from '../base/errors.ts';
import { PHASES, readRegistration, STATE_CONFIG_MAP } from '../engine/installation/installation.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { pathTo } from '../kube/api/paths.ts';
import { Controller } from '../kube/controller.ts';
import { watchObject } from '../kube/reflector.ts';
import { type Account, ensureNamespace } from './account.ts';
import { ReplicaList, type State } from './replicas.ts';
import { Task } from './task.ts';

export interface InstallationOptions {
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
const PRUNE_ABOVE = 8;

/** Runs a replica's work for as long as the guard is installed: it stops at an uninstall, and resumes at a reinstall. */
export class Installation {
  /** An uninstall is under way or done. */
  uninstalled = false;

  readonly controller = new Controller({
    name: 'installation',
    longestBackoffMs: RETRY_MS,
    watch: (enqueue, signal) => {
      const { client, account } = this.options;
      void watchObject(
        client,
        { path: pathTo('ConfigMap', account.namespace), name: STATE_CONFIG_MAP },
        enqueue,
        signal,
      );
      enqueue();
    },
    reconcile: async (_, signal) => {
      await this.#step(signal);
      // A reinstall shows in the webhook configurations, not in the ConfigMap.
      return { requeueAfter: this.uninstalled ? RETRY_MS : RECHECK_MS };
    },
  });

  readonly #replicaList: ReplicaList;
  #task: Task | undefined;
  #reinstall: boolean;

  constructor(private readonly options: InstallationOptions) {
    this.#replicaList = new ReplicaList(options.client, options.account.namespace);
    this.#reinstall = options.startedByHand;
  }

  readonly stillInstalled = async (signal: AbortSignal): Promise<boolean> => {
    const { uninstall } = (await this.#replicaList.read(signal)) ?? {};
    if (uninstall) this.controller.enqueue();
    return !uninstall;
  };

  /** Bounds the list, on which killed replicas stay. The living ones join again when they see it. */
  async prune(signal: AbortSignal): Promise<void> {
    const state = await this.#replicaList.read(signal);
    const others = state?.replicas.filter((replica) => replica !== this.options.identity) ?? [];
    if (others.length > PRUNE_ABOVE && !state?.uninstall) await this.#replicaList.remove(others, signal);
  }

  /** Once the controller has stopped: ends the work, and leaves the list of replicas. */
  async close(): Promise<void> {
    const { identity, log } = this.options;
    await this.#task?.stop();
    await this.#replicaList
      .remove([identity])
      .catch((error: unknown) => log.warn({ cause: causeOf(error) }, `cannot use configmap ${STATE_CONFIG_MAP}`));
  }

  async #step(signal: AbortSignal): Promise<void> {
    const { client, account, identity, work } = this.options;
    let state = await this.#replicaList.read(signal);
    if (!state) {
      // Deleting the namespace after an uninstall takes the ConfigMap with it, and is no reinstall.
      if (this.uninstalled && !(await this.#manifestsApplied(signal))) return;
      await ensureNamespace(client, account.namespace, signal);
    } else if (state.uninstall) {
      const isReinstalled = this.#reinstall || (await this.#reapplied(state, signal));
      if (isReinstalled) state = await this.#replicaList.setUninstall(null, signal);
    }
    this.#reinstall = false;
    if (!state?.uninstall && !state?.replicas.includes(identity))
      state = await this.#replicaList.join(identity, signal);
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
    if (replicas.includes(identity)) await this.#replicaList.remove([identity], signal);
  }

  async #reapplied({ uninstall }: State, signal: AbortSignal): Promise<boolean> {
    return uninstall === 'unregistered' && (await this.#manifestsApplied(signal));
  }

  async #manifestsApplied(signal: AbortSignal): Promise<boolean> {
    const found = await Promise.all(PHASES.map((phase) => readRegistration(this.options.client, phase, signal)));
    return found.every(Boolean);
  }
}
