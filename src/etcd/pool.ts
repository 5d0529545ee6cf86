import type { EtcdConnection } from './connection.ts';

const IDLE_MS = 30_000;
const MOST_IDLE = 64;

/**
 * Connections between probes. Over a slow link the handshakes outlast a probe, so one that is still being set up is
 * kept too, and serves the next. A connection is in the pool only while nobody uses it.
 */
export class ConnectionPool {
  readonly #idle = new Map<string, { connection: EtcdConnection; timer: NodeJS.Timeout }>();
  #closed = false;

  take(key: string): EtcdConnection | undefined {
    const kept = this.#idle.get(key);
    this.#idle.delete(key);
    clearTimeout(kept?.timer);
    return kept?.connection;
  }

  put(key: string, connection: EtcdConnection): void {
    if (this.#closed || !connection.reusable) return connection.close();
    this.take(key)?.close();
    this.#idle.set(key, { connection, timer: setTimeout(() => this.take(key)?.close(), IDLE_MS).unref() });
    for (const oldest of [...this.#idle.keys()].slice(0, -MOST_IDLE)) this.take(oldest)?.close();
  }

  close(): void {
    this.#closed = true;
    for (const key of [...this.#idle.keys()]) this.take(key)?.close();
  }
}
