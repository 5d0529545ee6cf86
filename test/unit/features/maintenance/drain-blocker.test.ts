import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { worstOf } from '../../../../src/engine/rule.ts';
import { SelectorIndex, selects } from '../../../../src/kube/selectors.ts';
import { RULES } from '../../../support/features.ts';
import { ago, apiService, budget, deployment, pod, routing, service } from '../../../support/pods.ts';
import { ADMIN, contextOf, parsed, viewOf } from '../../../support/view.ts';

const rule = RULES.find(({ id }) => id === 'drain-blocker');
const MINUTE = 60_000;

const node = (name, status = 'True', since = 0, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name },
  spec,
  status: { conditions: [{ type: 'Ready', status, lastTransitionTime: ago(since) }] },
});
const here = (name, more) => pod(name, { node: 'here', ...more });
const withMetadata = (object, more) => ({ ...object, metadata: { ...object.metadata, ...more } });
const crashing = (object, restartCount = 9) => ({
  ...object,
  status: {
    ...object.status,
    containerStatuses: [{ name: 'main', restartCount, state: { waiting: { reason: 'CrashLoopBackOff' } } }],
  },
});
const standing = (expectedPods, desiredHealthy, currentHealthy, spec, name) =>
  budget(
    { expectedPods, desiredHealthy, currentHealthy, disruptionsAllowed: Math.max(0, currentHealthy - desiredHealthy) },
    spec,
    name,
  );
const deleted = (ms, finalizers) => withMetadata(here('a'), { deletionTimestamp: ago(ms), finalizers });
const young = { ready: false, age: MINUTE };
const single = [apiService, service(), deployment(), here('a'), routing(['a'])];
const guard = (leader) => ({ guard: { namespace: 'g', validate: 'filled', mutate: 'filled', leader } });

const clusterOf = (objects, evidence) =>
  viewOf([node('here'), node('there'), objects], { evidence: { drains: {}, ...evidence } });

