/**
 * The API server's time, learned from its `Date` headers. Replicas compare deadlines that other replicas wrote, and
 * this is the one clock that they share. While the host's own clock agrees with it, the two are the same.
 */
export class ServerClock {
  #offset = 0;

  now(): number {
    return Date.now() + this.#offset;
  }

  /** A header has whole seconds, and was written between the two local times. That bounds the offset on both sides. */
  observe(header: string | undefined, sentAt: number, receivedAt: number): void {
    const stamped = Date.parse(header ?? '');
    if (Number.isNaN(stamped)) return;
    this.#offset = Math.min(Math.max(this.#offset, stamped - receivedAt), stamped + 1000 - sentAt);
  }
}
