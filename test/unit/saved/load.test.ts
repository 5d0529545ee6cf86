import { execFileSync } from 'node:child_process';
import { symlinkSync, truncateSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { InputError } from '../../../src/base/errors.ts';
import { jsonDocuments } from '../../../src/saved/json.ts';
import { MOST_FILE_BYTES } from '../../../src/saved/limits.ts';
import { contentsOf } from '../../support/cases.ts';
import { folderOf } from '../../support/cli.ts';
import { loadSaved } from '../../support/features.ts';

const pod = (name, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, namespace: 'web', ...metadata },
});
const load = (files, note = () => undefined) => loadSaved(typeof files === 'string' ? files : folderOf(files), note);
const namesIn = (cluster) => cluster.list('Pod').map(({ metadata }) => metadata.name);
const failureOf = (files) =>
  load(files).then(
    () => expect.unreachable(),
    (error) => error,
  );

describe('content decides, not the name', () => {
  test.each([
    ['YAML in a .json file', { 'a.json': dump(pod('a')) }],
    ['JSON in a .yaml file', { 'a.yaml': pod('a') }],
    ['flow YAML', { 'a.yaml': '{apiVersion: v1, kind: Pod, metadata: {name: a}}' }],
    ['JSON documents with separators', { 'a.yaml': `${JSON.stringify(pod('a'))}\n---\n{}\n` }],
    ['a directive', { 'a.yaml': `a: ${'b'.repeat(300)}\n...\n%YAML 1.1\n---\n${dump(pod('a'))}` }],
    ['anchors and merges', { 'a.yaml': 'x: &m {name: a}\nkind: Pod\napiVersion: v1\nmetadata: {<<: *m}' }],
    ['a List in a List', { 'a.json': { kind: 'List', items: [{ kind: 'List', items: [pod('a')] }] } }],
    [
      'a typed list whose kind comes last',
      { 'a.json': { items: [{ metadata: { name: 'a' } }], apiVersion: 'v1', kind: 'PodList' } },
    ],
    ['UTF-16 with no byte order mark', { 'a.yaml': Buffer.from(dump(pod('a')), 'utf16le') }],
    ['files joined with their byte order marks', { 'a.yaml': `\ufeff---\n{}\n\ufeff---\n${dump(pod('a'))}` }],
  ])('%s', async (_, files) => expect(namesIn(await load(files))).toEqual(['a']));

  test('a kind of the same name in another group is another kind', async () => {
    const cluster = await load({ 'a.json': [pod('a'), { ...pod('b'), apiVersion: 'example.test/v1' }] });
    expect(namesIn(cluster)).toEqual(['a']);
  });

  test('a snapshot of etcd is no text, although it holds objects', async () => {
    const snapshot = Buffer.concat([Buffer.alloc(4096), Buffer.from(`\xed\xda${JSON.stringify(pod('b'))}`, 'latin1')]);
    const notes = [];
    const cluster = await load({ 'a.json': pod('a'), 'b.json': snapshot }, (line) => notes.push(line));
    expect(namesIn(cluster)).toEqual(['a']);
    expect(notes).toEqual([expect.stringContaining('b.json: not text')]);
  });

  test("etcdctl's JSON is read with its keys in another order", async () => {
    const { etcd } = contentsOf('field-second-client-url', 'down');
    const reversed = (_, value) =>
      value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;
    const files = Object.entries(etcd).filter(([path]) => path.startsWith('etcd_info'));
    const shortened = (text) => JSON.parse(text.replace(/(\d{15})\d+/g, '$1'));
    const saved = (replacer) =>
      Object.fromEntries(files.map(([path, text]) => [path, JSON.stringify(shortened(text), replacer)]));
    expect((await load(saved(reversed))).evidence).toEqual((await load(saved())).evidence);
  });

  test('member ids keep all 64 bits', async () => {
    const { evidence } = await load(contentsOf('hosts-healthy').etcd);
    expect(evidence.controlPlane.etcd.members[0].id).toBe(14796873091936494099n);
  });
});

