import { readdirSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { InputError } from '../../../src/base/errors.ts';
import { tarOf, zipOf } from '../../support/archives.ts';
import { clusterOf, filesOf } from '../../support/cases.ts';
import { folderOf, inProcess, jsonOf, spawned } from '../../support/cli.ts';
import { loadSaved } from '../../support/features.ts';

const MIB = 2 ** 20;
const pod = (name, labels) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name, namespace: 'web', labels } });
const saved = (bytes) => join(folderOf({ bundle: bytes }), 'bundle');
const load = (bytes, note = () => undefined) => loadSaved(saved(bytes), note);
const namesIn = (cluster) => cluster.list('Pod').map(({ metadata }) => metadata.name);
const tgzOf = async (...args) => gzipSync(await tarOf(...args));
const LOG = Array.from({ length: 20_000 }, (_, n) => `2026-01-05T09:00:01Z served request ${n * n}\n`).join('');

const FORMS = {
  tar: tarOf,
  'tar.gz': tgzOf,
  zip: zipOf,
  'a tar.gz in a zip': async (files) => zipOf({ inner: await tgzOf(files) }),
  'a zip in a tar.gz': (files) => tgzOf({ inner: zipOf(files) }),
};

describe.each(Object.entries(FORMS))('%s', (_, pack) => {
  test('gives the report that its folder gives, whatever its name', async () => {
    const files = Object.fromEntries(filesOf('hosts-one-down').map(({ path, text }) => [`./top/${path}`, text]));
    const strays = { 'top/a.log': LOG, 'top/a.log.gz': gzipSync(LOG), 'top/snapshot.db': Buffer.alloc(MIB), empty: '' };
    const from = saved(await pack({ ...strays, ...files, '__MACOSX/top/._a': '{"kind": "PodList", ' }));
    const original = await jsonOf(['check', '--from', clusterOf('hosts-one-down')]);
    expect(await jsonOf(['check', '--from', from])).toEqual({ ...original, cluster: from });
  });

  test('keeps workload clusters apart', async () => {
    const files = { 'x/y/workloads/default/prod/a': pod('a'), 'x/namespaces/workloads/pods/b/b': pod('b') };
    const cluster = await load(await pack(files));
    expect([namesIn(cluster), namesIn(cluster.workloads.get('default/prod'))]).toEqual([['b'], ['a']]);
  });

  test('names a broken file in it, and its line', async () => {
    await expect(load(await pack({ 'x/a.yaml': 'kind: Pod\na: b: c' }))).rejects.toThrow(/bundle\/.*x\/a.yaml:2: /);
  });

  test('cut short or damaged, is refused by name or loses nothing', async () => {
    const whole = await pack({ a: pod('a'), log: LOG, b: pod('b') });
    const outcomes = new Set();
    const isCut = fc.constantFrom(true, false);
    await fc.assert(
      fc.asyncProperty(fc.integer({ min: 1, max: 200 }), isCut, async (step, cut) => {
        const at = Math.floor((step * (whole.length - 1)) / 200);
        const bytes = cut ? whole.subarray(0, at) : Buffer.from(whole).fill(whole[at] ^ 1, at, at + 1);
        const outcome = await load(bytes).then(namesIn, (error) => error);
        outcomes.add(outcome instanceof InputError);
        if (outcome instanceof InputError) expect(outcome.message).toContain('bundle');
        else expect(outcome).toEqual(['a', 'b']);
      }),
      { seed: 1, numRuns: 30 },
    );
    expect(outcomes).toContain(true);
  });
});

test('a single gzipped file is read, in a folder too, and a log that was cut short is skipped', async () => {
  const notes = [];
  const folder = folderOf({ a: gzipSync(JSON.stringify(pod('a'))), b: gzipSync(LOG).subarray(0, 5000) });
  expect(namesIn(await loadSaved(folder, (line) => notes.push(line)))).toEqual(['a']);
  expect(notes).toEqual([`skipped ${folder}/b: a damaged gzip file`]);
});

test('gzipped objects that were cut short are refused', async () => {
  const list = JSON.stringify({ kind: 'PodList', items: Array.from({ length: 99 }, (_, n) => pod(`p${n}`)) });
  const folder = folderOf({ a: pod('a'), b: gzipSync(list).subarray(0, -20) });
  await expect(loadSaved(folder, () => undefined)).rejects.toThrow(/cannot read .*b: unexpected end of file/);
});

test('the newer entry wins a tie, wherever it stands', async () => {
  const files = { a: pod('a', { which: 'newer' }), b: pod('a', { which: 'older' }) };
  const cluster = await load(await tarOf(files, { b: { mtime: new Date(1e9) } }));
  expect(cluster.list('Pod')[0].metadata.labels.which).toBe('newer');
});

