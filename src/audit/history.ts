import { compare, count, distinct } from '../base/text.ts';
import { type Entry, SERIES_GAP_MS, seriesKey } from './entry.ts';
import type { Segment } from './segment.ts';

export interface Filter {
  since?: number;
  until?: number;
  rule?: string;
  verdict?: string;
  user?: string;
  /** An object's name, its first parts (`pod/web`), its last ones (`cp-2`), or else a prefix (`pod/web/api-`). */
  object?: string;
}

/** An entry with the repeats that every replica saw. */
export type MergedEntry = Omit<Entry, 'id' | 'replica'> & { replicas: string[] };

/**
 * The decisions that pass the filter. `object` is taken for a prefix only if it names none of the `known` objects, so
 * that `node/cp-1` does not bring up cp-10.
 */
export function select(
  decisions: readonly MergedEntry[],
  filter: Filter,
  known: Iterable<string> = decisions.map(({ object }) => object),
): MergedEntry[] {
  const passing = decisions.filter((decision) => passes(decision, filter));
  const { object: wanted } = filter;
  if (wanted === undefined) return passing;
  const isWholeName = [...known].some((name) => hasWholeParts(name, wanted));
  return passing.filter(({ object }) =>
    isWholeName ? hasWholeParts(object, wanted) : `/${object}`.includes(`/${wanted}`),
  );
}

/** An entry counts if any part of its span does. */
function passes(entry: MergedEntry, filter: Filter): boolean {
  const { since = -Infinity, until = Infinity } = filter;
  if (Date.parse(entry.lastAt) < since || Date.parse(entry.firstAt) > until) return false;
  return (['rule', 'verdict', 'user'] as const).every((key) => filter[key] === undefined || filter[key] === entry[key]);
}

function hasWholeParts(name: string, parts: string): boolean {
  return name === parts || name.startsWith(`${parts}/`) || name.endsWith(`/${parts}`);
}

/** What these segments hold that cannot be read, each as a line. */
export function skippedIn(segments: readonly Segment[]): string[] {
  const skipped: string[] = [];
  for (const { name, newerFormat, damaged } of segments) {
    if (newerFormat) skipped.push(`skipped configmap/${name}: a newer version of kube-interlock wrote it`);
    if (damaged > 0) skipped.push(`skipped ${count(damaged, 'damaged line')} in configmap/${name}`);
  }
  return skipped;
}

/** Oldest first. A retrying drain reaches each replica in turn, so their entries are merged once more here. */
export function mergeAcrossReplicas(entries: readonly Entry[]): MergedEntry[] {
  // An entry that outlived its segment was written again, with a higher count, in a later one.
  const latest = new Map<string, Entry>();
  for (const entry of entries) if (entry.count > (latest.get(entry.id)?.count ?? 0)) latest.set(entry.id, entry);

  const merged: MergedEntry[] = [];
  const open = new Map<string, MergedEntry>();
  for (const { id, replica, ...entry } of [...latest.values()].sort((a, b) => compare(a.firstAt, b.firstAt))) {
    const key = seriesKey(entry);
    const series = open.get(key);
    if (series && Date.parse(entry.firstAt) - Date.parse(series.lastAt) <= SERIES_GAP_MS) {
      const totals = {
        firstAt: series.firstAt,
        count: series.count + entry.count,
        replicas: distinct([...series.replicas, replica]),
      };
      // The latest repeat has the most recent wording.
      if (entry.lastAt > series.lastAt) Object.assign(series, entry);
      Object.assign(series, totals);
    } else {
      const started = { ...entry, replicas: [replica] };
      open.set(key, started);
      merged.push(started);
    }
  }
  return merged;
}
