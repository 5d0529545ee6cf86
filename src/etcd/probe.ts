import { causeOf } from '../base/errors.ts';
import { compare } from '../base/text.ts';
import { untilAborted, within } from '../base/waiting.ts';
import { hasStatus } from '../kube/api/errors.ts';
import { confirmedStatuses, READINGS } from './confirmation.ts';
import type { EtcdConnection } from './connection.ts';
import { suggestMissingWrites } from './divergence.ts';
import { endpointOf } from './endpoints.ts';
import type { EtcdAnswers, ListedMember, MemberStatus } from './evidence.ts';
import type { Hashable } from './hasher.ts';
import type { ConnectionPool } from './pool.ts';
import { quorumOf } from './quorum.ts';
import type { EtcdRoute } from './route.ts';

interface Responder {
  connection: EtcdConnection;
  status: MemberStatus;
  members?: ListedMember[];
  /** Why its linearizable read failed. */
  error?: string;
}

/** One look at an etcd cluster. It holds a connection to each member until it is closed. */
export class EtcdProbe {
  /** Why endpoints did not answer. */
  readonly failures: { endpoint: string; error: unknown }[] = [];

  readonly #visited = new Set<string>();
  readonly #connections: EtcdConnection[] = [];
  readonly #responders = new Map<bigint, Responder>();

  constructor(
    private readonly route: EtcdRoute,
    private readonly pool: ConnectionPool,
    /** Two clusters may use the same addresses. */
    private readonly cluster: string,
    /** How long a kept connection may be silent before a new one is tried beside it. */
    private readonly patienceMs: number,
  ) {}

