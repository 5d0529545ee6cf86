// A feature is one folder and one line. This one is neither in src/ nor in the list, and nothing else knows of it.
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import * as z from 'zod';
import { Metrics } from '../../../src/audit/metrics.ts';
import { section } from '../../../src/config/section.ts';
import { configSchemaOf, matchesOf, rulesOf, watchesOf } from '../../../src/engine/features.ts';
import { FEATURES } from '../../../src/features/index.ts';
import { requestsTo } from '../../../src/kube/match.ts';
import { webhooksFor } from '../../../src/server/webhooks.ts';
import { parseReview } from '../../../src/webhook/review.ts';
import { createWebhooks } from '../../../src/webhook/webhooks.ts';
import { folderOf, inProcess } from '../../support/cli.ts';
import { ADMIN, NOW, viewOf } from '../../support/view.ts';

const rule = 'small-leases';
const tooLong = ({ spec }, { leases }) => spec.leaseDurationSeconds > leases.mostSeconds;

const leasesFeature = {
  name: 'leases',
  settings: { leases: section({ mostSeconds: z.int().default(60) }) },
  watches: () => [{ kind: 'Lease', namespace: 'web' }],
  gauges: [{ name: 'leases', help: 'Leases.', read: (view) => view.list('Lease').length }],
  rules: [
    {
      id: rule,
      about: { summary: 'Leases are short.', why: 'A long one delays a failover.', remedy: 'Shorten it.' },
      matches: () => [
        { name: 'leases', phase: 'validate', rules: [requestsTo('leases.coordination.k8s.io', ['CREATE'])] },
      ],
      judge: (_, { after }, { settings }) =>
        tooLong(after, settings) ? [{ rule, verdict: 'deny', message: 'it is too long.', remedy: 'Shorten it.' }] : [],
      check: (view, { settings }) =>
        view
          .list('Lease')
          .filter((lease) => tooLong(lease, settings))
          .map(() => ({ rule, severity: 'error', object: 'lease/web/a', message: 'too long.', remedy: 'Shorten it.' })),
    },
  ],
};

const features = [...FEATURES, leasesFeature];
const lease = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { namespace: 'web', name: 'a' },
  spec: { leaseDurationSeconds: 100 },
};
const configOf = (config = {}) => configSchemaOf(features).parse(config);

function check(config, list) {
  const file = join(folderOf({ 'config.yaml': config }), 'config.yaml');
  return inProcess(['check', '--from', folderOf({ 'lease.json': lease }), '--config', file], list);
}

test('its rule reports in check, by its own section of the configuration', async () => {
  expect(await check('', features)).toMatchObject({ code: 1, stdout: expect.stringContaining(`error  ${rule}`) });
  expect((await check(`leases: {mostSeconds: 100}\nrules: {${rule}: warn}`, features)).code).toBe(0);
  await expect(check('leases: {mostSecs: 1}', features)).rejects.toThrow('unknown key "leases.mostSecs"');
  await expect(check('leases: {mostSeconds: 100}', FEATURES)).rejects.toThrow('unknown key "leases"');
});

test('explain describes its rule, and the shell completes it', async () => {
  expect((await inProcess(['explain'], features)).stdout).toMatch(/small-leases +Leases are short/);
  expect((await inProcess(['explain', rule], features)).stdout).toContain('A long one delays a failover.');
  expect((await inProcess(['__complete', 'explain', 'sm'], features)).stdout).toContain(rule);
});

test('its requests are registered unless its rule is off, and its objects are watched', () => {
  const account = { namespace: 'kube-interlock', username: 'guard' };
  const registered = (config) =>
    webhooksFor('validate', matchesOf(features, viewOf([]), configOf(config), NOW), account, {}).map(
      ({ name }) => name,
    );
  expect(registered({})).toContain('leases.kube-interlock.dev');
  expect(registered({ rules: { [rule]: 'off' } })).not.toContain('leases.kube-interlock.dev');
  expect(watchesOf(features, viewOf([]), configOf())).toContainEqual({ kind: 'Lease', namespace: 'web' });
});

test.each([
  ['enforce', { allowed: false, status: { code: 403 } }],
  ['warn', { allowed: true, warnings: [expect.stringContaining(rule)] }],
])('the webhook applies %s mode to its rule', async (mode, expected) => {
  const { validate } = createWebhooks({
    ...{ rules: rulesOf(features), view: viewOf([]), handlers: [], config: () => configOf({ mode }) },
    ...{ now: () => NOW, record() {}, metrics: new Metrics(), log: pino({ level: 'silent' }) },
  });
  const request = {
    ...{ uid: 'u', operation: 'CREATE', namespace: 'web', userInfo: ADMIN, object: lease },
    kind: { group: 'coordination.k8s.io', version: 'v1', kind: 'Lease' },
    resource: { group: 'coordination.k8s.io', resource: 'leases' },
  };
  const review = parseReview({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });
  expect(await validate(review)).toMatchObject(expected);
});

test('its gauge is exported', async () => {
  const metrics = new Metrics(features);
  metrics.measureFeatures(viewOf([lease]), configOf());
  expect(await metrics.registry.metrics()).toContain('kube_interlock_leases 1');
});
