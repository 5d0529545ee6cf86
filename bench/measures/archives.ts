import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { cpSync, mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writePods } from '../pod-list.ts';
import { atMost, type Result, type Target } from '../report.ts';
import { type Run, SMALL_CLUSTER, timed, timedCheck } from '../run.ts';
import { figure, interleave, spread } from '../stats.ts';

const PODS = 15_000;
const LOGS = 500;
const LOG_BYTES = 2_000_000;

interface Form {
  /** The command that packs the folder `bundle` into `archive`. */
  pack(archive: string): [string, ...string[]];
  /** A gzip stream cannot be skipped through, so every reader has to inflate all of it. */
  mustInflate: boolean;
}

const FORMS: Record<string, Form> = {
  tar: { pack: (archive) => ['tar', '-cf', archive, 'bundle'], mustInflate: false },
  'tar.gz': { pack: (archive) => ['tar', '-I', 'gzip -1', '-cf', archive, 'bundle'], mustInflate: true },
  zip: { pack: (archive) => ['zip', '-1qr', archive, 'bundle'], mustInflate: false },
};

/** What 1 GB of logs adds to `check` on an archive, beside the same objects alone. */
export async function archives(): Promise<Result> {
  const scratch = mkdtempSync(join(tmpdir(), 'interlock-bench-'));
  try {
    const bundle = join(scratch, 'bundle');
    cpSync(SMALL_CLUSTER, bundle, { recursive: true });
    writePods(join(bundle, 'pods.yaml'), 'yaml', PODS);
    packAll(scratch, 'objects');
    writeLogs(join(bundle, 'logs'));
    packAll(scratch, 'whole');
    rmSync(bundle, { recursive: true });

    const rows = [[`${figure(PODS)} pods`, 'Archive, MB', 'ms', 'Peak, MB']];
    const targets: Target[] = [];
    for (const [name, form] of Object.entries(FORMS)) {
      const measured = await measure(scratch, name, form);
      rows.push(...measured.rows);
      targets.push(...measured.targets);
    }
    return { tables: [rows], targets };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

async function measure(scratch: string, name: string, form: Form): Promise<{ rows: string[][]; targets: Target[] }> {
  const [objects, whole] = [join(scratch, `objects.${name}`), join(scratch, `whole.${name}`)];
  const runs = await interleave(3, {
    objects: () => timedCheck(objects),
    whole: () => timedCheck(whole),
    inflate: () => (form.mustInflate ? timed('gzip', ['--test', whole]) : Promise.resolve({ ms: 0, peakMb: 0 })),
  });
  const all = (side: keyof typeof runs, key: keyof Run): number[] => runs[side].map((run) => run[key]);
  const megabytes = (path: string): string => figure(statSync(path).size / 1e6, 1);
  const rows = [
    [`${name}, alone`, megabytes(objects), spread(all('objects', 'ms')), spread(all('objects', 'peakMb'))],
    [`${name}, with 1 GB of logs`, megabytes(whole), spread(all('whole', 'ms')), spread(all('whole', 'peakMb'))],
  ];
  if (form.mustInflate) rows.push(['`gzip --test` of that', '', spread(all('inflate', 'ms')), '']);
  const needed = runs.objects.map(({ ms }, round) => ms + (runs.inflate[round]?.ms ?? 0));
  const beside = form.mustInflate ? 'the objects alone and `gzip --test`' : 'the objects alone';
  const targets = [
    atMost(`${name}: time beside ${beside},`, all('whole', 'ms'), needed, 2),
    atMost(`${name}: memory beside the objects alone,`, all('whole', 'peakMb'), all('objects', 'peakMb'), 1.5),
  ];
  return { rows, targets };
}

function packAll(scratch: string, stem: string): void {
  for (const [name, form] of Object.entries(FORMS)) {
    const [program, ...args] = form.pack(`${stem}.${name}`);
    execFileSync(program, args, { cwd: scratch });
  }
}

/** Each line has a random id, so that the logs compress no better than real ones. */
function writeLogs(folder: string): void {
  let log = '';
  while (log.length < LOG_BYTES) {
    log += `2026-01-05T09:00:01.000000000Z I0105 09:00:01.000000       1 httplog.go:132] "HTTP" verb="GET" URI="/readyz" audit-ID="${randomUUID()}" resp=200\n`;
  }
  mkdirSync(folder);
  for (let index = 0; index < LOGS; index++) writeFileSync(join(folder, `${index}.log`), log);
}
