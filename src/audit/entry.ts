import * as z from 'zod';

/** A decision as it is stored, with its repeats counted. Words are plain strings, so that new ones can be read. */
export const entrySchema = z.object({
  /** The same for every write of one series, whose count only grows. */
  id: z.string(),
  firstAt: z.iso.datetime(),
  lastAt: z.iso.datetime(),
  count: z.int().positive(),
  rule: z.string(),
  verdict: z.string(),
  outcome: z.string(),
  mode: z.string(),
  user: z.string(),
  action: z.string(),
  object: z.string(),
  message: z.string(),
  evidence: z.record(z.string(), z.unknown()).optional(),
  replica: z.string(),
});
export type Entry = z.output<typeof entrySchema>;

/** A repeat that comes later than this after the last one starts a new entry. */
export const SERIES_GAP_MS = 10 * 60_000;

/** Equal for repeats, even if a duration, a time or a revision in the message has moved on. */
export function seriesKey(
  entry: Pick<Entry, 'rule' | 'verdict' | 'outcome' | 'mode' | 'user' | 'action' | 'object' | 'message'>,
): string {
  const { rule, verdict, outcome, mode, user, action, object, message } = entry;
  const wording = message.replace(/(?<![\w./-])\d[\w.:+-]*/g, '#');
  return [rule, verdict, outcome, mode, user, action, object, wording].join('\n');
}
