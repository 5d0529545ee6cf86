// Usage: PATH=$(tsx scripts/program-folders.ts NAME...)$PATH
// Prints the folders of programs that the checks need, each followed by a colon, and fetches those that are missing.
import { dirname, join } from 'node:path';
import { fromDebian } from '../lab/debian.ts';
import { controlPlaneFolders, fromCondaForge, helm } from '../lab/programs.ts';

const FOLDERS: Record<string, () => string[]> = {
  actionlint: () => [fromCondaForge('actionlint', ['actionlint', 'shellcheck'], 'skip this check')],
  'control-plane': controlPlaneFolders,
  helm: () => [dirname(helm())],
  'oldest-node': () => [fromCondaForge('nodejs-20.19', ['nodejs=20.19.3'], 'skip this check')],
  registry: () => [join(fromDebian('registry', { release: 'bookworm', packages: ['docker-registry'] }), 'usr', 'bin')],
};

for (const name of process.argv.slice(2)) {
  const find = FOLDERS[name];
  if (!find) throw new Error(`Choose from: ${Object.keys(FOLDERS).join(', ')}.`);
  for (const folder of find()) process.stdout.write(`${folder}:`);
}
