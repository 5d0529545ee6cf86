// One probe pod's results: each round once, and none that its own Node's reboot may have spoiled.
import * as z from 'zod';
import type { Clock } from '../../../../base/waiting.ts';
import type { Round } from './program.ts';

/** A destination counts once it has worked this often in a row. After a boot, kube-proxy and the routes come late. */
export const STEADY_ROUNDS = 15;
/** A failure counts once the pod has outlived it by this long. A Node that shuts down may lose its network first. */
const OUTLIVED_MS = 10_000;
/** Longer than a read may take to reach the kubelet. */
const OVERLAP_SECONDS = 15;

const line = z.object({
  run: z.string(),
  number: z.number(),
  sentAt: z.number(),
  printedAt: z.number(),
  failures: z.record(z.string(), z.string()),
}) satisfies z.ZodType<Round>;

export interface PodLogOptions {
  destinations: number;
  now: Clock;
  read(query: { sinceSeconds?: number; previous?: true }): Promise<string>;
  count(destination: number, at: number, failure: string | undefined): void;
}

export class PodLog {
  #last: Round | undefined;
  #held: Round[] = [];
  #streaks: number[] = [];
  /** What to add to the Node's clock. The quickest read gives the best estimate. */
  #offset = Infinity;

  constructor(private readonly options: PodLogOptions) {}

  /** When the latest round that was read was sent. */
  get readUpTo(): number {
    return this.#last ? this.#last.sentAt + this.#offset : -Infinity;
  }

  /** Whether every destination has had the time to become steady. */
  get isWarm(): boolean {
    return this.#last !== undefined && this.#last.number >= STEADY_ROUNDS;
  }

  /** Why its latest request to this destination failed, if it did. */
  failureOf(destination: number): string | undefined {
    return this.#last?.failures[destination];
  }

  /** Reads on from the last round. After a rejection nothing is lost: the log stays on the Node. */
  async catchUp(): Promise<void> {
    const rounds = await this.#read();
    const [last, newest] = [this.#last, rounds.at(-1)];
    if (!newest) return;
    this.#offset = Math.min(this.#offset, this.options.now() - newest.printedAt);
    if (last && last.run !== newest.run) {
      const rest = await this.#read(true);
      this.#take(rest.filter(({ run }) => run === last.run));
      [this.#last, this.#held, this.#streaks] = [undefined, [], []];
    }
    this.#take(rounds);
  }

  /** Counts what is held, at the end of a watch that the pod has lived to see. */
  flush(): void {
    for (const round of this.#held.splice(0)) this.#count(round);
  }

  async #read(previous?: true): Promise<Round[]> {
    const unreadSeconds = Math.max(0, Math.ceil((this.options.now() - this.readUpTo) / 1000));
    const sinceSeconds = this.#last && unreadSeconds + OVERLAP_SECONDS;
    return (await this.options.read({ sinceSeconds, previous })).split('\n').flatMap(roundIn);
  }

  #take(rounds: Round[]): void {
    for (const round of rounds) {
      if (this.#last && round.number <= this.#last.number) continue;
      this.#last = round;
      this.#held.push(round);
      for (let oldest = this.#held[0]; oldest; oldest = this.#held[0]) {
        if (this.#hasNewFailure(oldest) && round.sentAt - oldest.sentAt < OUTLIVED_MS) break;
        this.#held.shift();
        this.#count(oldest);
      }
    }
  }

  #hasNewFailure({ failures }: Round): boolean {
    return Object.keys(failures).some((destination) => this.#streaks[Number(destination)] === STEADY_ROUNDS);
  }

  #count({ sentAt, failures }: Round): void {
    for (let destination = 0; destination < this.options.destinations; destination++) {
      const [streak = 0, failure] = [this.#streaks[destination], failures[destination]];
      if (streak === STEADY_ROUNDS) this.options.count(destination, Math.round(sentAt + this.#offset), failure);
      else this.#streaks[destination] = failure === undefined ? streak + 1 : 0;
    }
  }
}

function roundIn(text: string): Round[] {
  try {
    return [line.parse(JSON.parse(text))];
  } catch {
    // A kubelet puts its own errors into the log that it serves, and a read may end within a line.
    return [];
  }
}
