import { join } from 'node:path';
import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { asksOf, CASES, clusterOf, contentsOf, expectAnswer, savedOf } from '../../support/cases.ts';
import { folderOf, inProcess, jsonOf, spawned } from '../../support/cli.ts';

const yaml = (value) => dump(value, { noArrayIndent: true, noRefs: true, sortKeys: true });
const json = (value) => JSON.stringify(value, undefined, 4);
const list = (items) => ({ apiVersion: 'v1', items, kind: 'List', metadata: { resourceVersion: '' } });
const utf16 = (text) => Buffer.from(text, 'utf16le');
const crlf = (text) => text.replaceAll('\n', '\r\n');
const mapFiles = (files, change) => Object.fromEntries(Object.entries(files).map(([name, text]) => change(name, text)));
const encoded =
  (encode) =>
  ({ objects, etcd }) =>
    mapFiles({ ...etcd, 'all.yaml': yaml(list(objects)) }, (name, text) => [name, encode(text)]);

/** One list for each kind and namespace, as the API serves them. */
function typedLists(objects) {
  const lists = new Map();
  for (const { apiVersion, kind, ...item } of objects) {
    const key = `${item.metadata.namespace ?? '.'}/${kind.toLowerCase()}s`;
    if (!lists.has(key)) lists.set(key, { kind: `${kind}List`, apiVersion, metadata: {}, items: [] });
    lists.get(key).items.push(item);
  }
  return [...lists];
}

const FORMS = {
  'a YAML List': encoded((text) => text),
  'a BOM and CRLF': encoded((text) => `\ufeff${crlf(text)}`),
  'UTF-16 from PowerShell': encoded((text) => utf16(`\ufeff${crlf(text)}`)),
  'big-endian UTF-16': encoded((text) => utf16(`\ufeff${text}`).swap16()),
  'a JSON List, with upper-case extensions': ({ objects, etcd }) =>
    mapFiles({ ...etcd, 'all.json': json(list(objects)) }, (name, text) => [name.toUpperCase(), text]),
  'documents, some of them empty': ({ objects, etcd }) => ({
    ...etcd,
    'empty.yaml': '',
    'all.yml': `---\n# saved\n---\n${objects.map(yaml).join('---\n---\n')}---\n`,
  }),
  'everything appended to one JSON file': ({ objects, etcd }) => ({
    'all.json': [...objects.map(json), ...Object.values(etcd)].join('\n'),
  }),
  'kubectl cluster-info dump': ({ objects, etcd }) => ({
    ...etcd,
    ...Object.fromEntries(typedLists(objects).map(([key, typed]) => [`${key}.json`, json(typed)])),
    'kube-system/etcd-cp-1/logs.txt': '==== START logs ====\n{"level":',
  }),
  'a must-gather tree': ({ objects, etcd }) => ({
    ...mapFiles(etcd, (name, text) => [`image/etcd_info/${name}`, text]),
    ...Object.fromEntries(
      typedLists(objects).map(([key, typed]) => [`image/namespaces/${key}.yaml`, `---\n${yaml(typed)}`]),
    ),
    ...Object.fromEntries(
      objects
        .filter(({ kind }) => kind === 'Pod')
        .map((pod) => [
          `image/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}/pod.yaml`,
          `---\n${yaml(pod)}`,
        ]),
    ),
    'image/etcd_info/object_count.json': '{"secrets": 12}',
    timestamp: '2026-01-05 12:00:00',
  }),
  'an older, emptied copy of each object after it': ({ objects, etcd }) => ({
    ...etcd,
    'a.json': json(objects.map((one) => ({ ...one, metadata: { ...one.metadata, resourceVersion: '1000' } }))),
    'b.json': json(
      objects.map(({ apiVersion, kind, metadata: { name, namespace } }) => ({
        apiVersion,
        kind,
        metadata: { name, namespace, resourceVersion: '999' },
      })),
    ),
  }),
};

describe.each(CASES)('%s', (name) => {
  test('gives its stated answers through the built program', async () => {
    await Promise.all(asksOf(name).map((ask) => expectAnswer(spawned, name, ask)));
  });

  describe.each(savedOf(name))('%s/', (saved, asks) => {
    const answersFrom = async (from) => {
      for (const ask of asks) await expectAnswer(inProcess, name, ask, from);
    };

    // Every form costs a run of each question, so the cases of other kinds get only those that change the encoding.
    const forms = Object.keys(FORMS).slice(0, /^(files|report)-/.test(name) ? 4 : undefined);

    test.each(forms)('saved as %s', (form) => answersFrom(folderOf(FORMS[form](contentsOf(name, saved)))));

    test('from its dump, whose report is the same', async () => {
      const dumped = join(folderOf(), 'dump');
      await inProcess(['dump', dumped, '--from', clusterOf(name, saved)]);
      await answersFrom(dumped);
      const original = await jsonOf(['check', '--from', clusterOf(name, saved)]);
      expect(await jsonOf(['check', '--from', dumped])).toEqual({ ...original, cluster: dumped });
    });
  });
});
