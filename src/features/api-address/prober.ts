import pLimit from 'p-limit';
import type { Address } from '../../base/address.ts';
import type { Clock } from '../../base/waiting.ts';
import type { Probe } from './evidence.ts';
import { probe } from './probe.ts';

const MOST_AT_ONCE = 32;
const MOST_WAITING = 1024;

/** Bounds probing: one probe serves all who ask within `reuseMs` of its start, and only so many run at once. */
export class Prober {
  readonly #limit = pLimit(MOST_AT_ONCE);
  readonly #recent = new Map<string, { result: Promise<Probe>; until: number }>();

  constructor(
    private readonly now: Clock,
    private readonly reuseMs: number,
  ) {}

  /** Resolves with nothing if `signal` aborts first. */
  async probe(address: Address, authority: string, signal: AbortSignal): Promise<Probe | undefined> {
    if (signal.aborted || this.#limit.pendingCount >= MOST_WAITING) return undefined;
    let giveUp = (): void => undefined;
    const aborted = new Promise<undefined>((resolve) => (giveUp = () => resolve(undefined)));
    signal.addEventListener('abort', giveUp);
    try {
      return await Promise.race([this.#start(address, authority), aborted]);
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  #start(address: Address, authority: string): Promise<Probe> {
    const now = this.now();
    for (const [key, { until }] of this.#recent) if (until <= now) this.#recent.delete(key);
    const key = [address.url, address.serverName, authority].join(' ');
    const known = this.#recent.get(key);
    if (known) return known.result;
    const entry = { result: this.#limit(() => probe(address, authority)), until: Infinity };
    const expire = (): number => (entry.until = now + this.reuseMs);
    entry.result.then(expire, expire);
    this.#recent.set(key, entry);
    return entry.result;
  }
}
