import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { editOf } from '../../../../src/features/api-address/repair/edit.ts';
import { splice } from '../../../../src/kube/objects/splice.ts';
import { findServer, loadDocument, redactKubeconfig } from '../../../../src/kube/objects/documents.ts';
import { copyIn, copyInSecret } from '../../../../src/features/api-address/copies.ts';
import { normalUrl } from '../../../../src/base/address.ts';
import { parsed } from '../../../support/view.ts';
import * as f from './fixtures.ts';

const { API, OLD } = f;
const SEEDED = { seed: 6443, numRuns: 200 };
const PASSWORD = 'hunter2';

const layout = fc.record({
  form: fc.constantFrom('block', 'flow', 'json', 'compact-json'),
  quote: fc.constantFrom('', '"', "'"),
  newline: fc.constantFrom('\n', '\r\n'),
  indent: fc.constantFrom('', '  '),
  prologue: fc.constantFrom('', '---\n', '\ufeff', `# server: ${OLD} é 😀\n`),
  comment: fc.constantFrom('', `  # was ${OLD}`, ' '),
  ending: fc.constantFrom('', '\n', '\n\n---\n'),
  clusters: fc.integer({ min: 1, max: 4 }),
  chosen: fc.nat(),
});

/** Every other cluster has the old address too, so only its position tells the right one apart. */
function render({ form, quote, newline, indent, prologue, comment, ending, clusters, chosen }, server) {
  const current = chosen % clusters;
  const all = Array.from({ length: clusters }, (_, index) => ({
    name: `c${index}`,
    server: index === current ? server : OLD,
  }));
  if (form.endsWith('json')) {
    const document = {
      clusters: all.map(({ name, server }) => ({ name, cluster: { server } })),
      contexts: all.map(({ name }) => ({ name, context: { cluster: name } })),
      'current-context': `c${current}`,
      users: [{ name: 'u', user: { token: PASSWORD } }],
    };
    return JSON.stringify(document, undefined, form === 'json' ? 2 : 0).replaceAll('\n', newline);
  }
  const entry = ({ name, server }) =>
    form === 'flow'
      ? [`- { name: ${name}, cluster: { server: ${quote}${server}${quote} } }${comment}`]
      : ['- cluster:', `    server: ${quote}${server}${quote}${comment}`, `  name: ${name}`];
  const lines = [
    'clusters:',
    ...all.flatMap(entry).map((line) => indent + line),
    'contexts:',
    ...all.map(({ name }) => `- { name: ${name}, context: { cluster: ${name} } }`),
    `current-context: c${current}`,
    `users: [{ name: u, user: { token: ${PASSWORD} } }]`,
  ];
  return (prologue + lines.join('\n') + ending).replaceAll('\n', newline);
}

const patched = (source, url) => {
  const raw = f.proxyText(source);
  return editOf(raw, copyIn(parsed(raw)), url).patch[0].value;
};

describe('patching a kubeconfig', () => {
  test('changes the one value and no other byte, and back again', () => {
    const url = fc.constantFrom(API, 'https://192.0.2.1', 'https://[2001:db8::1]:6443', 'https://a.test/$&/k8s');
    fc.assert(
      fc.property(layout, url, (shape, to) => {
        // Only there does the new value need quotes that the old one lacked.
        fc.pre(!(shape.form === 'flow' && !shape.quote && to.includes('[')));
        expect(patched(render(shape, OLD), to)).toBe(render(shape, to));
        expect(patched(render(shape, to), OLD)).toBe(render(shape, OLD));
      }),
      SEEDED,
    );
  });

  test('of any damaged one, either changes that value alone or refuses, and never keeps a credential', () => {
    const noise = fc.constantFrom(
      '',
      ':',
      '\n',
      '\t',
      '"',
      "'",
      '{',
      ']',
      '&a ',
      '*a',
      '|',
      '#',
      '- ',
      '\\',
      '\0',
      '!!x ',
      '? ',
      '<<: ',
    );
    const edits = fc.array(fc.tuple(fc.nat(), fc.nat(4), noise), { minLength: 1, maxLength: 3 });
    let changed = 0;
    fc.assert(
      fc.property(layout, edits, (shape, damage) => {
        const source = damage.reduce(
          (text, [at, length, insert]) =>
            text.slice(0, at % text.length) + insert + text.slice((at % text.length) + length),
          render(shape, OLD),
        );
        const redacted = redactKubeconfig(source);
        expect(redacted).not.toContain(PASSWORD);
        expect(redactKubeconfig(redacted)).toBe(redacted);
        const entry = findServer(source);
        const result = 'path' in entry ? splice(source, entry, API) : undefined;
        if (result === undefined) return;
        const expected = loadDocument(source);
        expected.clusters[entry.path[1]].cluster.server = API;
        expect(loadDocument(result)).toEqual(expected);
        changed++;
      }),
      { ...SEEDED, numRuns: 800 },
    );
    expect(changed).toBeGreaterThan(40);
  });

  test.each([
    [
      'escapes',
      String.raw`{"clusters":[{"cluster":{"server":"https:\/\/old.test"}}]}`,
      API,
      `{"clusters":[{"cluster":{"server":"${API}"}}]}`,
    ],
    [
      'a block scalar',
      `clusters:\n- cluster:\n    server: >-\n      ${OLD}\n`,
      API,
      `clusters:\n- cluster:\n    server: >-\n      ${API}\n`,
    ],
    [
      'a value that needs quotes',
      `clusters: [{cluster: {server: ${OLD}}}]`,
      'https://[::2]',
      'clusters: [{cluster: {server: "https://[::2]"}}]',
    ],
  ])('with %s', (_, source, url, expected) => expect(patched(source, url)).toBe(expected));

  test.each([
    ['that cannot be parsed', 'clusters: [', /not valid YAML/],
    [
      'whose address is an anchor that others share',
      `clusters: [{cluster: {server: &s "${OLD}"}}]\nother: *s`,
      /without changing more/,
    ],
  ])('%s is refused', (_, source, cause) => expect(() => patched(source, API)).toThrow(cause));
});

