import { compare } from '../base/text.ts';
import { GUARD_NAME } from '../kube/marks.ts';
import type { MergedEntry } from './history.ts';

const STOPPED = ['refused', 'delayed'] as const;
const LET_THROUGH = ['warned', 'overridden'] as const;

export interface SummaryRow {
  rule: string;
  /** What enforce mode did, or would have done. */
  effect: (typeof STOPPED | typeof LET_THROUGH)[number];
  /** False in audit and warn mode. */
  enforced: boolean;
  requests: number;
  /** The most frequent first. */
  objects: string[];
  users: string[];
}

export interface Summary {
  /** What enforce mode refused or delayed, or would have. */
  summary: SummaryRow[];
  /** What goes through unprotected, in enforce mode too. */
  unprotected: SummaryRow[];
}

export function summarize(decisions: readonly MergedEntry[]): Summary {
  return {
    summary: rowsOf(decisions, STOPPED),
    unprotected: rowsOf(decisions.filter(isRequestThatPassed), LET_THROUGH),
  };
}

/** The guard also warns of what it finds by itself, and of removals that something else is about to refuse. */
function isRequestThatPassed({ user, evidence }: MergedEntry): boolean {
  return user !== GUARD_NAME && evidence?.step !== 'refused';
}

function rowsOf(decisions: readonly MergedEntry[], effects: readonly SummaryRow['effect'][]): SummaryRow[] {
  const groups = new Map<string, { row: Pick<SummaryRow, 'rule' | 'effect' | 'enforced'>; decisions: MergedEntry[] }>();
  for (const decision of decisions) {
    const effect = effects.find((one) => one === (decision.evidence?.ifEnforced ?? decision.outcome));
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

function ranked(decisions: MergedEntry[], key: 'object' | 'user'): string[] {
  const totals = new Map<string, number>();
  for (const decision of decisions) totals.set(decision[key], (totals.get(decision[key]) ?? 0) + decision.count);
  return [...totals].sort(([a, x], [b, y]) => y - x || compare(a, b)).map(([name]) => name);
}
