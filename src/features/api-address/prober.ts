import pLimit from 'p-limit';
import type { Address } from '../../base/address.ts';
import { until } from '../../base/flights.ts';
import type { Clock } from '../../base/waiting.ts';
import type { Probe } from './evidence.ts';
import { probe } from './probe.ts';

const MOST_AT_ONCE = 32;
const MOST_WAITING = 1024;

/** Bounds probing: one probe serves all who ask within `reuseMs` of its start, and only so many run at once. */
export class Prober {
  readonly #limit = pLimit(MOST_AT_ONCE);
  readonly #recent = new Map<string, { result: Promise<Probe>; expires: number }>();

  constructor(
    private readonly now: Clock,
    private readonly reuseMs: number,
  ) {}

  /** Resolves with nothing if `signal` aborts first. */
  async probe(address: Address, authority: string, signal: AbortSignal): Promise<Probe | undefined> {
    if (signal.aborted || this.#limit.pendingCount >= MOST_WAITING) return undefined;
    return until(signal, this.#start(address, authority)).catch(() => undefined);
  }

  #start(address: Address, authority: string): Promise<Probe> {
    const now = this.now();
    for (const [key, { expires }] of this.#recent) if (expires <= now) this.#recent.delete(key);
    const key = [address.url, address.serverName, authority].join(' ');
    const known = this.#recent.get(key);
    if (known) return known.result;
    const entry = { result: this.#limit(() => probe(address, authority)), expires: Infinity };
    const expire = (): number => (entry.expires = now + this.reuseMs);
    entry.result.then(expire, expire);
    this.#recent.set(key, entry);
    return entry.result;
  }
}
