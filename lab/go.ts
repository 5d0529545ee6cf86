// Upstream's programs that no package has, built from the modules in lab/go/, whose go.sum pins them.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from './cache.ts';
import { REPOSITORY } from './paths.ts';
import { LabUnavailable, which } from './programs.ts';

/** The folder that holds these programs, given as Go packages by name. They are built once. */
export function goPrograms(module: string, programs: Record<string, string>): string {
  return fromGoModule(module, programs, (folder, go) => {
    console.error(`Building ${module} (once).`);
    for (const [name, source] of Object.entries(programs)) go('build', '-o', join(folder, name), source);
  });
}

/** A folder of the cache, which `fill` makes with the `go` command in that module. */
export function fromGoModule(
  module: string,
  recipe: unknown,
  fill: (folder: string, go: (...args: string[]) => string) => void,
): string {
  const cwd = join(REPOSITORY, 'lab', 'go', module);
  const go = (...args: string[]): string => {
    if (!which('go')) throw new LabUnavailable(`Install Go, so that the lab can build ${module}.`);
    const env = { ...process.env, CGO_ENABLED: '0' };
    const { status, stdout } = spawnSync('go', args, { cwd, env, encoding: 'utf8', stdio: ['ignore', 'pipe', 2] });
    if (status !== 0) throw new LabUnavailable(`Go could not build ${module}.`);
    return stdout.trim();
  };
  return cached(module, [readFileSync(join(cwd, 'go.sum'), 'utf8'), recipe], (folder) => fill(folder, go));
}
