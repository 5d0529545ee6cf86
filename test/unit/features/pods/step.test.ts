import { describe, expect, test } from 'vitest';
import { holdOf } from '../../../../src/features/pods/holds.ts';
import { protectedServices } from '../../../../src/features/pods/protection.ts';
import { endpointWithdrawal } from '../../../../src/features/pods/rules/endpoint-withdrawal.ts';
import { lastBackend } from '../../../../src/features/pods/rules/last-backend.ts';
import { nextStep } from '../../../../src/features/pods/step.ts';
import { upkeepOf } from '../../../../src/features/pods/upkeep.ts';
import {
  ago,
  apiService,
  budget,
  claim,
  deployment,
  kubeProxy,
  pod,
  policy,
  removal,
  routing,
  service,
} from '../../../support/pods.ts';
import { contextOf, NOW, parsed, viewOf } from '../../../support/view.ts';

/** Later objects replace earlier ones of the same name. */
const pair = (...more) =>
  viewOf([apiService, service(), deployment({ replicas: 2 }), pod('a'), pod('b'), routing(['a', 'b']), more]);
const alone = (...more) => viewOf([apiService, service(), deployment(), pod('a'), routing(['a']), more]);
const as = (username, groups = []) => ({ by: 'delete', actor: { username, groups } });
const controller = (name) => as(`system:serviceaccount:kube-system:${name}`);
const withdrawn = (hold) => pod('a', { ready: false, hold: { withdrawnBy: 'gate', ...hold } });
const onApp = { matchLabels: { app: 'api' } };
const mounting = pod('a', { volumes: [{ persistentVolumeClaim: { claimName: 'data' } }] });
const closed = budget({ disruptionsAllowed: 0, desiredHealthy: 2, currentHealthy: 2, expectedPods: 2 });
const local = service({ externalTrafficPolicy: 'Local' });
const sleeping = (name) => pod(name, { containers: [{ lifecycle: { preStop: { sleep: { seconds: 10 } } } }] });
const proxied = (...more) =>
  pair(withdrawn({ unroutedAt: ago(1000) }), routing(['b']), service({ clusterIP: '192.0.2.10' }), more);

