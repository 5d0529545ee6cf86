import { type Entry, entrySchema } from './entry.ts';

export const AUDIT_LABEL = 'kube-interlock.dev/audit';
const FORMAT = 1;

/** One ConfigMap of the ring. `formatVersion` and `sequence` keep their meaning in every format. */
export interface StoredSegment {
  metadata: { name: string; resourceVersion: string };
  data?: { formatVersion?: string; sequence?: string; entries?: string };
}

export interface Segment {
  name: string;
  /** -1 if it has none, so that it is overwritten. */
  sequence: number;
  entries: Entry[];
  /** How many lines were not entries. */
  damaged: number;
  newerFormat: boolean;
}

/** Each line is one entry as JSON. */
export function encodeSegment(sequence: number, lines: string[]): StoredSegment['data'] {
  return { formatVersion: String(FORMAT), sequence: String(sequence), entries: lines.join('\n') };
}

export function decodeSegment({ metadata, data = {} }: StoredSegment): Segment {
  const sequence = /^\d{1,15}$/.test(data.sequence ?? '') ? Number(data.sequence) : -1;
  const newerFormat = Number(data.formatVersion) > FORMAT;
  const lines = newerFormat ? [] : (data.entries ?? '').split('\n').filter(Boolean);
  const entries = lines.map(parseEntry).filter((entry) => entry !== undefined);
  return { name: metadata.name, sequence, entries, damaged: lines.length - entries.length, newerFormat };
}

function parseEntry(line: string): Entry | undefined {
  try {
    return entrySchema.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}
