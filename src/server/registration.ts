import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { causeOf } from '../base/errors.ts';
import {
  CONFIGURATION_KINDS,
  type Phase,
  readRegistration,
  type Registration,
  registrationPath,
  type Webhook,
} from '../engine/installation/installation.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { hasStatus } from '../kube/api/errors.ts';
import { pathTo } from '../kube/api/paths.ts';
import type { Cache } from '../kube/cache.ts';
import type { Enqueue, Reconciler, Result } from '../kube/controller.ts';
import { KIND_NAMES } from '../kube/kinds.ts';
import { GUARD_NAME, HOME_NAMESPACE, OWN_LABELS } from '../kube/marks.ts';
import type { Match } from '../kube/match.ts';
import type { Account } from './account.ts';
import type { Credentials } from './credentials.ts';
import type { Identity } from './identity.ts';
import { clientConfigOf, sameWebhooks, webhooksFor, withForeignTerms } from './webhooks.ts';

export interface RegistrationOptions {
  client: KubeClient;
  cluster: Cache;
  credentials: Credentials;
  account: Account;
  log: Logger;
  matches: () => Match[];
  isLeader: () => boolean;
  /** Asked before each write, since this replica may have slept through an uninstall. */
  stillInstalled: (signal: AbortSignal) => Promise<boolean>;
}

/** After this many restores, each waits a second longer than the last. */
const PROMPT_RESTORES = 5;
const SLOWEST_RESTORE_MS = 10_000;
/** Long enough for this replica's view to catch up with a peer's. */
const PATIENCE_MS = 1000;
const BATCH_MS = 20;
const FORGIVE_AFTER_MS = 60_000;

/**
 * Keeps one webhook configuration as the guard wants it. Every replica writes when what it wants changes, or when the
 * configuration reaches no guard. Any other difference is left to the leader, so replicas that disagree for a while
 * (an upgrade, a configuration edit) do not write in turns.
 */
export class RegistrationReconciler implements Reconciler {
  readonly name: string;
  readonly longestBackoffMs = 2000;
  /** As last read, it is exactly what this replica wants. */
  registered = false;
  /** The CA bundle with which it was last seen to reach the guard. */
  trusted: readonly string[] = [];

  readonly #kind;
  #desired: Webhook[] | undefined;
  #lastRead: { identity?: Identity; version?: string; at: number } = { at: -Infinity };
  #differsSince: number | undefined;
  #restores = { count: 0, at: -Infinity };

  constructor(
    private readonly phase: Phase,
    private readonly options: RegistrationOptions,
  ) {
    this.name = `registration-${phase}`;
    this.#kind = CONFIGURATION_KINDS[phase];
  }

  /** It has held what this replica wanted, though a peer may have changed it since. */
  get offered(): boolean {
    return this.#desired !== undefined;
  }

  watch(enqueue: Enqueue, signal: AbortSignal): void {
    this.options.cluster.onChange(KIND_NAMES, () => enqueue('', BATCH_MS), signal);
    enqueue();
  }

  async reconcile(_: string, signal: AbortSignal): Promise<Result> {
    try {
      await this.#sync(signal);
      return { requeueAfter: this.options.cluster.filled ? PATIENCE_MS : 50 };
    } catch (error) {
      this.registered = false;
      this.#lastRead.at = -Infinity;
      throw error;
    }
  }

  async #sync(signal: AbortSignal): Promise<void> {
    const { client, cluster, credentials, account, matches, stillInstalled } = this.options;
    // A view that is still filling would narrow the registration, so until then only the address is kept right.
    const desired = cluster.filled ? webhooksFor(this.phase, matches(), account, {}) : undefined;
    const desiredChanged = desired !== undefined && !isDeepStrictEqual(desired, this.#desired);
    const version = cluster.view.get(this.#kind, '', GUARD_NAME)?.metadata.resourceVersion;
    if (!desiredChanged && !this.#isReadDue(version)) return;

    const found = await readRegistration(client, this.phase, signal);
    // A peer writes the Secret before the registration, so an identity that is read after it is at least as new.
    const identity = await credentials.refresh(signal);
    this.#lastRead = { identity, version, at: performance.now() };
    const present = found?.webhooks ?? [];
    const clientConfig = clientConfigOf(this.phase, identity, account.namespace);
    const shape = desired ?? this.#desired;
    const unaddressed = shape ? withForeignTerms(shape, present) : present;
    const wanted = unaddressed.map((one) => ({ ...one, clientConfig }));
    if (wanted.length === 0) return;

    const reachesGuard =
      present.length > 0 && present.every((one) => isDeepStrictEqual(one.clientConfig, clientConfig));
    if (reachesGuard) this.trusted = identity.trusted;
    if (!sameWebhooks(wanted, present)) {
      this.#differsSince ??= performance.now();
      if (!desiredChanged) {
        this.registered = false;
        const isOverdue = performance.now() - this.#differsSince >= PATIENCE_MS;
        const leaderInsists = desired !== undefined && this.options.isLeader() && isOverdue;
        if (reachesGuard && !leaderInsists) return;
        if (!this.#mayRestore()) return;
      }
      if (!(await stillInstalled(signal))) return;
      await this.#write(found, wanted, signal);
      if (!desiredChanged) this.#restores = { count: this.#restores.count + 1, at: performance.now() };
    }
    this.#desired = shape;
    this.#differsSince = undefined;
    this.registered = shape !== undefined;
    this.trusted = identity.trusted;
  }

  /** `version` is the configuration's, as the cache has it. */
  #isReadDue(version: string | undefined): boolean {
    const last = this.#lastRead;
    if (version !== last.version || !isDeepStrictEqual(this.options.credentials.identity, last.identity)) return true;
    return !this.registered && performance.now() - last.at > PATIENCE_MS;
  }

  /** Slows down against something that keeps undoing the guard's writes. */
  #mayRestore(): boolean {
    const since = performance.now() - this.#restores.at;
    if (since > FORGIVE_AFTER_MS) this.#restores.count = 0;
    const pauseMs = Math.min(SLOWEST_RESTORE_MS, (this.#restores.count - PROMPT_RESTORES) * 1000);
    return since >= pauseMs;
  }

  async #write(found: Registration | undefined, webhooks: Webhook[], signal: AbortSignal): Promise<void> {
    const { client, account, log } = this.options;
    const annotations = { ...found?.metadata.annotations, [HOME_NAMESPACE]: account.namespace };
    if (found) {
      const updated = { ...found, metadata: { ...found.metadata, annotations }, webhooks };
      await client.replace(registrationPath(this.phase), updated, { signal });
    } else {
      const created = { metadata: { name: GUARD_NAME, labels: OWN_LABELS, annotations }, webhooks };
      await client.create(pathTo(this.#kind), created, { signal }).catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        throw new Error(`it does not exist. Apply the manifests again (${causeOf(error)})`, { cause: error });
      });
    }
    log.info({ kind: this.#kind, webhooks: webhooks.map(({ name }) => name) }, 'registration written');
  }
}
