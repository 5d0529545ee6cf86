import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { checkMarks } from '../../../src/engine/installation/marks.ts';
import { podsFeature } from '../../../src/features/pods/index.ts';
import * as marks from '../../../src/kube/marks.ts';
import { ago, deployment, namespace, pod, service } from '../../support/pods.ts';
import { contextOf, NOW, viewOf } from '../../support/view.ts';

const keyed = (map) =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key.includes('/') ? key : marks.PREFIX + key, value]));
const onService = (map, spec) => service({ annotations: keyed(map), ...spec });
const said = (objects, config) =>
  checkMarks(viewOf([objects]), NOW, podsFeature.labelKeys(contextOf(config).settings)).map(
    ({ message, remedy }) => `${message} ${remedy}`,
  );

// prettier-ignore
test.each([
  ['protect: "True"', onService({ protect: 'True' }), /"True".*annotate --overwrite services api kube-interlock.dev\/protect=true$/s],
  ['the same on a Namespace', namespace(keyed({ protect: 'yes' })), /true or false/],
  ['a settle with no unit', onService({ settle: '20' }), /not a duration.*settle=20s/s],
  ['a last-backend of "deny"', onService({ 'last-backend': 'deny' }), /allow or refuse/],
  ['a misspelt key', onService({ protcet: 'true' }), /Did you mean kube-interlock.dev\/protect\?/],
  ['a misspelt prefix', onService({ 'kube-interlock.io/protect': 'true' }), /Did you mean kube-interlock.dev\/protect\?/],
  ['a key like no other', onService({ 'something-else': 'x' }), /reads no annotation.*Remove it/],
  ['protect on a Deployment', deployment({ annotations: keyed({ protect: 'true' }) }), /nothing on a Deployment.*Service or the Namespace/],
  ['protect on two pods of one template', ['a', 'b'].map((name) => pod(name, { annotations: keyed({ protect: 'true' }) })), /nothing on a Pod/],
  ['surge on a Service', onService({ surge: 'true' }), /nothing on a Service/],
  ['protect with no selector', onService({ protect: 'true' }, { selector: {} }), /no selector/],
  ['a label', service({ labels: keyed({ protect: 'true' }) }), /is a label/],
  ['half an override', onService({ 'override-reason': 'why' }), /override-until is not set/],
  ['an override for a week', onService({ 'override-reason': 'why', 'override-until': ago(-7 * 86_400_000) }), /more than 24 hours/],
])('%s is reported once', (_, objects, pattern) => expect(said(objects)).toEqual([expect.stringMatching(pattern)]));

test('marks that work, and an override that has run out, are not', () => {
  const annotations = keyed({
    protect: 'false',
    settle: '1m30s',
    'override-reason': 'why',
    'override-until': ago(1000),
  });
  const labels = keyed({ protect: 'true' });
  const objects = [
    service({ annotations }),
    service({ name: 'b', labels }),
    namespace(keyed({ surge: 'true' })),
    pod('a', { hold: {} }),
  ];
  expect(said(objects, { pods: { protect: { selector: { matchLabels: labels } } } })).toEqual([]);
});

test('no key that the guard itself writes is taken for a mistake', () => {
  const source = new URL('../../../src/', import.meta.url);
  const keys = readdirSync(source, { recursive: true })
    .filter((file) => file.endsWith('.ts') && file !== 'kube/marks.ts')
    .flatMap(
      (file) => readFileSync(new URL(file, source), 'utf8').match(/(?<=')kube-interlock\.dev\/[\w-]+(?=')/g) ?? [],
    );
  expect(keys).not.toEqual([]);
  expect(keys.filter(marks.isUserKey)).toEqual([]);
});