describe('the next step for pod a', () => {
  // prettier-ignore
  test.each([
    ['routed, with a sibling', pair(), { type: 'withdraw', how: { by: 'gate' } }],
    ['routed in a slice only', pair(routing(['b'], ['a', 'b'])), { type: 'withdraw' }],
    ['not routed', pair(routing(['b'])), { type: 'free' }],
    ['opted out', pair(service({ annotations: { 'kube-interlock.dev/protect': 'false' } })), { type: 'free' }],
    ['terminating', pair(pod('a', { terminating: true })), { type: 'free' }],
    ['finished', pair(pod('a', { phase: 'Succeeded' })), { type: 'free' }],
    ['a mirror pod', pair(pod('a', { annotations: { 'kubernetes.io/config.mirror': 'x' } })), { type: 'free' }],
    ['in a terminating namespace', pair({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'monitoring', deletionTimestamp: ago(0) } }), { type: 'free' }],
    ['ungated', pair(pod('a', { gate: false })), { type: 'withdraw', how: { by: 'label', labels: ['app'] } }],
    ['behind publishNotReadyAddresses', pair(service({ publishNotReadyAddresses: true })), { type: 'withdraw', how: { by: 'label' } }],
    ["an ungated StatefulSet's", pair(pod('a', { gate: false, owner: 'StatefulSet' })), { type: 'unwithdrawable' }],
    ['ungated, and a policy selects it', pair(pod('a', { gate: false }), policy({ podSelector: onApp })), { type: 'unwithdrawable' }],
    ["ungated, and another namespace's policy admits it", pair(pod('a', { gate: false }), policy({ ingress: [{ from: [{ namespaceSelector: {}, podSelector: onApp }] }] }, 'db')), { type: 'unwithdrawable' }],
    ["ungated, and another namespace's policy selects its own pods", pair(pod('a', { gate: false }), policy({ podSelector: onApp }, 'db')), { type: 'withdraw' }],
    ['ungated, with a label to spare', pair(service({ selector: { app: 'api', tier: 'x' } }), pod('a', { gate: false, labels: { app: 'api', tier: 'x' } }), pod('b', { labels: { app: 'api', tier: 'x' } }), policy({ podSelector: onApp })), { how: { labels: ['tier'] } }],
    ['under a closed budget', pair(closed), { type: 'budget' }],
    ["under a budget that has not seen a sibling's withdrawal", pair(pod('c', { hold: { withdrawnBy: 'gate' } }), budget({ disruptionsAllowed: 1, desiredHealthy: 2, currentHealthy: 3, expectedPods: 3 })), { type: 'budget' }],
    ['alone under a budget that would trap it unready', pair(budget({ disruptionsAllowed: 1, desiredHealthy: 0, currentHealthy: 1, expectedPods: 1 })), { how: { by: 'label' } }],
    ['the only one', alone(), { type: 'replace', detach: true }],
    ['whose sibling is withdrawn', pair(pod('b', { hold: { withdrawnBy: 'gate' } })), { type: 'replace', detach: true }],
    ['whose sibling is routed in Endpoints only', pair(routing(['a', 'b'], ['a'])), { type: 'replace' }],
    ['whose sibling is starting', alone(pod('b', { ready: false, age: 1000 })), { type: 'replace', detach: false }],
    ['the only one, under Recreate', alone(deployment({ strategy: { type: 'Recreate' } })), { type: 'irreplaceable' }],
    ['the only one, with no surge', alone(deployment({ strategy: { rollingUpdate: { maxSurge: '0%' } } })), { type: 'irreplaceable' }],
    ['the only one, with a single-writer volume', alone(mounting, claim('ReadWriteOnce')), { type: 'irreplaceable' }],
    ['the only one, with a shared volume', alone(mounting, claim('ReadWriteMany')), { type: 'replace', detach: true }],
    ["a StatefulSet's last, whose sibling will be back", alone(pod('a', { owner: 'StatefulSet' }), pod('b', { owner: 'StatefulSet', terminating: true })), { type: 'replace', detach: false }],
    ['the only one, past maxWait', alone(pod('a', { hold: { since: ago(90_000) } })), { type: 'overdue' }],
    ['withdrawn and still routed', pair(withdrawn()), { type: 'unrouting' }],
    ['withdrawn and still routed, under a closed budget', pair(withdrawn(), closed), { type: 'unrouting' }],
    ['just unrouted', pair(withdrawn({ unroutedAt: ago(400) }), routing(['b'])), { type: 'settling', leftMs: 600 }],
    ['settled', pair(withdrawn({ unroutedAt: ago(1000) }), routing(['b'])), { type: 'settled' }],
    ['settling for as long as its Service asks', pair(withdrawn({ unroutedAt: ago(1000) }), routing(['b']), service({ annotations: { 'kube-interlock.dev/settle': '15s' } })), { leftMs: 14_000 }],
    ['settling until kube-proxy has synced', proxied(), { type: 'settling', leftMs: 1000 }],
    ["settling under kubeadm's kube-proxy defaults", proxied(kubeProxy('iptables:\n  minSyncPeriod: 0s\n  syncPeriod: 30s')), { leftMs: 1000 }],
    ['settling under a slower kube-proxy', proxied(kubeProxy('ipvs:\r\n  minSyncPeriod: 0s\r\niptables:\r\n  minSyncPeriod: "10s" # 5000 Services\r\n')), { leftMs: 10_000 }],
    ['settled behind a headless Service', proxied(service({ clusterIP: 'None' })), { type: 'settled' }],
    ["its Node's last backend under an external Local policy", pair(local), { type: 'local' }],
    ["its Node's last backend under an internal Local policy", pair(service({ internalTrafficPolicy: 'Local' })), { type: 'local' }],
    ['under a Local policy, beside another backend', pair(local, pod('b', { node: 'node-of-a' })), { type: 'withdraw' }],
    ['under a Local policy, beside a withdrawn backend', pair(local, pod('b', { node: 'node-of-a', hold: { withdrawnBy: 'gate' } }), pod('c'), routing(['a', 'b', 'c'])), { type: 'local' }],
    ['the only one, under a Local policy', alone(local), { type: 'replace', detach: true }],
    ['routed past maxWait', pair(withdrawn({ since: ago(90_000) })), { type: 'overdue' }],
    ["a copy that carries another pod's hold", pair(withdrawn({ uid: 'other' })), { type: 'withdraw' }],
    ['in a view that has gone stale', viewOf([apiService, service(), pod('a')], { at: NOW - 600_000 }), { type: 'unknown' }],
  ])('%s', (_, view, step) => {
    expect(nextStep(view, removal(), contextOf())).toMatchObject(step);
  });

  test.each([
    as('system:node:worker-1', ['system:nodes']),
    as('system:kube-scheduler'),
    ...['pod-garbage-collector', 'node-controller', 'namespace-controller', 'generic-garbage-collector'].map(
      controller,
    ),
  ])('is never held for $actor.username', (by) => {
    expect(nextStep(pair(), removal(by), contextOf())).toEqual({ type: 'free' });
  });

  test("skips the budget and the last backend for its own controller's scale-down", () => {
    expect(nextStep(alone(closed), removal(controller('replicaset-controller')), contextOf()).type).toBe('withdraw');
  });
});

