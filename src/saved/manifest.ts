import * as z from 'zod';
import { InputError } from '../base/errors.ts';
import { parse } from '../base/parse.ts';
import type { Evidence } from '../kube/view.ts';

export const DUMP_KIND = 'InterlockDump';
export const DUMP_FORMAT = 1;

/** What a dump holds besides objects. Kinds are plain strings, so that one added later does not need a new format. */
const manifestSchema = z.object({
  kind: z.literal(DUMP_KIND),
  formatVersion: z.literal(DUMP_FORMAT),
  savedAt: z.iso.datetime({ offset: true }),
  /** What was read: only there does absent mean missing. */
  scopes: z.array(z.object({ kind: z.string(), namespace: z.string().optional(), name: z.string().optional() })),
  /** How many objects of each kind were written, so that a lost file is not taken for lost objects. */
  counts: z.record(z.string(), z.number()),
  gaps: z.array(z.object({ what: z.string(), cause: z.string(), remedy: z.string() })),
});
export type Manifest = z.output<typeof manifestSchema> & { evidence: Evidence };

export function parseManifest(raw: Record<string, unknown>, evidence: z.ZodType<Evidence>): Manifest {
  if (typeof raw.formatVersion === 'number' && raw.formatVersion > DUMP_FORMAT) {
    throw new InputError(
      `this dump has format version ${raw.formatVersion}, and this interlock reads up to ${DUMP_FORMAT}. Upgrade kube-interlock`,
    );
  }
  return parse(manifestSchema.extend({ evidence }), raw, 'the dump');
}
