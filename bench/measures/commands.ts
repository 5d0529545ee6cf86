import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { INTERLOCK } from '../../lab/index.ts';
import { writePods } from '../pod-list.ts';
import { atMost, type Result, type Target } from '../report.ts';
import { type Run, SMALL_CLUSTER, timed, timedCheck } from '../run.ts';
import { figure, interleave, spread } from '../stats.ts';

interface Part {
  rows: string[][];
  targets: Target[];
}

export async function commands(): Promise<Result> {
  const [start, json, yaml] = [await startUp(), await growth('json'), await growth('yaml')];
  return {
    tables: [
      [['Command', 'ms'], ...start.rows],
      [['`check --from`', 'ms', 'Peak, MB'], ...json.rows, ...yaml.rows],
    ],
    targets: [start, json, yaml].flatMap(({ targets }) => targets),
  };
}

async function startUp(): Promise<Part> {
  const time =
    (...args: string[]) =>
    async () =>
      (await timed(process.execPath, args)).ms;
  const { bare, help, check } = await interleave(41, {
    bare: time('-e', '0'),
    help: time(INTERLOCK, '--help'),
    check: time(INTERLOCK, 'check', '--from', SMALL_CLUSTER),
  });
  return {
    rows: [
      ['`node -e 0`', spread(bare)],
      ['`interlock --help`', spread(help)],
      ['`interlock check --from` a small cluster', spread(check)],
    ],
    targets: [
      atMost('`--help` beside `node -e 0`:', help, bare, 3),
      atMost('`check` beside `node -e 0`:', check, bare, 6),
    ],
  };
}

async function growth(format: 'json' | 'yaml'): Promise<Part> {
  const scratch = mkdtempSync(join(tmpdir(), 'interlock-bench-'));
  try {
    const cluster = (pods: number): { name: string; check: () => Promise<Run> } => {
      const folder = join(scratch, String(pods));
      cpSync(SMALL_CLUSTER, folder, { recursive: true });
      const bytes = writePods(join(folder, `pods.${format}`), format, pods);
      return {
        name: `${figure(pods)} pods, ${figure(bytes / 1e6)} MB of ${format}`,
        check: () => timedCheck(folder),
      };
    };
    const sizes = { small: cluster(15_000), large: cluster(150_000) };
    const runs = await interleave(3, { small: sizes.small.check, large: sizes.large.check });
    const all = (size: keyof typeof sizes, key: keyof Run): number[] => runs[size].map((run) => run[key]);
    return {
      rows: (['small', 'large'] as const).map((size) => [
        sizes[size].name,
        spread(all(size, 'ms')),
        spread(all(size, 'peakMb')),
      ]),
      targets: [
        atMost(`ten times the pods, ${format}: time`, all('large', 'ms'), all('small', 'ms'), 10),
        atMost(`ten times the pods, ${format}: memory`, all('large', 'peakMb'), all('small', 'peakMb'), 10),
      ],
    };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