test('aliases that multiply are never expanded', () => {
  const levels = Array.from({ length: 60 }, (_, n) => `l${n + 1}: &l${n + 1} [*l${n}, *l${n}]`);
  const bomb = ['l0: &l0 x', ...levels, ''].join('\n');
  expect(findServer(`${bomb}current-context: *l60`)).toEqual({ problem: 'current-context has the wrong type' });
  expect(() => patched(bomb + f.kubeconfig(OLD), API)).toThrow(/without changing more/);
});

describe('patching other copies', () => {
  const edit = (raw, url) => editOf(raw, copyIn(parsed(raw)), url);

  test('kubeadm-config takes a host and a port', () => {
    expect(edit(f.kubeadm('old.test'), 'https://[2001:db8::1]').patch[0].value).toBe(
      'controlPlaneEndpoint: "[2001:db8::1]:443"\n',
    );
    expect(() => edit(f.kubeadm('old.test'), `${API}/k8s`)).toThrow(/path/);
  });

  test('a variable changes only if it must, and is added if it is missing', () => {
    expect(edit(f.calico('old.test', '6443'), API).differences.map(({ key }) => key)).toEqual([
      'KUBERNETES_SERVICE_HOST',
    ]);
    expect(edit(f.cilium('api.example.test'), API).patch).toEqual([
      {
        op: 'add',
        path: '/spec/template/spec/containers/0/env/-',
        value: { name: 'KUBERNETES_SERVICE_PORT', value: '6443' },
      },
    ]);
  });
});

test('no credential survives parsing, and parsing again changes nothing', () => {
  const key = Buffer.from(`-----BEGIN PRIVATE KEY-----\n${PASSWORD}\n-----END PRIVATE KEY-----`).toString('base64');
  const text = f.kubeconfig(
    `https://me:${PASSWORD}@api.test`,
    `proxy-url: http://me:${PASSWORD}@proxy.test\n    certificate-authority-data: ${key}`,
  );
  const flags = `controlPlaneEndpoint: a.test\napiServer: {extraArgs: [{name: oidc-secret, value: ${PASSWORD}}]}`;
  for (const raw of [
    f.proxyText(text),
    f.proxyText(`token: *${PASSWORD}`),
    { ...f.kubeadm(''), data: { ClusterConfiguration: flags } },
  ]) {
    const kept = parsed(raw);
    expect(JSON.stringify(kept)).not.toMatch(new RegExp(`${PASSWORD}|${key.slice(0, 30)}`));
    expect(parsed(JSON.parse(JSON.stringify(kept)))).toEqual(kept);
  }
  const copy = copyInSecret(f.secret(text));
  expect(copy.address).toEqual({ url: 'https://api.test' });
  expect(JSON.stringify(copy)).not.toContain(PASSWORD);
});

test('any text is either no address, or one that is already in its normal form', () => {
  const piece = fc.constantFrom(
    'https://',
    'HTTP://',
    'a',
    'B.test',
    '.',
    ':',
    '443',
    '0',
    '/',
    '[',
    ']',
    '::1',
    '@',
    '%',
    '?',
    ' ',
    'é',
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 7 }), (pieces) => {
      const url = normalUrl(pieces.join(''));
      expect(url && normalUrl(url)).toBe(url);
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});
