/** Work in the background that can be stopped and waited for. */
export class Task {
  readonly #controller = new AbortController();
  readonly #done: Promise<unknown>;

  constructor(work: (signal: AbortSignal) => Promise<unknown>) {
    this.#done = work(this.#controller.signal);
  }

  async stop(): Promise<void> {
    this.#controller.abort(new Error('stopped'));
    await this.#done;
  }
}
