import { distance } from 'fastest-levenshtein';

/** The candidate that `typed` was most likely meant to be: one a few edits away, or one that starts with it. */
export function nearest(typed: string, candidates: Iterable<string>): string | undefined {
  const wanted = typed.toLowerCase();
  const lastPart = (name: string): string => name.slice(name.lastIndexOf('/') + 1);
  const most = Math.max(2, Math.floor(lastPart(wanted).length / 3));
  let best: { name: string; edits: number } | undefined;
  for (const name of candidates) {
    const related = name.startsWith(wanted) || lastPart(name) === lastPart(wanted);
    const edits = Math.min(distance(wanted, name.toLowerCase()), related ? most : Infinity);
    if (edits > most) continue;
    if (!best || edits < best.edits || (edits === best.edits && name < best.name)) best = { name, edits };
  }
  return best?.name;
}

/** ` Did you mean node/cp-2?`, or nothing. */
export function didYouMean(typed: string, candidates: Iterable<string>, prefix = ''): string {
  const name = nearest(typed, candidates);
  return name === undefined ? '' : ` Did you mean ${prefix}${name}?`;
}
