import { expect, test } from 'vitest';
import { parseJson } from '../../../src/webhook/json.ts';

const reviewOf = (kind) => ({
  request: {
    kind: { group: '', version: 'v1', kind },
    object: { metadata: { name: 'a', managedFields: [{ manager: 'gitops' }] }, spec: { containers: [] } },
  },
});
const nested = (depth) => Buffer.from('['.repeat(depth) + ']'.repeat(depth));

test.each(['Pod', 'ConfigMap'])('the review of a %s is parsed whole', (kind) => {
  expect(parseJson(Buffer.from(JSON.stringify(reviewOf(kind))))).toEqual(reviewOf(kind));
});

test('a fault is reported at its place in the text that was sent', () => {
  const text = JSON.stringify(reviewOf('Pod')).replace(',"spec"', ';"spec"');
  expect(() => parseJson(Buffer.from(text))).toThrow(`at position ${text.indexOf(';')}`);
});

test('the depth limit holds for a small review too, and not for brackets in a string', () => {
  expect(parseJson(nested(200))).toHaveLength(1);
  expect(() => parseJson(nested(201))).toThrow('nested more than 200 deep');
  expect(parseJson(Buffer.from(JSON.stringify(`"${nested(201)}`)))).toHaveLength(403);
});
