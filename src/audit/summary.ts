import { groupBy } from '../base/collections.ts';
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
  /** Of `delayed`: the caller was told to try again, and not just kept for a moment. It may never have got through. */
  turnedAway: boolean;
  requests: number;
  /** The longest that one caller kept asking about one object. */
  longestMs: number;
  /** The most frequent first. */
  objects: string[];
  users: string[];
}

export interface Summary {
  /** What enforce mode refused or delayed, or would have. */
  summary: SummaryRow[];
  /** What goes through unprotected, in enforce mode too. */
  unprotected: SummaryRow[];
  /** What could not be read of the history, and so is not counted. */
  skipped: string[];
}

export function summarize(decisions: readonly MergedEntry[], skipped: string[] = []): Summary {
  return {
    summary: rowsOf(decisions, STOPPED),
    unprotected: rowsOf(decisions.filter(isRequestThatPassed), LET_THROUGH),
    skipped,
  };
}

/** The guard also warns of what it finds by itself, and of removals that something else is about to refuse. */
function isRequestThatPassed({ user, evidence }: MergedEntry): boolean {
  return user !== GUARD_NAME && evidence?.step !== 'refused';
}

function rowsOf(decisions: readonly MergedEntry[], effects: readonly SummaryRow['effect'][]): SummaryRow[] {
  const rows: SummaryRow[] = [];
  for (const effect of effects) {
    const withEffect = decisions.filter(({ evidence, outcome }) => (evidence?.ifEnforced ?? outcome) === effect);
    for (const group of groupBy(withEffect, (decision) => JSON.stringify(kindOf(decision))).values()) {
      const [first] = group;
      if (!first) continue;
      rows.push({
        ...kindOf(first),
        effect,
        requests: group.reduce((sum, { count }) => sum + count, 0),
        longestMs: Math.max(...group.map(({ firstAt, lastAt }) => Date.parse(lastAt) - Date.parse(firstAt))),
        objects: ranked(group, 'object'),
        users: ranked(group, 'user'),
      });
    }
  }
  return rows.sort((a, b) => compare(b.effect, a.effect) || b.requests - a.requests || compare(a.rule, b.rule));
}

/** What the decisions of one row have in common, besides their effect. */
function kindOf({ rule, mode, outcome, evidence }: MergedEntry): Pick<SummaryRow, 'rule' | 'enforced' | 'turnedAway'> {
  return { rule, enforced: mode === 'enforce', turnedAway: outcome === 'delayed' && evidence?.allowed !== true };
}

function ranked(decisions: MergedEntry[], key: 'object' | 'user'): string[] {
  const totals = new Map<string, number>();
  for (const decision of decisions) totals.set(decision[key], (totals.get(decision[key]) ?? 0) + decision.count);
  return [...totals].sort(([a, x], [b, y]) => y - x || compare(a, b)).map(([name]) => name);
}