describe('upkeep of a hold', () => {
  const orphan = (hold) =>
    pod('a', {
      gate: false,
      owner: null,
      labels: {},
      hold: { withdrawnBy: 'label', removedLabels: { app: 'api' }, owner: { name: 'api-abc' }, ...hold },
    });
  const unrouted = routing(['b']);

  // prettier-ignore
  test.each([
    ['still routed', withdrawn(), [], undefined],
    ['newly unrouted', withdrawn(), unrouted, { type: 'note-routing', unroutedAt: NOW }],
    ['routed again', withdrawn({ unroutedAt: ago(10) }), [], { type: 'note-routing', unroutedAt: undefined }],
    ['abandoned', withdrawn({ requestedAt: ago(120_000) }), [], { type: 'put-back' }],
    ['admitted, and refused by something else', withdrawn({ since: ago(100_000), requestedAt: ago(5000) }), [], { type: 'put-back' }],
    ['settled, with its caller coming back', orphan({ unroutedAt: ago(5000) }), unrouted, undefined],
    ['settled, with nobody coming back', orphan({ unroutedAt: ago(5000), finish: true }), unrouted, { type: 'delete' }],
    ['settling, with nobody coming back', orphan({ unroutedAt: ago(500), finish: true }), unrouted, undefined],
    ['orphaned, and its ReplicaSet gone', orphan({ owner: { name: 'deleted' } }), [], { type: 'delete' }],
  ])('%s', (_, held, more, expected) => {
    const upkeep = upkeepOf(pair(held, more), parsed(held), holdOf(parsed(held)), true, contextOf());
    expect(upkeep).toEqual(expected && expect.objectContaining(expected));
  });

  test('whose rule is no longer enforced', () => {
    const held = parsed(withdrawn());
    expect(upkeepOf(pair(), held, holdOf(held), false, contextOf()).type).toBe('put-back');
  });
});

test('Services are protected for what depends on them, or by annotation', () => {
  const target = (name) => ({ service: { namespace: 'monitoring', name } });
  const dns = { ...service(), metadata: { namespace: 'kube-system', name: 'kube-dns' } };
  const hooks = (kind, name, backend) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind,
    metadata: { name },
    webhooks: [{ name, clientConfig: target(backend) }],
  });
  const view = viewOf([
    apiService,
    dns,
    ['api', 'validator', 'mutator', 'converter', 'guard', 'plain'].map((name) => service({ name })),
    service({ name: 'chosen', annotations: { 'kube-interlock.dev/protect': 'true' } }),
    hooks('ValidatingWebhookConfiguration', 'policy', 'validator'),
    hooks('MutatingWebhookConfiguration', 'sidecars', 'mutator'),
    hooks('ValidatingWebhookConfiguration', 'kube-interlock', 'guard'),
    {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'widgets' },
      spec: { conversion: { webhook: { clientConfig: target('converter') } } },
    },
  ]);
  const found = [...protectedServices(view).values()]
    .flat()
    .map(({ service, gated }) => [service.metadata.name, gated]);
  expect(Object.fromEntries(found)).toEqual({
    'kube-dns': false,
    api: true,
    validator: true,
    mutator: true,
    converter: true,
    chosen: true,
  });
});

describe('check', () => {
  const check = (view) =>
    [endpointWithdrawal, lastBackend]
      .flatMap((rule) => rule.check(view, contextOf()))
      .map(({ severity, message, remedy }) => `${severity}: ${message} ${remedy}`);

  test.each([
    ['a healthy Service', pair(), []],
    ['a Local policy with no preStop hook', pair(local, sleeping('b')), [/^info: .*keeps a serving.*preStop sleep/]],
    ['a Local policy with preStop hooks', pair(local, sleeping('a'), sleeping('b')), []],
    ['a route to a pod that is gone', alone(routing(['a', 'b'])), [/^error: .*pod b is gone/]],
    ['a route to an old address', pair(pod('b', { ip: '198.51.100.7' })), [/^error: .*now has 198.51.100.7/]],
    ['no ready backend', alone(pod('a', { ready: false }), routing([])), [/^error: .*no ready backend/]],
    [
      'a pod that cannot be withdrawn',
      pair(pod('a', { gate: false, owner: 'StatefulSet' })),
      [/^info: .*Restart to protect/],
    ],
    [
      'a settle with no unit',
      pair(service({ annotations: { 'kube-interlock.dev/settle': '15' } })),
      [/^warning: .*not a duration/],
    ],
  ])('%s', (_, view, expected) => {
    expect(check(view)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });
});
