import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kube-interlock');

export function digestOf(recipe: unknown): string {
  return createHash('sha256').update(JSON.stringify(recipe)).digest('hex').slice(0, 12);
}

/**
 * A folder of the cache that `fill` makes once for each recipe. It appears whole or not at all, so a run that was
 * interrupted, or another at the same time, does no harm.
 */
export function cached(name: string, recipe: unknown, fill: (folder: string) => void): string {
  const folder = join(CACHE, `${name}-${digestOf(recipe)}`);
  if (existsSync(folder)) return folder;
  withScratch((draft) => {
    fill(draft);
    if (!existsSync(folder)) renameSync(draft, folder);
  });
  return folder;
}

/** Lends an empty folder on the cache's file system. */
export function withScratch<T>(use: (folder: string) => T): T {
  mkdirSync(CACHE, { recursive: true });
  const folder = mkdtempSync(join(CACHE, 'scratch-'));
  try {
    chmodSync(folder, 0o755);
    return use(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
