import { setMaxListeners } from 'node:events';
import { causeOf } from '../../../base/errors.ts';
import { Flights } from '../../../base/flights.ts';
import { within } from '../../../base/waiting.ts';
import { Hasher } from '../../../etcd/hasher.ts';
import { ConnectionPool } from '../../../etcd/pool.ts';
import { EtcdProbe } from '../../../etcd/probe.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import type { ControlPlaneEvidence } from '../../../topology/evidence.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { workloadKey } from '../../../topology/locate.ts';
import type { Sources } from '../../../topology/sources.ts';
import { EtcdAccess, type EtcdOwner } from './etcd-access.ts';
import { ExecProber } from './exec-prober.ts';

type Found = Pick<ControlPlaneEvidence, 'etcd' | 'etcdFailure' | 'execFailure'>;

/** How long to wait for members to answer, and then for their hashes. With no time for those, none is asked for. */
export interface EtcdTimeouts {
  answerMs: number;
  hashMs: number;
  /** How long to wait for etcdctl, where there is no certificate. With no time for it, it is not run. */
  execMs: number;
}

const CONFIRM_MS = 500;
/** After hashes that took longer than this, the members' health is read again. */
const STILL_FRESH_MS = 500;

/** Probes etcd clusters. Questions that arrive together share a probe. */
export class EtcdProber {
  readonly #access: EtcdAccess;
  readonly #flights = new Flights<Found>();
  readonly #hasher: Hasher;
  readonly #byExec: ExecProber;
  readonly #closing = new AbortController();
  readonly #pool = new ConnectionPool();
  readonly #open = new Set<EtcdProbe>();

  constructor(private readonly sources: Sources) {
    // Each cluster that is being hashed listens.
    setMaxListeners(0, this.#closing.signal);
    this.#access = new EtcdAccess(sources);
    this.#hasher = new Hasher(sources.now);
    this.#byExec = new ExecProber(sources);
  }

  /** Empty if the guard has no access to this etcd. Never rejects. */
  probe(plane: ControlPlane, owner: EtcdOwner, timeouts: EtcdTimeouts): Promise<Found> {
    const key = owner.cluster && !owner.own ? workloadKey(owner.cluster) : '';
    return this.#flights.join(`${key} ${timeouts.answerMs} ${timeouts.hashMs} ${timeouts.execMs}`, () =>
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

  async #probe(key: string, plane: ControlPlane, owner: EtcdOwner, timeouts: EtcdTimeouts): Promise<Found> {
    const found = await this.#overGrpc(key, plane, owner, timeouts);
    const hasAccess = found.etcd !== undefined || found.etcdFailure !== undefined;
    if (!hasAccess && owner.own && timeouts.execMs > 0) {
      return this.#byExec.probe(plane, timeouts, this.#closing.signal);
    }

    const { at = 0, hashes } = found.etcd ?? {};
    const didHashingTakeLong = hashes !== undefined && this.sources.now() - at > STILL_FRESH_MS;
    if (!didHashingTakeLong) return found;
    const again = await this.#overGrpc(key, plane, owner, { ...timeouts, hashMs: 0 });
    return again.etcd ? { ...again, etcd: { ...again.etcd, hashes } } : again;
  }

  /** Empty without a certificate, or without the right to forward a port. */
  async #overGrpc(
    key: string,
    plane: ControlPlane,
    owner: EtcdOwner,
    { answerMs, hashMs }: EtcdTimeouts,
  ): Promise<Found> {
    const route = await within(answerMs, undefined, (signal) => this.#access.route(plane, owner, signal));
    if (!route || this.#closing.signal.aborted) return {};
    // A new connection then has most of the time left for its handshakes.
    const patienceMs = answerMs / 5;
    const probe = new EtcdProbe(route, this.#pool, key, patienceMs);
    this.#open.add(probe);
    try {
      await within(answerMs, undefined, (signal) => probe.askAll(signal));
      await within(CONFIRM_MS, undefined, (signal) => probe.confirm(signal));
      const found = probe.evidence(this.sources.now());
      if (!found.etcd) {
        const distrusted = probe.failures.some(({ error }) => /certificate/i.test(causeOf(error)));
        if (owner.cluster && distrusted) this.#access.forget(owner.cluster);
        const forbidden = probe.failures.length > 0 && probe.failures.every(({ error }) => hasStatus(error, 403));
        return forbidden ? {} : found;
      }
      if (hashMs === 0) return found;
      const hashes = await within(hashMs, this.#closing.signal, (signal) =>
        this.#hasher.hashesOf(key, probe.hashable, signal),
      );
      return { ...found, etcd: { ...found.etcd, hashes } };
    } finally {
      this.#open.delete(probe);
      probe.close();
    }
  }
}
