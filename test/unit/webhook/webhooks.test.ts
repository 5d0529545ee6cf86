import { join } from 'node:path';
import fc from 'fast-check';
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { Metrics } from '../../../src/audit/metrics.ts';
import { InputError } from '../../../src/base/errors.ts';
import { matchesOf } from '../../../src/engine/features.ts';
import { rulingsOn } from '../../../src/engine/policy.ts';
import { FEATURES } from '../../../src/features/index.ts';
import { parseJson } from '../../../src/webhook/json.ts';
import { parseReview } from '../../../src/webhook/review.ts';
import { createWebhooks } from '../../../src/webhook/webhooks.ts';
import { clusterOf } from '../../support/cases.ts';
import { inProcess } from '../../support/cli.ts';
import { configSchema, RULES } from '../../support/features.ts';
import {
  ago,
  alone,
  apiService,
  deletionReview,
  deployment,
  evictionReview,
  pod,
  routing,
  service,
} from '../../support/pods.ts';
import { ADMIN, NOW, parsed, viewOf } from '../../support/view.ts';

const cluster = (...more) =>
  viewOf([apiService, service(), deployment(), pod('a'), pod('b'), routing(['a', 'b']), more]);

async function ask(review, { config = {}, view = cluster(), ...more } = {}) {
  const records = [];
  const metrics = new Metrics();
  const log = pino({ level: 'silent' });
  const options = {
    view,
    rules: RULES,
    handlers: [],
    config: () => configSchema.parse(config),
    now: () => NOW,
    record: (one) => records.push(one),
    metrics,
    log,
  };
  return { response: await createWebhooks({ ...options, ...more }).validate(parseReview(review)), records, metrics };
}

const overriding = (reason, until) =>
  pod('a', {
    annotations: { 'kube-interlock.dev/override-reason': reason, 'kube-interlock.dev/override-until': until },
  });

describe('modes', () => {
  test.each([
    [{ mode: 'enforce' }, false, 0, ['delayed']],
    [{ mode: 'warn' }, true, 1, ['warned']],
    [{ mode: 'audit' }, true, 0, ['observed']],
    [{ mode: 'audit', rules: { 'endpoint-withdrawal': 'enforce' } }, false, 0, ['delayed']],
    [{ rules: { 'endpoint-withdrawal': 'off' } }, true, 0, []],
  ])('%j', async (config, allowed, warnings, outcomes) => {
    const { response, records } = await ask(evictionReview(), { config });
    expect([response.allowed, response.warnings?.length ?? 0]).toEqual([allowed, warnings]);
    expect(records.map(({ outcome }) => outcome)).toEqual(outcomes);
    expect(Object.keys(response.auditAnnotations ?? {})).toHaveLength(outcomes.length);
  });

  test('a record in audit mode says what enforce mode would have done', async () => {
    const ifEnforced = async (view) =>
      (await ask(evictionReview(), { config: { mode: 'audit' }, view })).records[0].evidence.ifEnforced;
    expect(await ifEnforced(cluster())).toBe('delayed');
    expect(await ifEnforced(cluster(overriding('fire', ago(-600_000))))).toBe('overridden');
  });

  test('a rule that is off is not registered', () => {
    const names = (rules) => matchesOf(FEATURES, cluster(), configSchema.parse({ rules }), NOW).map(({ name }) => name);
    expect(names({})).toContain('pod-evictions');
    expect(names({ 'endpoint-withdrawal': 'off', 'last-backend': 'off' })).not.toContain('pod-evictions');
  });
});

describe('a refusal', () => {
  test('that is a routine wait is one line, with the rule and the cause', async () => {
    const { response, records } = await ask(evictionReview());
    expect(response.status.message).toMatch(
      /^endpoint-withdrawal: a must leave Service \S+ first. Try again in a moment.$/,
    );
    expect(records[0]).toMatchObject({
      user: 'kubernetes-admin',
      action: 'evict',
      object: { kind: 'Pod', metadata: { uid: 'uid-a' } },
    });
  });

  test('that waiting will not end offers the override', async () => {
    const { stdout } = await inProcess([
      'review',
      join(clusterOf('hosts-one-down'), '..', 'cordon.json'),
      '--from',
      clusterOf('hosts-one-down'),
    ]);
    expect(JSON.parse(stdout).response.status.message).toMatch(
      /^etcd-quorum: .*\nTo go ahead anyway: kubectl interlock override \S+cp-2 --reason/s,
    );
  });

  test('of an eviction is a 429 with no Retry-After, which client-go would follow in silence', async () => {
    const { status } = (await ask(evictionReview())).response;
    expect([status.code, status.details]).toEqual([429, undefined]);
  });

  test.each([
    [undefined, 403],
    [0, undefined],
  ])('of a DELETE under lastBackend: refuse, with a grace period of %s, is %s', async (gracePeriodSeconds, code) => {
    const view = alone(service({ annotations: { 'kube-interlock.dev/last-backend': 'refuse' } }));
    const { response } = await ask(deletionReview(pod('a'), { options: { gracePeriodSeconds } }), { view });
    expect(response.status?.code).toBe(code);
  });
});

