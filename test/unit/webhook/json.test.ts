import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseJson } from '../../../src/webhook/json.ts';

const POD = { group: '', version: 'v1', kind: 'Pod' };
const reviewOf = (kind, metadata) => ({ request: { kind, object: { metadata, spec: { containers: [] } } } });
const bytesOf = (value) => Buffer.from(JSON.stringify(value));

test("a pod's review loses its managedFields and nothing else, whatever its strings hold", () => {
  const tricky = fc.string({ unit: fc.constantFrom('"', '\\', '[', ']', '{', ',', 'a', ',"managedFields":[') });
  const entry = fc.record({ manager: tricky, fieldsV1: fc.dictionary(tricky, fc.constant({})) });
  fc.assert(
    fc.property(fc.dictionary(tricky, tricky), fc.array(entry), tricky, (annotations, managedFields, name) => {
      const parsed = parseJson(bytesOf(reviewOf(POD, { annotations, managedFields, name })));
      expect(parsed).toEqual(reviewOf(POD, { annotations: { ...annotations }, name }));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('any other review is parsed whole', () => {
  const review = reviewOf({ ...POD, kind: 'ConfigMap' }, { name: 'a', managedFields: [{ manager: 'gitops' }] });
  expect(parseJson(bytesOf(review))).toEqual(review);
});

test('a fault after the managedFields is reported at its place in the text that was sent', () => {
  const text = JSON.stringify(reviewOf(POD, { name: 'a', managedFields: [{ manager: 'gitops' }] })).replace(
    ',"spec"',
    ';"spec"',
  );
  expect(() => parseJson(Buffer.from(text))).toThrow(`at position ${text.indexOf(';')}`);
});
