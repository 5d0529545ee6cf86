import type { Logger } from 'pino';
import { FailureLog } from '../base/failure-log.ts';
import { type Clock, Wakeup } from '../base/waiting.ts';
import { LEADER_LEASE } from '../engine/installation/installation.ts';
import type { KubeClient, RequestSettings } from '../kube/api/client.ts';
import { ignoring } from '../kube/api/errors.ts';
import { getObject } from '../kube/api/get.ts';
import { pathTo } from '../kube/api/paths.ts';
import { OWN_LABELS } from '../kube/marks.ts';
import { microTime } from '../kube/objects/fields.ts';
import type { Lease } from '../kube/objects/hosts.ts';
import { Task } from './task.ts';

export interface ElectionOptions {
  client: KubeClient;
  namespace: string;
  identity: string;
  now: Clock;
  log: Logger;
  /** Runs while this replica is the leader. Must not reject. */
  lead: (signal: AbortSignal) => Promise<unknown>;
  /** What the leader publishes on its Lease. */
  annotations: () => Record<string, string>;
}

/** As kube-controller-manager's: a leader gives up well before anyone may replace it. */
const TIMING = { leaseMs: 15_000, giveUpMs: 10_000, retryMs: 2000 };

/**
 * Leader election on a Lease. It has expired once this replica has seen it unchanged for its duration, by a monotonic
 * clock: the times in it are for people, so skew between replicas does not matter.
 */
export class LeaderElection {
  readonly #path: string;
  readonly #wakeup = new Wakeup();
  #observed = { version: '', at: 0 };
  #term: { task: Task; deadline?: NodeJS.Timeout } | undefined;
  #ending: Promise<void> = Promise.resolve();

  constructor(private readonly options: ElectionOptions) {
    this.#path = pathTo('Lease', options.namespace, LEADER_LEASE);
  }

  get leading(): boolean {
    return this.#term !== undefined;
  }

  /** The annotations have changed. */
  readonly poke = (): void => this.#wakeup.wake();

  async run(signal: AbortSignal): Promise<void> {
    const failure = new FailureLog(this.options.log, 'leader election failed; retrying');
    while (!signal.aborted) {
      try {
        await this.#campaign(signal);
        failure.over();
      } catch (error) {
        if (!signal.aborted) failure.report(error);
      }
      await this.#wakeup.wait(TIMING.retryMs, signal);
    }
    this.#stepDown('this replica is stopping');
    await this.#ending;
    await this.#release().catch((error: unknown) => failure.report(error));
  }

  async #campaign(signal: AbortSignal): Promise<void> {
    const settings = { signal, timeoutMs: TIMING.giveUpMs / 2 };
    const lease = await this.#read(settings);
    this.#observe(lease);
    if (!this.#mayClaim(lease)) return;
    const sentAt = performance.now();
    const won = await this.#claim(lease, settings);
    if (won) await this.#leadUntil(sentAt + TIMING.giveUpMs);
  }

  /** A deleted Lease keeps the last observation: its holder leads until it notices. */
  #observe(lease: Lease | undefined): void {
    if (!lease) return;
    const version = lease.metadata.resourceVersion ?? '';
    if (version !== this.#observed.version) this.#observed = { version, at: performance.now() };
    const holder = lease.spec.holderIdentity;
    if (holder && holder !== this.options.identity) this.#stepDown(`${holder} holds the Lease`);
  }

  #mayClaim(lease: Lease | undefined): boolean {
    const unchangedMs = performance.now() - this.#observed.at;
    if (!lease) {
      const wasDeleted = this.#observed.version !== '';
      return !wasDeleted || this.leading || unchangedMs >= TIMING.leaseMs;
    }
    const { holderIdentity, leaseDurationSeconds = TIMING.leaseMs / 1000 } = lease.spec;
    if (!holderIdentity || holderIdentity === this.options.identity) return true;
    return unchangedMs >= leaseDurationSeconds * 1000;
  }

  /** False if another replica wrote it first. */
  async #claim(lease: Lease | undefined, settings: RequestSettings): Promise<boolean> {
    const { client, namespace, identity, now, annotations } = this.options;
    const resourceVersion = lease?.metadata.resourceVersion ?? '';
    const renewTime = microTime(now());
    const claim = {
      metadata: { name: LEADER_LEASE, resourceVersion, labels: OWN_LABELS, annotations: annotations() },
      spec: {
        holderIdentity: identity,
        leaseDurationSeconds: Math.ceil(TIMING.leaseMs / 1000),
        acquireTime: lease?.spec.holderIdentity === identity ? lease.spec.acquireTime : renewTime,
        renewTime,
      },
    };
    const write = lease
      ? client.replace(this.#path, claim, settings)
      : client.create(pathTo('Lease', namespace), claim, settings);
    return Boolean(await write.catch(ignoring(409)));
  }

  async #leadUntil(deadline: number): Promise<void> {
    await this.#ending;
    if (performance.now() >= deadline) return;
    if (!this.#term) {
      this.options.log.info({ identity: this.options.identity }, 'elected leader');
      this.#term = { task: new Task(this.options.lead) };
    }
    clearTimeout(this.#term.deadline);
    const giveUp = (): void => this.#stepDown('the Lease could not be renewed');
    this.#term.deadline = setTimeout(giveUp, deadline - performance.now());
  }

  #stepDown(cause: string): void {
    if (!this.#term) return;
    clearTimeout(this.#term.deadline);
    this.#ending = this.#term.task.stop();
    this.#term = undefined;
    this.options.log.info({ cause }, 'no longer the leader');
  }

  async #release(): Promise<void> {
    const settings = { timeoutMs: 1000 };
    this.#observed = { version: '', at: 0 };
    const lease = await this.#read(settings);
    if (lease?.spec.holderIdentity !== this.options.identity) return;
    const vacant = { metadata: lease.metadata, spec: { renewTime: lease.spec.renewTime } };
    await this.options.client.replace(this.#path, vacant, settings).catch(ignoring(409));
  }

  #read(settings: RequestSettings): Promise<Lease | undefined> {
    const { client, namespace } = this.options;
    return getObject(client, 'Lease', { namespace, name: LEADER_LEASE }, settings);
  }
}