describe('a long list', () => {
  const items = Array.from({ length: 3000 }, (_, index) =>
    pod(`p${index}`, { annotations: { a: `- x\nitems:\n- ${'y'.repeat(80)}\n` } }),
  );
  const list = { apiVersion: 'v1', items, kind: 'List' };
  const text = dump(list, { noArrayIndent: true });

  test.each([
    ['as kubectl writes it', text],
    ['indented, with CRLF', dump(list).replaceAll('\n', '\r\n')],
    [
      'with an anchor shared by its items',
      text.replace('namespace: web', 'namespace: &n web').replaceAll('namespace: web', 'namespace: *n'),
    ],
  ])('loses no item: %s', async (_, content) => {
    expect(namesIn(await load({ 'a.yaml': content }))).toEqual(items.map(({ metadata }) => metadata.name));
  });

  test('names the line of a fault near its end', async () => {
    const line = text.split('\n').indexOf('    name: p2900') + 1;
    const { message } = await failureOf({ 'a.yaml': text.replace('name: p2900', 'name: a: b') });
    expect(message).toContain(`a.yaml:${line}: not valid YAML`);
  });
});

describe('of an object saved twice', () => {
  const copy = (which, metadata) => pod('a', { labels: { which }, ...metadata });
  const winner = async (files) => (await load(files)).get('Pod', 'web', 'a').metadata.labels.which;

  test.each([
    [{ resourceVersion: '1000' }, { resourceVersion: '999' }],
    [{ resourceVersion: '9007199254740993' }, { resourceVersion: '9007199254740992' }],
    [{ creationTimestamp: '2026-01-02T00:00:00Z' }, { creationTimestamp: '2026-01-01T00:00:00Z' }],
  ])('%j wins over %j, in either order', async (newer, older) => {
    const both = [copy('newer', newer), copy('older', older)];
    expect([await winner({ 'a.json': both }), await winner({ 'a.json': both.toReversed() })]).toEqual([
      'newer',
      'newer',
    ]);
  });

  test('the newer file wins a tie', async () => {
    const folder = folderOf({ 'a.json': copy('newer'), 'b.json': copy('older') });
    utimesSync(join(folder, 'b.json'), 0, 0);
    expect(await winner(folder)).toBe('newer');
  });
});

test('an object counts as missing only if others of its kind were saved from that namespace', async () => {
  const cluster = await load({
    'a.json': [pod('a'), { apiVersion: 'v1', kind: 'Node', metadata: { name: 'n' } }],
    'b.json': { apiVersion: 'v1', kind: 'ConfigMapList', items: [] },
  });
  const asked = [['Pod', 'web'], ['Node', ''], ['Pod', 'db'], ['Pod'], ['ConfigMap', 'web']];
  expect(asked.map((scope) => cluster.covers(...scope))).toEqual([true, true, false, false, false]);
});

test('what is not read is skipped with a note, and never hangs the loader', async () => {
  const logs = Object.fromEntries(Array.from({ length: 8 }, (_, index) => [`logs/${index}.log`, 'x']));
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, data: { key: 'hunter2' } };
  const folder = folderOf({ 'a.json': pod('a'), 'empty.yaml': '\n', 'secret.json': secret, ...logs });
  symlinkSync(folder, join(folder, 'logs/loop'));
  symlinkSync('nowhere', join(folder, 'broken.yaml'));
  execFileSync('mkfifo', [join(folder, 'pipe.yaml')]);
  const notes = [];
  expect(namesIn(await load(folder, (line) => notes.push(line.replace(`${folder}/`, ''))))).toEqual(['a']);
  expect(notes).toEqual(
    expect.arrayContaining([
      'skipped broken.yaml: not a regular file',
      'skipped pipe.yaml: not a regular file',
      'skipped empty.yaml: empty',
      'skipped logs/0.log: nothing that the rules read',
      'skipped 4 more files: nothing that the rules read',
    ]),
  );
});

