import { expect, test } from 'vitest';
import { parseConfig } from '../../support/features.ts';
import { modeOf } from '../../../src/config/mode.ts';

const parse = (text) => parseConfig(text, 'config.yaml');

test.each(['', '# nothing\n', 'pods:\nrules:\n'])('%j gives the defaults', (text) => {
  expect(parse(text)).toMatchObject({
    mode: 'enforce',
    pods: { settle: 1000, maxWait: 90_000 },
    controlPlane: { retire: true },
    apiAddress: { repair: true, failingFor: 60_000 },
  });
});

test('`off` is a mode, not a boolean, and durations have parts', () => {
  expect(parse('rules:\r\n  etcd-quorum: off\r\npods: {maxWait: 1m30.5s}')).toMatchObject({
    rules: { 'etcd-quorum': 'off' },
    pods: { maxWait: 90_500 },
  });
});

test.each([
  ['mdoe: warn', 'unknown key "mdoe"'],
  ['pods: {setle: 1s}', 'unknown key "pods.setle"'],
  ['rules: {etcd-quorom: warn}', 'unknown key "rules.etcd-quorom"'],
  ['mode: strict', 'mode:'],
  ['pods: {settle: 5}', 'pods.settle: expected a duration'],
  ['pods: {settle: -1s}', 'pods.settle: expected a duration'],
  ['mode: warn\nmode: audit', 'config.yaml:2'],
  ['mode: warn\n---\nmode: audit', 'single document'],
])('%j is refused, naming the cause', (text, cause) => {
  expect(() => parse(text)).toThrow(cause);
});

test.each([
  ['mode: audit', 'enforce', 'enforce'],
  ['mode: enforce', 'warn', 'warn'],
  ['mode: warn', 'nonsense', 'warn'],
  ['rules: {etcd-quorum: warn}', 'enforce', 'warn'],
  ['rules: {etcd-quorum: enforce}', 'audit', 'audit'],
])('with %j and a Cluster in %s mode, the rule is in %s mode', (text, clusterMode, mode) => {
  expect(modeOf(parse(text), 'etcd-quorum', clusterMode)).toBe(mode);
});
