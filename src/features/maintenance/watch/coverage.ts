import { type Period, timeOf } from './receipt.ts';

type Known = Exclude<Period['state'], 'unknown'>;
type Stretch = [from: number, to: number];

/** Where they overlap, the first wins. */
const STATES: readonly Known[] = ['probed', 'out-of-rotation', 'endpoints-only'];
/** A timer is never on time. */
const SLACK_MS = 200;
const MOST_STRETCHES = 200;

/** What was known of one target, and when. */
export class Coverage {
  readonly #stretches: Record<Known, Stretch[]> = { probed: [], 'out-of-rotation': [], 'endpoints-only': [] };

  /** A sample speaks for the time to its neighbours, which are `everyMs` away. Samples may come in any order. */
  add(state: Known, at: number, everyMs: number): void {
    const joined: Stretch = [at - everyMs - SLACK_MS, at + everyMs + SLACK_MS];
    const apart: Stretch[] = [];
    for (const [from, to] of this.#stretches[state]) {
      if (to < joined[0] || from > joined[1]) apart.push([from, to]);
      else [joined[0], joined[1]] = [Math.min(from, joined[0]), Math.max(to, joined[1])];
    }
    // What is forgotten becomes unknown.
    this.#stretches[state] = [...apart.slice(1 - MOST_STRETCHES), joined];
  }

  periods(start: number, end: number): Period[] {
    const inside = Object.values(this.#stretches)
      .flat(2)
      .filter((time) => time > start && time < end);
    const periods: Period[] = [];
    let from = start;
    for (const to of [...new Set(inside), end].sort((a, b) => a - b)) {
      const state = STATES.find((one) => this.#stretches[one].some(([a, b]) => a <= from && to <= b)) ?? 'unknown';
      const last = periods.at(-1);
      if (last?.state === state) last.to = timeOf(to);
      else periods.push({ from: timeOf(from), to: timeOf(to), state });
      from = to;
    }
    return periods;
  }
}