describe('a log is no saved object, broken or not', () => {
  const manifest = JSON.stringify(pod('logged', { uid: '1' }));
  const members = 'cd590dae0f692213, started, cp-1, https://192.0.2.11:2380, https://192.0.2.11:2379, false';

  test.each([
    ['with timestamps', `2026-01-05T09:00:01.000000004Z ${manifest}\n2026-01-05T09:00:02.1Z ${members}`],
    ['of a container runtime', `2026-01-05T09:00:01.1+00:00 stdout F ${manifest}`],
    ['by klog, with JSON on a line of its own', `I0105 09:00:01.000000       1 cmd.go:31] writing:\n${manifest}`],
    ['by klog, with YAML', `I0105 09:00:01.000000       1 cmd.go:31] writing:\n${dump(pod('logged'))}`],
    ['that begins in the middle of a manifest', `${manifest.slice(0, -9)}\nE0105 09:00:01.0 1 cmd.go:3] failed`],
    ['of JSON records', `{"level":"info","msg":"got"}\n${manifest}\n{"level":"info","object":${manifest}}`],
    ['of audit events, cut short', `{"kind":"Event","apiVersion":"audit.k8s.io/v1","requestObject":${manifest}`],
    ['in logfmt', `time="2026-01-05T09:00:01Z" level=info msg=got\n${manifest}`],
    ['of the journal', `Jan 05 09:00:01.123456 cp-1 kubelet[812]: got ${manifest}`],
    ["of Go's own logger", `2026/01/05 09:00:01 got ${manifest}`],
    ['that is long', `2026-01-05T09:00:01Z got ${manifest}\n`.repeat(10_000)],
    ['in plain words', `Starting up\nWriting the manifest:\n${manifest}\nAll done`],
    ['in a web page', `<html>\n<body>\n<script>\nvar events = ${manifest}\n</script>`],
  ])('%s', async (_, log) => {
    const notes = [];
    const cluster = await load({ 'a.json': pod('a'), out: log }, (line) => notes.push(line));
    expect([namesIn(cluster), cluster.evidence.controlPlane]).toEqual([['a'], undefined]);
    expect(notes).toEqual([expect.stringMatching(/out: (a log|it quotes objects|nothing that the rules read)/)]);
  });

  test.each([
    ["kubectl's own log", 'E0105 09:00:01.000000    4242 memcache.go:287] could not get the resource list'],
    ['the command', 'me at home> kubectl get pod a -o yaml'],
  ])('%s above an object does not make it one', async (_, line) => {
    expect(namesIn(await load({ out: `${line}\n${dump(pod('a'))}` }))).toEqual(['a']);
  });

  test('stored objects with a log pasted under them are read, with a doubt', async () => {
    const cluster = await load({ out: `${dump(pod('a', { uid: '1' }))}2026-01-05T09:00:01Z got ${manifest}` });
    expect(namesIn(cluster)).toEqual(['a']);
    expect(cluster.gaps).toContainEqual(expect.objectContaining({ cause: 'it quotes objects among other text' }));
  });

  test('a stored object under a title is a broken file', async () => {
    const { message } = await failureOf({ out: `My pod\n${dump(pod('a', { uid: '1' }))}` });
    expect(message).toContain('out:2: not valid YAML');
  });
});

