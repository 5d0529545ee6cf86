import { compare } from '../base/text.ts';
import type { MergedEntry } from './history.ts';

export interface SummaryRow {
  rule: string;
  effect: 'refused' | 'delayed';
  /** False for what only enforce mode would have done. */
  enforced: boolean;
  requests: number;
  /** The most often stopped first. */
  objects: string[];
  users: string[];
}

/** What enforce mode stopped, and what it would have stopped had the rule been in it. */
export function summarize(decisions: readonly MergedEntry[]): SummaryRow[] {
  const groups = new Map<string, { row: Pick<SummaryRow, 'rule' | 'effect' | 'enforced'>; decisions: MergedEntry[] }>();
  for (const decision of decisions) {
    const effect = effectOf(decision);
    if (!effect) continue;
    const row = { rule: decision.rule, effect, enforced: decision.mode === 'enforce' };
    const key = JSON.stringify(row);
    const group = groups.get(key) ?? { row, decisions: [] };
    groups.set(key, group);
    group.decisions.push(decision);
  }
  return [...groups.values()]
    .map(({ row, decisions: all }) => ({
      ...row,
      requests: all.reduce((sum, { count }) => sum + count, 0),
      objects: ranked(all, 'object'),
      users: ranked(all, 'user'),
    }))
    .sort((a, b) => compare(b.effect, a.effect) || b.requests - a.requests || compare(a.rule, b.rule));
}

function effectOf({ outcome, evidence }: MergedEntry): SummaryRow['effect'] | undefined {
  const effect = evidence?.ifEnforced ?? outcome;
  return effect === 'refused' || effect === 'delayed' ? effect : undefined;
}

function ranked(decisions: MergedEntry[], key: 'object' | 'user'): string[] {
  const totals = new Map<string, number>();
  for (const decision of decisions) totals.set(decision[key], (totals.get(decision[key]) ?? 0) + decision.count);
  return [...totals].sort(([a, x], [b, y]) => y - x || compare(a, b)).map(([name]) => name);
}
