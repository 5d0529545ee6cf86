import { compare } from '../base/text.ts';
import { type Entry, SERIES_GAP_MS, seriesKey } from './entry.ts';

export interface Filter {
  since?: number;
  until?: number;
  rule?: string;
  verdict?: string;
  user?: string;
  /** An object's name, its first parts (`pod/web`) or its last ones (`cp-2`). */
  object?: string;
}

/** An entry with the repeats that every replica saw. */
export type MergedEntry = Omit<Entry, 'id' | 'replica'> & { replicas: string[] };

/** An entry counts if any part of its span does. */
export function matches(entry: Omit<MergedEntry, 'replicas'>, filter: Filter): boolean {
  const { since = -Infinity, until = Infinity, object } = filter;
  const path = `/${entry.object}/`;
  return (
    Date.parse(entry.lastAt) >= since &&
    Date.parse(entry.firstAt) <= until &&
    (['rule', 'verdict', 'user'] as const).every((key) => filter[key] === undefined || filter[key] === entry[key]) &&
    (object === undefined || path.startsWith(`/${object}/`) || path.endsWith(`/${object}/`))
  );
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
      const { firstAt, count, replicas } = series;
      if (entry.lastAt > series.lastAt) Object.assign(series, entry);
      Object.assign(series, {
        firstAt,
        count: count + entry.count,
        replicas: [...new Set([...replicas, replica])].sort(),
      });
    } else {
      const started = { ...entry, replicas: [replica] };
      open.set(key, started);
      merged.push(started);
    }
  }
  return merged;
}
