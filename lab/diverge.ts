import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Makes a member that is stopped believe that it has applied `entries` more than it has, so that it skips them. */
export function skipEntries(dataDir: string, entries: number): void {
  const file = join(dataDir, 'member/snap/db');
  const database = readFileSync(file);
  const key = 'consistent_index';
  for (let at = database.indexOf(key); at >= 0; at = database.indexOf(key, at + 1)) {
    database.writeBigUInt64BE(database.readBigUInt64BE(at + key.length) + BigInt(entries), at + key.length);
  }
  writeFileSync(file, database);
}
