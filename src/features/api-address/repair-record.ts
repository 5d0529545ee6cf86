import * as z from 'zod';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { AddressCopy } from './copies.ts';

/** On a copy: its last repair, as JSON. It lets a repair resume after a crash, and keeps the previous value. */
export const REPAIR_RECORD = 'kube-interlock.dev/address-repair';

const repairRecord = z.object({
  version: z.literal(1),
  /** `halted`: a restarted consumer failed, and the rest were left running. */
  phase: z.enum(['canary', 'rolling', 'done', 'halted', 'rolled-back']),
  from: z.url(),
  to: z.url(),
  /** The value as it was spelled. Absent if someone else changed it, and the guard only restarts consumers. */
  previous: z.string().optional(),
  at: z.iso.datetime(),
  /** How often the guard has made this same change lately. */
  writes: z.int(),
  canary: z.object({ node: z.string(), uid: z.string() }).optional(),
  /** When it halted, and some of the nodes whose restarted pod had failed by then. */
  failed: z.object({ at: z.iso.datetime(), nodes: z.array(z.string()) }).optional(),
});
export type RepairRecord = z.output<typeof repairRecord>;

const MOST_WRITES = 2;
/** An address that comes back after longer than this came with an upgrade, not from a reconciler. */
const FIGHT_WINDOW_MS = 24 * 3_600_000;

export function recordOn({ metadata }: KubeObject): RepairRecord | undefined {
  const text = metadata.annotations[REPAIR_RECORD];
  try {
    return text === undefined ? undefined : repairRecord.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function isUnderWay(record: RepairRecord | undefined): record is RepairRecord {
  return record?.phase === 'canary' || record?.phase === 'rolling';
}

/** How often someone has written back the address that the copy has now, after the guard repaired it. */
export function reversions({ address }: AddressCopy, record: RepairRecord | undefined, now: number): number {
  if (!record || record.phase === 'rolled-back' || record.from !== address?.url) return 0;
  return now - Date.parse(record.at) < FIGHT_WINDOW_MS ? record.writes : 0;
}

export function hasYielded(copy: AddressCopy, record: RepairRecord | undefined, now: number): boolean {
  return reversions(copy, record, now) >= MOST_WRITES;
}
