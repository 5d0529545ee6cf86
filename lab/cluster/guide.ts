// Runs the commands of the manual's guides, as a reader would paste them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { REPOSITORY } from '../paths.ts';
import { run, type RunOptions, type RunResult } from '../process.ts';
import type { App } from './app.ts';
import type { Cluster } from './cluster.ts';
import { describeLoad, underFullLoad } from './full-load.ts';
import { INSIDE } from './layout.ts';

const PATIENCE_MS = 1_500_000;

/** The `sh` blocks of a page in docs/guides. */
export function blocksOf(guide: string): string[] {
  const page = readFileSync(join(REPOSITORY, 'docs', 'guides', guide), 'utf8');
  return [...page.matchAll(/```sh\n(.*?)```/gs)].map(([, commands = '']) => commands);
}

/** In the checkout, with the lab's `ssh`. Its output also goes to pasted.log, with the time of each line. */
export function paste(commands: string, options: RunOptions = {}): Promise<RunResult> {
  const env = { PATH: `${INSIDE.standIns}:${process.env.PATH}`, ...options.env };
  const log = join(INSIDE.state, 'pasted.log');
  const stamp = `while IFS= read -r line; do printf '%(%T)T %s\\n' -1 "$line" >>${log}; printf '%s\\n' "$line"; done`;
  const script = `exec > >(${stamp}) 2>&1\n${commands}`;
  return run('bash', ['-ec', script], { cwd: REPOSITORY, timeoutMs: PATIENCE_MS, ...options, env });
}

/** Prints what the load saw. `noticed` has every failed request, but for a read in flight as etcd's leadership moved. */
export async function pasteUnderLoad(
  cluster: Cluster,
  apps: readonly App[],
  commands: string,
): Promise<RunResult & { noticed: string[] }> {
  await Promise.all(apps.map((app) => app.untilSettled()));
  const start = performance.now();
  const { result, seen } = await underFullLoad(cluster, apps, () => paste(commands));
  console.error(describeLoad(`${commands}took ${Math.round((performance.now() - start) / 1000)} s`, seen));
  const failures = [...seen].flatMap(([name, one]) => one.failures.map((failure) => `${name}: ${failure}`));
  return { ...result, noticed: failures.filter((failure) => !/GET: 500 .*leader changed/.test(failure)) };
}
