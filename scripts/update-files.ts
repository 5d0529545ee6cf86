import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { REPOSITORY } from '../lab/paths.ts';

/** Gives each file in the folder its text, and removes one whose text is undefined. An npm script has the folder's name. */
export function updateFiles(folder: string, files: Map<string, string | undefined>, checkOnly: boolean): void {
  for (const [file, text] of files) {
    const path = join(REPOSITORY, folder, file);
    if ((existsSync(path) ? readFileSync(path, 'utf8') : undefined) === text) continue;
    if (checkOnly) {
      console.error(`${folder}/${file} is stale. Run: npm run ${folder}`);
      process.exitCode = 1;
    } else if (text === undefined) rmSync(path);
    else writeFileSync(path, text);
  }
}
