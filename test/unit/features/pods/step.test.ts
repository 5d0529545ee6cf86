import { describe, expect, test } from 'vitest';
import { hasSurplus } from '../../../../src/features/pods/backends.ts';
import { endpointWithdrawal } from '../../../../src/features/pods/rules/endpoint-withdrawal.ts';
import { lastBackend } from '../../../../src/features/pods/rules/last-backend.ts';
import { nextStep } from '../../../../src/features/pods/step.ts';
import {
  ago,
  alone,
  apiService,
  budget,
  claim,
  deployment,
  kubeProxy,
  namespace,
  node,
  pair,
  pod,
  policy,
  removal,
  routing,
  service,
  withdrawn,
} from '../../../support/pods.ts';
import { contextOf, NOW, viewOf } from '../../../support/view.ts';

const as = (username, groups = []) => ({ by: 'delete', actor: { username, groups } });
const controller = (name) => as(`system:serviceaccount:kube-system:${name}`);
const onApp = { matchLabels: { app: 'api' } };
const mounting = pod('a', { volumes: [{ persistentVolumeClaim: { claimName: 'data' } }] });
const closed = budget({ disruptionsAllowed: 0, desiredHealthy: 2, currentHealthy: 2, expectedPods: 2 });
const local = service({ externalTrafficPolicy: 'Local' });
const sleeping = (name) => pod(name, { containers: [{ lifecycle: { preStop: { sleep: { seconds: 10 } } } }] });
const proxied = (...more) =>
  pair(withdrawn({ unroutedAt: ago(1000) }), routing(['b']), service({ clusterIP: '192.0.2.10' }), more);
const single = (spec, desiredHealthy = 1) =>
  budget({ disruptionsAllowed: 0, desiredHealthy, currentHealthy: 1, expectedPods: 1 }, spec);
const detached = (hold) =>
  pod('a', { owner: 'Deployment', hold: { detached: true, owner: { name: 'api-abc' }, ...hold } });