describe('an override', () => {
  test.each([
    ['in force', 'fire', ago(-600_000), true],
    ['expired', 'fire', ago(1), false],
    ['beyond a day', 'fire', ago(-25 * 3_600_000), false],
    ['without a reason', ' ', ago(-600_000), false],
    ['without a time zone', 'fire', ago(-600_000).replace('Z', ''), false],
  ])('%s', async (_, reason, until, allowed) => {
    const { response, records } = await ask(evictionReview(), { view: cluster(overriding(reason, until)) });
    expect([response.allowed, records[0].outcome]).toEqual([allowed, allowed ? 'overridden' : 'delayed']);
  });

  test("on a Node covers the eviction of its pods, and not another Node's", async () => {
    const { annotations } = overriding('fire', ago(-600_000)).metadata;
    const allowedWith = async (name) => {
      const node = { apiVersion: 'v1', kind: 'Node', metadata: { name, annotations } };
      const placed = { ...pod('a'), spec: { ...pod('a').spec, nodeName: 'worker-1' } };
      return (await ask(evictionReview(), { view: cluster(node, placed) })).response.allowed;
    };
    expect([await allowedWith('worker-1'), await allowedWith('worker-2')]).toEqual([true, false]);
  });

  test('has its reason carried as plain text', async () => {
    const { response } = await ask(evictionReview(), {
      view: cluster(overriding('a\r\nX-Header: \u001b[2J', ago(-600_000))),
    });
    expect(response.warnings[0]).toContain('overridden (a X-Header: \\u001b[2J)');
  });
});

describe('unknown', () => {
  const machine = (status) => parsed({ apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Machine', status });
  const deleting = (status) => ({ type: 'remove-host', step: 'delete-machine', machine: machine(status) });

  test.each([
    ['a Machine', deleting(), 'etcd-quorum', 'delayed'],
    [
      'a Machine being remediated',
      deleting({ conditions: [{ type: 'OwnerRemediated', status: 'False' }] }),
      'etcd-quorum',
      'warned',
    ],
    ['a rollout', { type: 'write' }, 'rollout-preflight', 'delayed'],
    ['an address', { type: 'write' }, 'api-address', 'warned'],
    ['a pod', { type: 'remove-pod' }, 'endpoint-withdrawal', 'warned'],
  ])('about %s', (_, change, rule, outcome) => {
    const circumstances = {
      change: { actor: ADMIN, ...change },
      modeOf: () => 'enforce',
      overridden: false,
      dryRun: false,
    };
    expect(rulingsOn([{ rule, verdict: 'unknown', message: '' }], circumstances)[0].outcome).toBe(outcome);
  });
});

test('a bug in a rule allows, with a warning and a metric', async () => {
  const view = cluster();
  view.derive = () => {
    throw new Error('boom');
  };
  const { response, metrics } = await ask(evictionReview(), { view });
  expect(response).toMatchObject({
    allowed: true,
    warnings: expect.arrayContaining([expect.stringContaining('boom')]),
  });
  expect(await metrics.registry.metrics()).toContain('internal_errors_total{rule="endpoint-withdrawal"} 1');
});

test.each([
  ['in the request', { dryRun: true }],
  ['only in the Eviction', { object: { deleteOptions: { dryRun: ['All'] } } }],
])('a dry run %s reaches no handler', async (_, dryRun) => {
  const enforced = [];
  const live = {
    gatherer: { gather: () => undefined },
    handlers: [{ enforce: ({ change }) => void enforced.push(change) }],
  };
  expect((await ask(evictionReview(dryRun), live)).records[0].dryRun).toBe(true);
  expect(enforced).toEqual([]);
  await ask(evictionReview(), live);
  expect(enforced).toHaveLength(1);
});

test("the guard's own account is exempt", async () => {
  const self = { namespace: 'kube-interlock', username: 'kubernetes-admin' };
  expect((await ask(evictionReview(), { self })).response.allowed).toBe(true);
});

describe('fuzzing', () => {
  const seeded = { seed: 20260105, numRuns: 1500 };
  const pathsOf = (value, path = []) =>
    value && typeof value === 'object'
      ? Object.entries(value).flatMap(([key, inner]) => [[...path, key], ...pathsOf(inner, [...path, key])])
      : [];
  const samples = [evictionReview(), deletionReview(pod('a', { hold: { withdrawnBy: 'gate' } }))].map((sample) =>
    JSON.parse(JSON.stringify(sample)),
  );

  async function expectAnswerOrInputError(bytes) {
    let document;
    try {
      document = parseJson(bytes);
      parseReview(document);
    } catch (error) {
      expect(error).toBeInstanceOf(InputError);
      return;
    }
    const { response, metrics } = await ask(document);
    expect(response.uid).toBe(document.request.uid);
    expect((await metrics.failures.get()).values, response.warnings?.join()).toEqual([]);
  }

  test('a review with any one field replaced is answered, or refused as input', () =>
    fc.assert(
      fc.asyncProperty(fc.constantFrom(...samples), fc.nat(), fc.jsonValue({ maxDepth: 2 }), (sample, pick, value) => {
        const review = structuredClone(sample);
        const paths = pathsOf(review);
        const path = paths[pick % paths.length];
        path.slice(0, -1).reduce((inner, key) => inner[key], review)[path.at(-1)] = value;
        return expectAnswerOrInputError(Buffer.from(JSON.stringify(review)));
      }),
      seeded,
    ));

  test('a review with bytes cut out or overwritten is answered, or refused as input', () =>
    fc.assert(
      fc.asyncProperty(
        fc.constantFrom(...samples),
        fc.nat(),
        fc.nat(40),
        fc.uint8Array({ maxLength: 4 }),
        (sample, pick, cut, junk) => {
          const bytes = Buffer.from(JSON.stringify(sample));
          const at = pick % bytes.length;
          return expectAnswerOrInputError(Buffer.concat([bytes.subarray(0, at), junk, bytes.subarray(at + cut)]));
        },
      ),
      seeded,
    ));
});
