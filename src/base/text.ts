/** Control characters, and the invisible ones that reorder text or break a line. */
const UNPRINTABLE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/** Makes text from users or the cluster safe for a terminal or a header, on one line. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** One shell word, for a remedy that someone will paste. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${printable(text).replaceAll("'", `'\\''`)}'`;
}

/** `1 member`, `2 members`. */
export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount} ${amount === 1 ? noun : plural}`;
}

/** `a`, `a and b`, `a, b, c and 4 more`: sorted, so that the same facts always read the same. */
export function listOf(names: Iterable<string>, most = 5): string {
  const sorted = [...new Set(names)].sort();
  const shown = sorted.length > most ? [...sorted.slice(0, most), `${sorted.length - most} more`] : sorted;
  return shown.length < 2 ? shown.join() : `${shown.slice(0, -1).join(', ')} and ${shown.at(-1)}`;
}

export function truncate(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1)}…`;
}

/** For sorting. Unlike `localeCompare` it is the same on every machine, and loads no collation tables. */
export function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

/** Sorted, and each once. */
export function distinct(words: readonly string[]): string[] {
  return [...new Set(words)].sort();
}