  /** Asks every member at once. One that has not answered when `signal` aborts counts as silent. */
  async askAll(signal: AbortSignal): Promise<void> {
    await Promise.all(this.route.endpoints.map((endpoint) => this.#visit(endpoint, signal)));
  }

  /** Reads the statuses again if they suggest a divergence. Unless that holds up, their applied indexes are dropped. */
  async confirm(signal: AbortSignal): Promise<void> {
    const all = [...this.#responders.values()];
    if (!suggestMissingWrites(all.map(({ status }) => status))) return;
    const readings = await Promise.all(
      all.map(async ({ connection, status }) => {
        const series = [status];
        try {
          while (series.length < READINGS) series.push(await connection.status(signal));
        } catch {
          // A short series confirms nothing.
        }
        return series;
      }),
    );
    const confirmed = confirmedStatuses(readings);
    for (const [index, responder] of all.entries()) responder.status = confirmed[index] ?? responder.status;
  }

  /** The members that can be asked for a hash. A learner refuses, and another cluster's revisions are its own. */
  get hashable(): Hashable[] {
    const voters = this.#trustedList()?.filter(({ learner }) => !learner) ?? [];
    return voters.flatMap(({ id }) => this.#responders.get(id) ?? []);
  }

  evidence(at: number): EtcdAnswers {
    const all = [...this.#responders.values()];
    const members = this.#trustedList();
    if (!members) return { etcdFailure: `no etcd member answered (${this.#likeliestCause()})` };
    const etcd = {
      at,
      members,
      statuses: all.map(({ status }) => status),
      health: all.map(({ status, error }) => ({ endpoint: status.endpoint, healthy: error === undefined, error })),
    };
    const voters = members.filter(({ learner }) => !learner);
    const answering = voters.flatMap(({ id }) => this.#responders.get(id) ?? []);
    const healthy = answering.filter(({ error }) => error === undefined).length;
    if (healthy >= quorumOf(voters.length)) return { etcd };
    // Neither of these is a lost quorum, and "restore" would be bad advice.
    if (answering.length >= quorumOf(voters.length)) {
      return { etcd, etcdFailure: 'most etcd members answer but serve no reads, as during an election' };
    }
    if (healthy > 0) {
      return {
        etcd,
        etcdFailure: `etcd has quorum, but the guard reaches too few members (${this.#likeliestCause()})`,
      };
    }
    return { etcd };
  }

  close(): void {
    for (const connection of this.#connections.splice(0)) this.pool.put(this.#keyOf(connection.endpoint), connection);
  }

  #likeliestCause(): string {
    const failures = this.failures.toSorted((a, b) => compare(a.endpoint, b.endpoint));
    // A removed host's pod is listed for a while after it has gone, so its 404 explains the least.
    const failure = failures.find(({ error }) => !hasStatus(error, 404)) ?? failures[0];
    return failure ? `${failure.endpoint}: ${causeOf(failure.error)}` : 'no endpoint is known';
  }

  async #visit(endpoint: string, signal: AbortSignal): Promise<void> {
    if (this.#visited.has(endpoint)) return;
    this.#visited.add(endpoint);
    try {
      const responder = await this.#connect(endpoint, signal);
      const { connection } = responder;
      if (this.#responders.has(responder.status.memberId)) return;
      this.#responders.set(responder.status.memberId, responder);
      // A learner serves neither of these.
      if (responder.status.learner) return;
      await Promise.all([
        connection.read(signal).catch((error: unknown) => (responder.error = causeOf(error))),
        this.#visitListedMembers(responder, signal),
      ]);
    } catch (error) {
      this.failures.push({ endpoint, error });
    }
  }

  /**
   * A kept connection may have broken while it was idle, which says nothing about the member. A port-forward breaks
   * without a sound when the host of the API server that carried it is switched off.
   */
  async #connect(endpoint: string, signal: AbortSignal): Promise<Responder> {
    const kept = this.pool.take(this.#keyOf(endpoint));
    const connection = kept ?? (await this.route.open(endpoint));
    this.#connections.push(connection);
    const answer = responderOn(connection, signal);
    if (!kept) return answer;

    const promptAnswer = await within(this.patienceMs, undefined, (patience) =>
      Promise.race([answer.catch(() => undefined), untilAborted(patience)]),
    );
    if (promptAnswer) return promptAnswer;
    if (signal.aborted) return answer;
    return this.#raceNewConnection(kept, answer, signal);
  }

  /** If both fail, it rejects with the new one's cause. */
  async #raceNewConnection(
    kept: EtcdConnection,
    overKept: Promise<Responder>,
    signal: AbortSignal,
  ): Promise<Responder> {
    const fresh = await this.route.open(kept.endpoint);
    // Of two that stay silent, the pool keeps the last. That must be the older, whose handshake may be nearly done.
    this.#connections.unshift(fresh);
    const overFresh = responderOn(fresh, signal);
    const first = await Promise.any([overKept, overFresh]).catch(() => overFresh);
    const loser = first.connection === kept ? fresh : kept;
    loser.close();
    return first;
  }

  #keyOf(endpoint: string): string {
    return `${this.cluster} ${endpoint}`;
  }

  async #visitListedMembers(responder: Responder, signal: AbortSignal): Promise<void> {
    responder.members = await responder.connection.members(signal).catch(() => undefined);
    if (!this.route.direct || !responder.members) return;
    const others = responder.members.filter(({ id }) => !this.#responders.has(id));
    const endpoints = others.flatMap((member) => endpointOf(member) ?? []);
    await Promise.all(endpoints.map((endpoint) => this.#visit(endpoint, signal)));
  }

  /** The leader's list is the newest. A member that was wiped and started alone leads a cluster of its own. */
  #trustedList(): ListedMember[] | undefined {
    const listers = [...this.#responders.values()].filter(({ members }) => members?.length);
    const peers = ({ status }: Responder): number =>
      listers.filter((other) => other.status.clusterId === status.clusterId).length;
    const leads = ({ status }: Responder): number => Number(status.leader === status.memberId);
    const size = ({ members }: Responder): number => members?.length ?? 0;
    const order = (a: Responder, b: Responder): number => {
      if (a.status.clusterId === b.status.clusterId) return leads(b) - leads(a);
      return peers(b) - peers(a) || size(b) - size(a);
    };
    return listers.sort(order)[0]?.members;
  }
}

async function responderOn(connection: EtcdConnection, signal: AbortSignal): Promise<Responder> {
  return { connection, status: await connection.status(signal) };
}
