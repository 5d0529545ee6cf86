import { setImmediate as endOfTurn } from 'node:timers/promises';

/**
 * Lets the reviews that arrive in one turn of the event loop go on together, so that each step of their promise chains
 * runs for all of them before the next begins. One at a time, each review finds the processor's caches emptied by the
 * system calls of the last, which costs more than judging it. A review that arrives alone waits for no other.
 */
export class Batches {
  #current: Promise<void> | undefined;

  join(): Promise<void> {
    return (this.#current ??= endOfTurn().then(() => (this.#current = undefined)));
  }
}
