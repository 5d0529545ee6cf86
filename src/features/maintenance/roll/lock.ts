// One roll at a time, from whichever workstation.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { repeatEvery, within } from '../../../base/waiting.ts';
import { getObject } from '../../../kube/api/get.ts';
import type { Lease } from '../../../kube/objects/hosts.ts';
import type { Reader } from '../../../kube/read.ts';
import { type Reservation, reserve, unreserve } from '../../../kube/reservation.ts';
import { DONE, JobFailure, type Patience, waitFor } from '../node/waiting.ts';
import { ROLL } from './record.ts';

const LEASE_SECONDS = 15;
const RENEW_MS = 3000;

export class RollLock {
  readonly #holder = `process ${process.pid} on ${hostname()} (${randomUUID().slice(0, 8)})`;
  readonly #lost = new AbortController();
  readonly #released = new AbortController();
  #lease: Lease | undefined;
  #renewing: Promise<void> | undefined;

  constructor(private readonly cluster: Reader) {}

  /** Aborts if another process takes over, as it may once this one has not reached the cluster for a while. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Waits for the Lease of a roll that was killed to lapse, and fails if its holder turns out to be alive. */
  async take(patience: Patience): Promise<void> {
    let firstSeen: string | undefined;
    await waitFor(patience, async () => {
      const reservation = await this.#reserve();
      if (reservation.won) return DONE;
      const renewal = (await getObject(this.cluster.client, 'Lease', ROLL))?.spec.renewTime;
      firstSeen ??= renewal;
      if (renewal && renewal !== firstSeen) throw new JobFailure(`another roll is running: ${reservation.holder}`);
      return { waitingFor: `to see whether ${reservation.holder} is still rolling this cluster` };
    });
    this.#renewing = repeatEvery(RENEW_MS, this.#released.signal, () => this.#renew());
  }

  /** Rejects unless this process holds it now. */
  async confirm(): Promise<void> {
    const reservation = await this.#reserve();
    if (reservation.won) return;
    const failure = new JobFailure(`another roll has taken over: ${reservation.holder}`);
    this.#lost.abort(failure);
    throw failure;
  }

  async release(): Promise<void> {
    this.#released.abort();
    await this.#renewing;
    // It lapses by itself if this fails.
    if (this.#lease) await unreserve(this.cluster, this.#lease).catch(() => undefined);
  }

  async #renew(): Promise<void> {
    if (this.lost.aborted) return;
    // The API may well be away for a moment.
    await this.confirm().catch(() => undefined);
  }

  async #reserve(): Promise<Reservation> {
    const claim = { ...ROLL, holder: this.#holder, seconds: LEASE_SECONDS };
    const reservation = await within(RENEW_MS, undefined, (signal) => reserve(this.cluster, claim, signal));
    if (reservation.won) this.#lease = reservation.lease;
    return reservation;
  }
}
