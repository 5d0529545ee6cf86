// Packs Nodes into few waves. The fewest is a graph colouring, so this is a greedy search.
import { hash } from 'node:crypto';
import { compare } from '../../../base/text.ts';

/** Something that several Nodes draw on, such as a budget. */
export interface Limit {
  /** How much of it may be down at once. */
  spare: number;
}

export interface Candidate {
  name: string;
  uses: ReadonlyMap<Limit, number>;
}

interface Wave {
  nodes: Candidate[];
  used: Map<Limit, number>;
}

const ROUNDS = 12;

/** A Node that exceeds a limit by itself shares its wave only with Nodes that do not draw on that limit. */
export function packWaves(candidates: readonly Candidate[], most: number): Candidate[][] {
  const tightness = new Map(candidates.map((one) => [one, tightnessOf(one)]));
  const hardestFirst = candidates.toSorted((a, b) => (tightness.get(b) ?? 0) - (tightness.get(a) ?? 0));
  let best = firstFit(hardestFirst, most);
  let last = best;
  for (let round = 0; round < ROUNDS && best.length > Math.ceil(candidates.length / most); round++) {
    // Packing again from the last wave to the first often empties one. Other rounds start afresh.
    last = firstFit(round % 2 === 0 ? last.toReversed().flat() : scrambled(hardestFirst, round), most);
    if (last.length < best.length) best = last;
  }
  return best;
}

/** The same for the same seed, so that one cluster always gives one plan. */
function scrambled(candidates: readonly Candidate[], seed: number): Candidate[] {
  const keys = new Map(candidates.map((one) => [one, hash('sha256', `${seed} ${one.name}`)]));
  return candidates.toSorted((a, b) => compare(keys.get(a) ?? '', keys.get(b) ?? ''));
}

function tightnessOf({ uses }: Candidate): number {
  return [...uses].reduce((sum, [{ spare }, amount]) => sum + Math.min(1, amount / Math.max(1, spare)), 0);
}

function firstFit(candidates: readonly Candidate[], most: number): Candidate[][] {
  const full: Wave[] = [];
  const open: Wave[] = [];
  for (const candidate of candidates) {
    const uses = [...candidate.uses];
    const fits = ({ used }: Wave): boolean =>
      uses.every(([limit, amount]) => !used.has(limit) || (used.get(limit) ?? 0) + amount <= limit.spare);
    const wave = open.find(fits) ?? { nodes: [], used: new Map<Limit, number>() };
    if (wave.nodes.length === 0) open.push(wave);
    wave.nodes.push(candidate);
    for (const [limit, amount] of uses) wave.used.set(limit, (wave.used.get(limit) ?? 0) + amount);
    if (wave.nodes.length >= most) full.push(...open.splice(open.indexOf(wave), 1));
  }
  return [...full, ...open].map(({ nodes }) => nodes);
}