describe('a refusal names the file and the line, and quotes nothing', () => {
  const laughs = [
    'a0: &a0 [x, x]',
    ...Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`),
  ].join('\n');

  test.each([
    ['a.yaml', 'kind: Pod\n---\nb: 2\nkey: hunter2: x\n', 'a.yaml:4: not valid YAML'],
    ['a.yaml', 'kind: Pod\nkey: *hunter2\n', 'a.yaml:2: not valid YAML: unidentified alias'],
    ['a.yaml', 'kind: Pod\nkey: !hunter2 x', 'a.yaml:2: not valid YAML: unknown tag'],
    ['a.yaml', dump(pod('a')) + dump(pod('b')), 'a.yaml:6: not valid YAML: a key appears twice'],
    ['a.yaml', dump({ apiVersion: 'v1', items: [pod('a')] }), 'a.yaml:7: the list ends too early'],
    ['a.json', '{"kind": "List",\n"items": [\n{},\n{"key": hunter2}\n]}', 'a.json:4: not valid JSON'],
    ['a.json', '{"kind": "PodList",\n"items": [\n{},\n]}', 'a.json:4: not valid JSON'],
    [
      'a.txt',
      '{"kind": "NodeList",\n"items": [\n{},\n{"key": "hunter2',
      'a.txt:4: not valid JSON: the file ends too early',
    ],
    ['a.txt', '$ etcdctl member list -w json\n{"header":{"cluster_id":1', 'a.txt:2: not valid JSON'],
    ['a.yaml', Buffer.from([0x1f, 0x8b, 8, 0, 0]), 'a.yaml: a damaged gzip file'],
    ['a.yaml', Buffer.from('\xfd7zXZ\0\0\0', 'latin1'), 'a.yaml: not text, nor a tar, gzip or zip archive'],
    ['a.json', `{"kind": "List", "items": ${'['.repeat(100_000)}`, 'a.json:1: nested deeper than the limit of 200'],
    ['a.yaml', `kind: Pod\na: ${'['.repeat(100_000)}`, 'a.yaml:2: nested deeper than the limit of 200'],
    ['a.yaml', `kind: Pod\n${laughs}`, 'aliases expand beyond the limit'],
    ['a.yaml', 'kind: List\nitems: &a [*a]', 'a.yaml:1: '],
    ['a.json', { ...pod('a'), spec: { containers: 'hunter2' } }, 'a.json: pod/web/a: spec.containers:'],
    [`${'d/'.repeat(40)}a.json`, pod('a'), 'limit of 32 folders'],
    ['a.txt', 'hunter2', 'holds no Kubernetes objects'],
  ])('%#', async (name, content, cause) => {
    const error = await failureOf({ [name]: content });
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toContain(cause);
    expect(error.message).not.toContain('hunter2');
  });

  test('a file over the size limit', async () => {
    const folder = folderOf({ 'a.json': '{"kind": "PodList"' });
    truncateSync(join(folder, 'a.json'), MOST_FILE_BYTES + 1);
    expect((await failureOf(folder)).message).toContain('a.json: 501 MiB is over the size limit of 500 MiB');
  });
});

describe('fuzzing', () => {
  test('any JSON list is cut into the items that JSON.parse finds', () => {
    const members = fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 }));
    fc.assert(
      fc.property(members, fc.array(fc.jsonValue({ maxDepth: 3 })), fc.constantFrom(0, 2), (others, items, indent) => {
        const text = JSON.stringify({ ...others, items, kind: 'List' }, undefined, indent);
        const documents = [...jsonDocuments(text + text)].map((one) => ({ ...one.value, items: [...one.items] }));
        expect(documents).toEqual([JSON.parse(text), JSON.parse(text)]);
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  test('a damaged file loads, or is refused by name', async () => {
    const { objects, etcd } = contentsOf('pods-two-replicas');
    const some = [...new Map(objects.map((one) => [one.kind, one])).values()];
    const samples = [
      ['a.yaml', dump({ kind: 'List', items: some })],
      ['a.json', JSON.stringify(some)],
      ...Object.entries(etcd),
    ];
    const junk = fc.constantFrom(
      '',
      '"',
      '\\',
      '{',
      ']',
      ',',
      ': ',
      '\n',
      '\n---\n',
      '- ',
      '*a',
      '&a ',
      'null',
      '1e999',
      '__proto__',
      '\0',
    );
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(12), junk), { minLength: 1, maxLength: 3 });
    const outcomes = new Set();
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(...samples), damage, async ([name, text], edits) => {
        for (const [at, length, insert] of edits)
          text = text.slice(0, at % text.length) + insert + text.slice((at % text.length) + length);
        const error = await load({ [name]: text, 'good.json': pod('a') }).then(
          () => undefined,
          (failure) => failure,
        );
        outcomes.add(error === undefined);
        if (error) expect(error).toBeInstanceOf(InputError);
        if (error) expect(error.message).toContain(name);
      }),
      { seed: 1, numRuns: 400 },
    );
    expect(outcomes.size).toBe(2);
  });
});