// prettier-ignore
const ROWS = [
  ['a budget with room', [here('a'), here('b'), standing(2, 1, 2)], 'allow'],
  ['the same with nowhere to go', [here('a'), here('b'), standing(2, 1, 2), node('there', 'True', 0, { unschedulable: true })], 'deny', /no other Node/],
  ['a budget that needs every replica', [here('a'), standing(1, 1, 1)], 'deny', /never.*Add a replica/s],
  ['maxUnavailable: 0', [here('a'), pod('b'), standing(2, 2, 2, { maxUnavailable: 0 })], 'deny', /maxUnavailable: 0/],
  ['a manifest with no status', [here('a'), budget({}, { minAvailable: '100%' })], 'deny', /100%/],
  ['a budget that its controller has not seen yet', [here('a'), withMetadata(budget({ observedGeneration: 0, expectedPods: 0, desiredHealthy: 0, currentHealthy: 0, disruptionsAllowed: 0 }), { generation: 1 })], 'wait'],
  ['a budget that cannot count its pods', [here('a'), standing(0, 0, 0, { maxUnavailable: 1 })], 'deny', /how many pods.*annotate pdb/s],
  ['an empty selector', [here('a'), standing(1, 1, 1, { minAvailable: 1, selector: {} })], 'deny'],
  ['no selector', [here('a'), standing(1, 1, 1, { minAvailable: 1, selector: undefined })], 'allow'],
  ['a sibling that is starting', [here('a'), pod('b', young), standing(2, 1, 1)], 'wait', /Wait for its other pods/],
  ['a status that lags behind its pods', [here('a'), standing(1, 0, 0, { maxUnavailable: 1 })], 'wait', /1 ready pod.*annotate pdb/s],
  ['a sibling that has crashed once', [here('a'), crashing(pod('b', young), 1), standing(2, 1, 1)], 'wait'],
  ['a sibling that keeps crashing', [here('a'), crashing(pod('b', young)), standing(2, 1, 1)], 'deny', /b \(CrashLoopBackOff\)/],
  ['a sibling that has been Pending for an hour', [here('a'), pod('b', { ready: false, phase: 'Pending' }), standing(2, 1, 1)], 'deny', /Pending for 60m/],
  ['a finished pod that the budget expects', [here('a'), pod('b', { ready: false, phase: 'Failed' }), standing(2, 1, 1)], 'deny'],
  ['an unready pod of a budget that is met', [here('a', { ready: false }), pod('b'), standing(2, 1, 1)], 'allow'],
  ['an unready pod of a budget that wants none', [here('a', { ready: false }), standing(1, 0, 0, { maxUnavailable: 1 })], 'deny', /AlwaysAllow/],
  ['the same under AlwaysAllow', [here('a', { ready: false }), standing(1, 0, 0, { maxUnavailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow' })], 'allow'],
  ['a Pending pod, of which no budget is asked', [here('a', { ready: false, phase: 'Pending' }), standing(1, 1, 0)], 'allow'],
  ['two budgets', [here('a'), standing(2, 1, 2), standing(2, 1, 2, undefined, 'old')], 'deny', /monitoring\/old.*annotate pdb/s],
  ['no controller', [here('a', { owner: null })], 'deny', /--force/],
  ['no controller, and finished', [here('a', { owner: null, phase: 'Succeeded' })], 'allow'],
  ["a DaemonSet's pod", [here('a', { owner: 'DaemonSet' }), standing(1, 1, 1)], 'allow'],
  ['a guard pod', [here('a', { owner: 'Node' }), node('here', 'Unknown')], 'allow'],
  ['a running Job', [here('a', { owner: 'Job' })], 'allow', /interrupts the Job/],
  ['a finalizer within the grace period', [deleted(-MINUTE, ['x.test/y'])], 'allow'],
  ['a finalizer just past it', [deleted(MINUTE, ['x.test/y'])], 'wait'],
  ['a finalizer long past it', [deleted(60 * MINUTE, ['x.test/y'])], 'deny', /x\.test\/y/],
  ['a pod that its kubelet cannot stop', [deleted(60 * MINUTE)], 'deny', /kubelet/],
  ['a kubelet that has just fallen silent', [here('a'), node('here', 'Unknown', MINUTE)], 'wait'],
  ['a kubelet that is long gone', [deleted(60 * MINUTE), node('here', 'Unknown', 90 * MINUTE)], 'deny', /skip-wait/],
  ['a last backend that the guard will replace', [single, standing(1, 1, 1)], 'allow'],
  ['the same under maxUnavailable: 0', [single, standing(1, 1, 1, { maxUnavailable: 0 })], 'deny'],
  ['the same under Recreate', [single, deployment({ strategy: { type: 'Recreate' } }), standing(1, 1, 1)], 'deny'],
  ['the same with a guard that enforces it', [single, standing(1, 1, 1)], 'allow', /^$/, guard({ alive: true, modes: { 'last-backend': 'enforce' } })],
  ['the same with a guard in audit mode', [single, standing(1, 1, 1)], 'deny', /never/, guard({ alive: true, modes: { 'last-backend': 'audit' } })],
  ['the same with a dead guard', [single, standing(1, 1, 1)], 'deny', /never/, guard({ alive: false })],
  ['a surge', [service(), deployment({ annotations: { 'kube-interlock.dev/surge': 'true' } }), here('a'), standing(1, 1, 1)], 'allow'],
  ['pods that could not be read', [], 'unknown', /forbidden/, { drains: { failure: 'forbidden' } }],
];

describe('whether a drain would finish', () => {
  test.each(ROWS.map(([name, ...row]) => [name, row]))('%s', (_, [objects, verdict, says = /|/, evidence]) => {
    const view = clusterOf(objects, evidence);
    const findings = rule.judge(
      view,
      { type: 'drain-node', node: view.get('Node', '', 'here'), actor: ADMIN },
      contextOf(),
    );
    const text = findings.map(({ message, remedy }) => `${message}\n${remedy}`).join();
    expect(worstOf(findings), text).toBe(verdict);
    expect(text).toMatch(says);
  });
});

test.each([
  ['a budget that needs every replica', [here('a'), standing(1, 1, 1)], 1],
  ['two budgets on two pods', [here('a'), here('b'), standing(2, 1, 2), standing(2, 1, 2, undefined, 'old')], 1],
  ['one that the guard will satisfy', [single, standing(1, 1, 1)], 0],
  ['one over no pods', [standing(0, 1, 0)], 0],
  ["one over a DaemonSet's pods", [here('a', { owner: 'DaemonSet' }), standing(1, 1, 1)], 0],
  ['one that waits for a pod', [here('a'), pod('b', young), standing(2, 1, 1)], 0],
])('check on %s', (_, objects, findings) => {
  expect(rule.check(clusterOf(objects), contextOf())).toHaveLength(findings);
});

test('the index finds the selectors that trying each would', () => {
  const word = fc.constantFrom('a', 'b', 'c');
  const labels = fc.dictionary(word, word);
  const term = fc.record({ key: word, operator: fc.constantFrom('In', 'NotIn', 'Exists'), values: fc.array(word) });
  const selector = fc.option(fc.record({ matchLabels: labels, matchExpressions: fc.array(term, { maxLength: 1 }) }));
  fc.assert(
    fc.property(fc.array(fc.tuple(word, selector)), word, labels, (all, namespace, labels) => {
      const budgets = all.map(([namespace, selector], n) =>
        parsed(withMetadata(budget({}, { selector }, `b${n}`), { namespace })),
      );
      const found = new SelectorIndex(budgets, ({ spec }) => spec.selector).selecting({
        metadata: { namespace, labels },
      });
      const expected = budgets.filter(
        ({ metadata, spec }) => metadata.namespace === namespace && selects(spec.selector, labels),
      );
      expect(new Set(found)).toEqual(new Set(expected));
    }),
    { seed: 1, numRuns: 300 },
  );
});