test('nothing is written, and no link is followed', async () => {
  const outside = join(folderOf({ b: pod('b') }), 'b');
  const folder = folderOf({
    'in/bundle': await tarOf({ '../a': pod('a'), link: '' }, { link: { type: 'symlink', linkname: outside } }),
  });
  expect(namesIn(await loadSaved(folder, () => undefined))).toEqual(['a']);
  expect(readdirSync(folder, { recursive: true })).toEqual(['in', 'in/bundle']);
});

test.each([
  [{ checksum: 1 }, 'its checksum is wrong'],
  [{ size: 5 }, 'too many bytes'],
  [{ flags: 1 }, 'it is encrypted'],
])('a zip whose entry has %j is refused', (lie, cause) =>
  expect(load(zipOf({ a: pod('a') }, lie))).rejects.toThrow(cause),
);

test('a dump may lie beside its archive, but not beside another dump', async () => {
  const dump = (savedAt) => ({
    kind: 'InterlockDump',
    formatVersion: 1,
    savedAt,
    scopes: [],
    counts: {},
    gaps: [],
    evidence: {},
  });
  const [first, second] = [dump('2026-01-05T09:00:00Z'), dump('2026-01-06T09:00:00Z')];
  const checking = (packed) => inProcess(['check', '--from', folderOf({ a: first, b: zipOf({ a: packed }) })]);
  expect(await checking(first)).toMatchObject({ code: 0 });
  await expect(checking(second)).rejects.toThrow('a second dump');
});

describe('with a heap of 64 MiB, and within 320 MiB of memory', () => {
  const REPORT_PEAK = `process.on('exit', () => process.stderr.write('peak ' + process.resourceUsage().maxRSS));`;
  /** gzip streams may follow each other, so a long one is made from one piece. */
  const repeated = (piece, times) => Buffer.concat(Array(times).fill(gzipSync(piece)));
  const headerOf = async (size) => {
    const header = (await tarOf({ a: '' })).subarray(0, 512);
    header.write(size.toString(8).padStart(11, '0'), 124);
    header.fill(' ', 148, 156);
    const sum = header.reduce((total, byte) => total + byte, 0);
    header.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
    return header;
  };
  const OPEN_LIST = '{"kind": "PodList", "items": [';

  async function checked(...args) {
    const reporter = join(folderOf({ 'peak.cjs': REPORT_PEAK }), 'peak.cjs');
    const { code, stderr } = await spawned(['check', ...args], {
      NODE_OPTIONS: `--max-old-space-size=64 --require ${reporter}`,
    });
    expect(Number(/peak (\d+)$/.exec(stderr)[1]) / 1024).toBeLessThan(320);
    return { code, stderr };
  }

  test('a bundle with 512 MiB of log is read', async () => {
    const log = Buffer.alloc(MIB, '2026-01-05T09:00:01Z served\n');
    const bundle = [gzipSync(await headerOf(512 * MIB)), repeated(log, 512), await tgzOf({ b: pod('b') })];
    expect(await checked('--from', saved(Buffer.concat(bundle)))).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('a: a log'),
    });
  });

  // prettier-ignore
  test.each([
    ['a tar entry of 4 GiB', async () => [gzipSync(await headerOf(4096 * MIB)), repeated(Buffer.alloc(MIB), 4096)], '2 GiB unpacked'],
    ['a tar with endless padding', async () => [await tgzOf({ a: pod('a') }), repeated(Buffer.alloc(MIB), 4096)], '32 MiB of padding'],
    ['objects of 600 MiB', async () => [gzipSync(await headerOf(600 * MIB)), gzipSync(OPEN_LIST), repeated(' '.repeat(MIB), 600)], 'limit of 500 MiB'],
    ['a gzipped list with no end', () => [gzipSync(OPEN_LIST), repeated(' '.repeat(MIB), 4096)], 'limit of 128 MiB'],
    ['a million entries', async () => [repeated(Buffer.concat(Array(1000).fill(await headerOf(0))), 1000)], '100000 entries'],
    ['zip entries of 3 GiB in all', () => [zipOf({ a: 'a', b: 'b', c: 'c' }, { size: 1024 * MIB })], '2 GiB unpacked'],
    ['gzip in gzip, without end', () => [Array(9).fill().reduce((inner) => gzipSync(inner), 'a')], '6 layers'],
  ])('%s is refused', async (_, make, limit) => {
    expect(await checked('--from', saved(Buffer.concat(await make())))).toEqual({ code: 2, stderr: expect.stringContaining(limit) });
  });

  test('a configuration of 24 MiB is refused', async () => {
    const config = join(folderOf({ config: 'mode: audit\n' }), 'config');
    truncateSync(config, 24 * MIB);
    expect(await checked('--from', clusterOf('hosts-healthy'), '--config', config)).toEqual({
      code: 2,
      stderr: expect.stringContaining('over the size limit of 1 MiB'),
    });
  });
});
