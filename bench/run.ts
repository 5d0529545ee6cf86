import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { INTERLOCK, REPOSITORY } from '../lab/index.ts';

export const SMALL_CLUSTER = join(REPOSITORY, 'test/cases/pods-two-replicas/cluster');

const REPORT_PEAK = `process.on('exit', () => process.stderr.write('peak ' + process.resourceUsage().maxRSS));`;

export interface Run {
  ms: number;
  peakMb: number;
}

export function timed(program: string, args: string[]): Promise<Run> {
  const started = performance.now();
  // A variable such as NODE_EXTRA_CA_CERTS slows bare Node too, which would flatter every ratio.
  const { status, stderr } = spawnSync(program, args, { encoding: 'utf8', env: {} });
  const ms = performance.now() - started;
  if (status !== 0) throw new Error(`${program} ${args.join(' ')} exited ${status}: ${stderr}`);
  return Promise.resolve({ ms, peakMb: (Number(/peak (\d+)$/.exec(stderr)?.[1]) * 1024) / 1e6 });
}

export function timedCheck(from: string): Promise<Run> {
  const reporter = `data:text/javascript,${encodeURIComponent(REPORT_PEAK)}`;
  return timed(process.execPath, ['--import', reporter, INTERLOCK, 'check', '--from', from]);
}