const overQuota = deployment({
  conditions: [{ type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate', message: 'exceeded quota' }],
});
const refusing = { 'kube-interlock.dev/last-backend': 'refuse' };
const recreated = deployment({ strategy: { type: 'Recreate' } });
const surge = { 'kube-interlock.dev/surge': 'true' };
const unprotected = service({ annotations: { 'kube-interlock.dev/protect': 'false' } });
const open = { disruptionsAllowed: 1, desiredHealthy: 1, currentHealthy: 2, expectedPods: 2 };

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
    ['the only one, under minAvailable: 1', alone(single({ minAvailable: 1 })), { type: 'replace', detach: true }],
    ['the only one, under minAvailable: 50%', alone(single({ minAvailable: '50%' })), { type: 'replace', detach: true }],
    ['the only one, under minAvailable: 2', alone(single({ minAvailable: 2 }, 2)), { type: 'budget' }],
    ['the only one, under minAvailable: 100%', alone(single({ minAvailable: '100%' })), { type: 'budget' }],
    ['the only one, under maxUnavailable: 0', alone(single({ maxUnavailable: 0 })), { type: 'budget' }],
    ['detached and replaced, when maxUnavailable: 0 comes', pair(detached(), budget({ ...open, expectedPods: 1 }, { maxUnavailable: 0 })), { type: 'budget' }],
    ['detached past maxWait, under a budget that would refuse', alone(detached({ since: ago(90_000) }), single({ minAvailable: 1 })), { type: 'replace', detach: false }],
    ['withdrawn by label, when its budget comes to need it', pair(withdrawn({ withdrawnBy: 'label', unroutedAt: ago(5000) }), routing(['b']), budget({ desiredHealthy: 2, currentHealthy: 1, expectedPods: 2 })), { type: 'budget' }],
    ["ready and not yet routed, while a sibling's withdrawal has used up the budget", pair(pod('b', { hold: { withdrawnBy: 'gate' } }), routing(['b']), budget(open)), { type: 'budget' }],
    ['under two budgets', pair(budget(open), budget(open, undefined, 'second')), { type: 'free' }],
    ['detached, with no quota for a replacement', alone(detached(), overQuota), { type: 'irreplaceable', refuse: false }],
    ['irreplaceable, where its Service says refuse', alone(recreated, service({ annotations: refusing })), { type: 'irreplaceable', refuse: true }],
    ['irreplaceable, where its Namespace says refuse', alone(recreated, namespace(refusing)), { refuse: true }],
    ['irreplaceable, where its Service overrules its Namespace', alone(recreated, namespace(refusing), service({ annotations: { 'kube-interlock.dev/last-backend': 'allow' } })), { refuse: false }],
    ['detached past maxWait, where its Service says refuse', alone(detached({ since: ago(90_000) }), service({ annotations: refusing })), { type: 'replace' }],
    ['unprotected, under a closed budget', pair(unprotected, closed), { type: 'free' }],
    ['unprotected, of a Deployment that asks for a surge', pair(unprotected, closed, deployment({ replicas: 2, annotations: surge })), { type: 'surge', detach: true }],
    ['protected, in a Namespace that asks for a surge', pair(closed, namespace(surge)), { type: 'surge', detach: true }],
    ['whose Deployment declines the surge', pair(closed, namespace(surge), deployment({ replicas: 2, annotations: { 'kube-interlock.dev/surge': 'false' } })), { type: 'budget' }],
    ['asking for a surge while a sibling has one', pair(unprotected, closed, namespace(surge), pod('b', { hold: { detached: true } })), { type: 'budget' }],
    ['asking for a surge under maxUnavailable: 0', alone(unprotected, namespace(surge), single({ maxUnavailable: 0 })), { type: 'budget' }],
    ['unprotected, once its surge is ready', pair(unprotected, namespace(surge), detached(), budget(open)), { type: 'free' }],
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

  // prettier-ignore
  test.each([
    ['skips the budget', pair(closed), 'withdraw'],
    ['is withdrawn beside a ready pod that is not routed yet', pair(routing(['a'])), 'withdraw'],
    ['is left to Kubernetes if it is the only backend', alone(closed), 'sole'],
    ['is left to Kubernetes if every backend is going', pair(deployment({ replicas: 0 })), 'sole'],
  ])("in its own controller's scale-down %s", (_, view, type) => {
    expect(nextStep(view, removal(controller('replicaset-controller')), contextOf()).type).toBe(type);
  });

  test.each([
    ['with one pod too many', pair(deployment()), true],
    ['whose spare pod is withdrawn already', pair(deployment(), pod('b', { hold: { withdrawnBy: 'gate' } })), false],
    ['that has been scaled up again', pair(), false],
  ])('of a ReplicaSet %s is surplus: %s', (_, view, surplus) => {
    expect(hasSurplus(view, view.get('Pod', 'monitoring', 'a'))).toBe(surplus);
  });

  test.each([
    [{ uid: 'uid-a' }, 'withdraw'],
    [{ uid: 'stale' }, 'free'],
    [{ resourceVersion: '1' }, 'free'],
  ])('with the precondition %o is %s', (preconditions, type) => {
    expect(nextStep(pair(), removal({ preconditions }), contextOf()).type).toBe(type);
  });

  test('is refused by the setting pods.lastBackend', () => {
    const context = contextOf({ pods: { lastBackend: 'refuse' } });
    expect(lastBackend.judge(alone(recreated), removal(), context)).toMatchObject([{ verdict: 'deny' }]);
  });
});

describe('check', () => {
  const check = (view) =>
    [endpointWithdrawal, lastBackend]
      .flatMap((rule) => rule.check(view, contextOf()))
      .map(({ severity, message, remedy }) => `${severity}: ${message} ${remedy}`);

  test.each([
    ['a healthy Service', pair(), []],
    [
      'backends that share a Node',
      pair(pod('b', { node: 'node-of-a' }), node('node-of-a'), node('other')),
      [/^warning: .*node-of-a/],
    ],
    ['backends on the only Node', pair(pod('b', { node: 'node-of-a' }), node('node-of-a')), []],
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
  ])('%s', (_, view, expected) => {
    expect(check(view)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });
});
