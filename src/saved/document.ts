/** One top-level value of a file. */
export interface SavedDocument {
  value: unknown;
  /** A list's items, left out of `value` and parsed one at a time, so that a long list is never held whole. */
  items?: Iterable<unknown>;
  /** `value` again, with the integers that a number cannot hold as bigint. */
  exact?(): unknown;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
