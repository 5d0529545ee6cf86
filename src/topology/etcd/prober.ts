import { causeOf } from '../../base/errors.ts';
import { Flights } from '../../base/flights.ts';
import { sleep, within } from '../../base/waiting.ts';
import { hasStatus } from '../../kube/api/errors.ts';
import type { ControlPlaneEvidence, MemberHash } from '../evidence.ts';
import type { ControlPlane } from '../hosts.ts';
import { workloadKey } from '../locate.ts';
import type { Sources } from '../sources.ts';
import { EtcdAccess, type EtcdOwner } from './access.ts';
import { ConnectionPool } from './pool.ts';
import { EtcdProbe } from './probe.ts';

type Found = Pick<ControlPlaneEvidence, 'etcd' | 'etcdFailure'>;

/** How long to wait for members to answer, and then for their hashes. */
export interface EtcdTimeouts {
  answerMs: number;
  hashMs: number;
}

const CONFIRM_MS = 500;
const HASH_TIMEOUT_MS = 60_000;
const HASH_AT_MOST_EVERY_MS = 30_000;
/** A hash reads the whole database, so the rest after one is this many times as long as it took. */
const HASH_REST = 100;

/** Probes etcd clusters. Questions that arrive together share a probe, and hashes are reused until the next are due. */
export class EtcdProber {
  readonly #access: EtcdAccess;
  readonly #flights = new Flights<Found>();
  readonly #hashes = new Map<string, { due: number; hashes: MemberHash[] }>();
  readonly #closing = new AbortController();
  readonly #pool = new ConnectionPool();
  readonly #open = new Set<EtcdProbe>();

  constructor(private readonly sources: Sources) {
    this.#access = new EtcdAccess(sources);
  }

  /** Empty if the guard has no access to this etcd. Never rejects. */
  probe(plane: ControlPlane, owner: EtcdOwner, timeouts: EtcdTimeouts): Promise<Found> {
    const key = owner.cluster && !owner.own ? workloadKey(owner.cluster) : '';
    return this.#flights.join(`${key} ${timeouts.answerMs}`, () =>
      this.#probe(key, plane, owner, timeouts).catch((error: unknown) => ({
        etcdFailure: `etcd cannot be reached: ${causeOf(error)}`,
      })),
    );
  }

  close(): void {
    this.#closing.abort();
    this.#pool.close();
    for (const probe of this.#open) probe.close();
  }

  async #probe(key: string, plane: ControlPlane, owner: EtcdOwner, { answerMs, hashMs }: EtcdTimeouts): Promise<Found> {
    const { now } = this.sources;
    const route = await within(answerMs, undefined, (signal) => this.#access.route(plane, owner, signal));
    if (!route || this.#closing.signal.aborted) return {};
    const probe = new EtcdProbe(route, this.#pool, key);
    const startedAt = now();
    this.#open.add(probe);
    await within(answerMs, undefined, (signal) => probe.askAll(signal));
    await within(CONFIRM_MS, undefined, (signal) => probe.confirm(signal));
    const found = probe.evidence(now());

    const done = new AbortController();
    void (found.etcd ? this.#hashIfDue(key, probe) : Promise.resolve()).finally(() => {
      this.#open.delete(probe);
      probe.close();
      done.abort();
    });
    if (!found.etcd) {
      const distrusted = probe.failures.some(({ error }) => /certificate/i.test(causeOf(error)));
      if (owner.cluster && distrusted) this.#access.forget(owner.cluster);
      const forbidden = probe.failures.length > 0 && probe.failures.every(({ error }) => hasStatus(error, 403));
      return forbidden ? {} : found;
    }
    // A hash that takes longer serves the next question.
    await sleep(Math.min(hashMs, startedAt + answerMs + hashMs / 2 - now()), done.signal);
    const answered = new Set(found.etcd.statuses?.map(({ memberId }) => memberId));
    const hashes = this.#hashes.get(key)?.hashes.filter(({ memberId }) => answered.has(memberId));
    return { ...found, etcd: { ...found.etcd, hashes } };
  }

  async #hashIfDue(key: string, probe: EtcdProbe): Promise<void> {
    const { now } = this.sources;
    const startedAt = now();
    const last = this.#hashes.get(key);
    if (last && startedAt < last.due) return;
    for (const [other, { due }] of this.#hashes) if (due < startedAt - 3_600_000) this.#hashes.delete(other);
    this.#hashes.set(key, { due: Infinity, hashes: last?.hashes ?? [] });
    const hashes = await within(HASH_TIMEOUT_MS, undefined, (signal) => probe.hashAll(signal));
    const rest = Math.max(HASH_AT_MOST_EVERY_MS, Math.min(3_600_000, HASH_REST * (now() - startedAt)));
    this.#hashes.set(key, { due: now() + rest, hashes });
  }
}
