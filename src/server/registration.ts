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

const SLOWEST_RESTORE_MS = 10_000;
/** Long enough for this replica's view to catch up with a peer's. */
const PATIENCE_MS = 1000;
const BATCH_MS = 20;
const FORGIVE_AFTER_MS = 60_000;

/**
 * Keeps one webhook configuration as the guard wants it. Every replica writes when its own wish changes, or when the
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
  #wish: Webhook[] | undefined;
  #read: { identity?: Identity; version?: string; at: number } = { at: -Infinity };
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
    return this.#wish !== undefined;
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
      this.#read.at = -Infinity;
      throw error;
    }
  }

  async #sync(signal: AbortSignal): Promise<void> {
    const { client, cluster, credentials, account, matches, isLeader, stillInstalled } = this.options;
    // A view that is still filling would narrow the registration, so until then only the address is kept right.
    const wish = cluster.filled ? webhooksFor(this.phase, matches(), account, {}) : undefined;
    const wishChanged = wish !== undefined && !isDeepStrictEqual(wish, this.#wish);
    const version = cluster.view.get(this.#kind, '', GUARD_NAME)?.metadata.resourceVersion;
    const unchanged = version === this.#read.version && isDeepStrictEqual(credentials.identity, this.#read.identity);
    const due = !this.registered && performance.now() - this.#read.at > PATIENCE_MS;
    if (!wishChanged && unchanged && !due) return;

    const found = await readRegistration(client, this.phase, signal);
    // After the registration: a peer writes the Secret first, so this is at least as new as what was just read.
    const identity = await credentials.refresh(signal);
    this.#read = { identity, version, at: performance.now() };
    const present = found?.webhooks ?? [];
    const clientConfig = clientConfigOf(this.phase, identity, account.namespace);
    const shape = wish ?? this.#wish;
    const wanted = (shape ? withForeignTerms(shape, present) : present).map((one) => ({ ...one, clientConfig }));
    if (wanted.length === 0) return;

    const reaches = present.length > 0 && present.every((one) => isDeepStrictEqual(one.clientConfig, clientConfig));
    this.trusted = reaches ? identity.trusted : this.trusted;
    if (!sameWebhooks(wanted, present)) {
      this.#differsSince ??= performance.now();
      const leaderInsists = wish && isLeader() && performance.now() - this.#differsSince >= PATIENCE_MS;
      if (!wishChanged) {
        this.registered = false;
        if ((reaches && !leaderInsists) || !this.#mayRestore()) return;
      }
      if (!(await stillInstalled(signal))) return;
      await this.#write(found, wanted, signal);
      if (!wishChanged) this.#restores = { count: this.#restores.count + 1, at: performance.now() };
    }
    this.#wish = shape;
    this.#differsSince = undefined;
    this.registered = shape !== undefined;
    this.trusted = identity.trusted;
  }

  /** Slows down against something that keeps undoing the guard's writes. */
  #mayRestore(): boolean {
    const since = performance.now() - this.#restores.at;
    if (since > FORGIVE_AFTER_MS) this.#restores.count = 0;
    return since >= Math.min(SLOWEST_RESTORE_MS, (this.#restores.count - 5) * 1000);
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
