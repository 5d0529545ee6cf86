import { describe, expect, test } from 'vitest';
import { nextStep } from '../../../../src/features/pods/eviction/step.ts';
import { endpointWithdrawal } from '../../../../src/features/pods/rules/endpoint-withdrawal.ts';
import { lastBackend } from '../../../../src/features/pods/rules/last-backend.ts';
import {
  ago,
  alone,
  apiService,
  askedBefore,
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
  sleeping,
  withdrawn,
  workload,
} from '../../../support/pods.ts';
import { contextOf, NOW, viewOf } from '../../../support/view.ts';

const as = (username, groups = []) => ({ actor: { username, groups } });
const controller = (name) => as(`system:serviceaccount:kube-system:${name}`);
const onApp = { matchLabels: { app: 'api' } };
const mounting = pod('a', { volumes: [{ persistentVolumeClaim: { claimName: 'data' } }] });
const closed = budget({ disruptionsAllowed: 0, desiredHealthy: 2, currentHealthy: 2, expectedPods: 2 });
const local = service({ externalTrafficPolicy: 'Local' });
const hooked = (preStop) => pod('a', { containers: [{ lifecycle: { preStop } }] });
const cordoned = node('node-of-a', { unschedulable: true });
const trio = (...more) => pair(withdrawn({}, 'b'), pod('c'), routing(['a', 'c']), more);
const second = (spec, routed) => [service({ name: 'edge', ...spec }), routing(routed, routed, 'edge')];
const twoLabels = { app: 'api', tier: 'x' };
const selectedByTwo = [
  service({ selector: twoLabels }),
  pod('a', { labels: twoLabels }),
  pod('b', { labels: twoLabels }),
];
const askedFor = (asked, ...more) => alone(pod('a', { annotations: askedBefore(asked) }), more);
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
    ['routed, with a sibling', pair(), { type: 'withdraw', labels: ['app'] }],
    ['routed in a slice only', pair(routing(['b'], ['a', 'b'])), { type: 'withdraw' }],
    ['not routed', pair(routing(['b'])), { type: 'free' }],
    ['opted out', pair(service({ annotations: { 'kube-interlock.dev/protect': 'false' } })), { type: 'free' }],
    ['terminating', pair(pod('a', { terminating: true })), { type: 'free' }],
    ['finished', pair(pod('a', { phase: 'Succeeded' })), { type: 'free' }],
    ['a mirror pod', pair(pod('a', { annotations: { 'kubernetes.io/config.mirror': 'x' } })), { type: 'free' }],
    ['in a terminating namespace', pair({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'monitoring', deletionTimestamp: ago(0) } }), { type: 'free' }],
    ['behind publishNotReadyAddresses', pair(service({ publishNotReadyAddresses: true })), { type: 'withdraw' }],
    ["a StatefulSet's", pair(pod('a', { owner: 'StatefulSet' })), { type: 'unwithdrawable' }],
    ['with no sleep, and a policy selects it', pair(pod('a'), policy({ podSelector: onApp })), { type: 'unwithdrawable' }],
    ["with no sleep, and another namespace's policy admits it", pair(pod('a'), policy({ ingress: [{ from: [{ namespaceSelector: {}, podSelector: onApp }] }] }, 'db')), { type: 'unwithdrawable' }],
    ["with no sleep, and another namespace's policy selects its own pods", pair(pod('a'), policy({ podSelector: onApp }, 'db')), { type: 'withdraw' }],
    ['with no sleep, and a label to spare', pair(service({ selector: { app: 'api', tier: 'x' } }), pod('a', { labels: { app: 'api', tier: 'x' } }), pod('b', { labels: { app: 'api', tier: 'x' } }), policy({ podSelector: onApp })), { labels: ['tier'] }],
    ['with a sleep', pair(sleeping('a')), { type: 'sleeps' }],
    ['with a hand-written sleep', pair(hooked({ exec: { command: ['/bin/sh', '-c', 'sleep 5; nginx -s quit'] } })), { type: 'sleeps' }],
    ['with a hook that does not sleep', pair(hooked({ exec: { command: ['nginx', '-s', 'quit'] } })), { type: 'withdraw' }],
    ['with a sleep, and the only one', alone(sleeping('a')), { type: 'replace', detach: true }],
    ['with a sleep, beside a terminating sibling', pair(sleeping('a'), sleeping('b', { terminating: true })), { type: 'replace' }],
    ['with no sleep, under Recreate', pair(deployment({ replicas: 2, strategy: { type: 'Recreate' } })), { type: 'unwithdrawable' }],
    ["with no sleep, and its Node's last backend of an unprotected Local Service", pair(second({ externalTrafficPolicy: 'Local' }, ['a', 'b'])), { type: 'unwithdrawable', why: expect.stringContaining('Service edge') }],
    ['with no sleep, and the last backend of an unprotected Service', pair(second({}, ['a'])), { type: 'unwithdrawable', why: expect.stringContaining('Service edge') }],
    ['with no sleep, and one of two backends of an unprotected Service', pair(second({}, ['a', 'b'])), { type: 'withdraw' }],
    ['with no sleep, and a label that the Local Service does not use', pair(selectedByTwo, second({ externalTrafficPolicy: 'Local' }, ['a', 'b'])), { labels: ['tier'] }],
    ['beside a withdrawn sibling, outside a drain', trio(), { type: 'blocked' }],
    ['beside a withdrawn sibling, on a cordoned Node', trio(cordoned), { type: 'withdraw' }],
    ['beside a withdrawn sibling, on a Node that Karpenter drains', trio(node('node-of-a', { taints: [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }] })), { type: 'withdraw' }],
    ['the only one, first asked for longer ago than maxWait', askedFor(), { type: 'overdue' }],
    ['the only one, asked for within maxWait', askedFor({ since: ago(60_000) }), { type: 'replace', since: NOW - 60_000 }],
    ['the only one, asked for by another caller', askedFor({ caller: 'someone' }), { type: 'replace', since: NOW }],
    ['the only one, last asked for 15 minutes ago', askedFor({ requestedAt: ago(900_000) }), { type: 'replace', since: NOW }],
    ['the only one, asked for in a drain that is still on', askedFor({ cordoned: true }, cordoned), { type: 'overdue' }],
    ['the only one, asked for before its Node was uncordoned', askedFor({ cordoned: true }), { type: 'replace', since: NOW }],
    ["the only one under Recreate, beside a finished Job's pod", alone(recreated, pod('b', { owner: 'Job', phase: 'Succeeded', ready: false })), { type: 'irreplaceable' }],
    ["a StatefulSet's last, whose sibling has yet to be made again", alone(pod('a', { owner: 'StatefulSet' }), workload('StatefulSet', { replicas: 2 })), { type: 'replace', detach: false }],
    ['withdrawn by the gate of an earlier release', pair(pod('a', { gate: true, ready: false, hold: { withdrawnBy: 'gate', unroutedAt: ago(1000) } }), routing(['b'])), { type: 'settled' }],
    ['under a closed budget', pair(closed), { type: 'budget' }],
    ["under a budget that has not seen a sibling's withdrawal", pair(withdrawn({}, 'c'), budget({ disruptionsAllowed: 1, desiredHealthy: 2, currentHealthy: 3, expectedPods: 3 })), { type: 'budget' }],
    ['the only one', alone(), { type: 'replace', detach: true }],
    ['whose sibling is withdrawn', pair(withdrawn({}, 'b')), { type: 'replace', detach: true }],
    ['whose sibling is routed in Endpoints only', pair(routing(['a', 'b'], ['a'])), { type: 'replace' }],
    ['whose sibling is starting', alone(pod('b', { ready: false, age: 1000 })), { type: 'replace', detach: false }],
    ['the only one, under Recreate', alone(deployment({ strategy: { type: 'Recreate' } })), { type: 'irreplaceable' }],
    ['the only one, with no surge', alone(deployment({ strategy: { rollingUpdate: { maxSurge: '0%' } } })), { type: 'irreplaceable' }],
    ['the only one, with a single-writer volume', alone(mounting, claim('ReadWriteOnce')), { type: 'irreplaceable' }],
    ['the only one, with a shared volume', alone(mounting, claim('ReadWriteMany')), { type: 'replace', detach: true }],
    ["a StatefulSet's last, whose sibling will be back", alone(pod('a', { owner: 'StatefulSet' }), pod('b', { owner: 'StatefulSet', terminating: true })), { type: 'replace', detach: false }],
    ['the only one, past maxWait', alone(pod('a', { hold: { since: ago(90_000) } })), { type: 'overdue' }],
    ['withdrawn and still routed', pair(withdrawn()), { type: 'unrouting' }],
    ['just unrouted', pair(withdrawn({ unroutedAt: ago(400) }), routing(['b'])), { type: 'settling', leftMs: 600 }],
    ['settled', pair(withdrawn({ unroutedAt: ago(1000) }), routing(['b'])), { type: 'settled' }],
    ['settling for as long as its Service asks', pair(withdrawn({ unroutedAt: ago(1000) }), routing(['b']), service({ annotations: { 'kube-interlock.dev/settle': '15s' } })), { leftMs: 14_000 }],
    ['settling until kube-proxy has synced', proxied(), { type: 'settling', leftMs: 1000 }],
    ["settling under kubeadm's kube-proxy defaults", proxied(kubeProxy('iptables:\n  minSyncPeriod: 0s\n  syncPeriod: 30s')), { leftMs: 1000 }],
    ['settling under a slower kube-proxy', proxied(kubeProxy('ipvs:\r\n  minSyncPeriod: 0s\r\niptables:\r\n  minSyncPeriod: "10s" # 5000 Services\r\n')), { leftMs: 10_000 }],
    ['settled behind a headless Service', proxied(service({ clusterIP: 'None' })), { type: 'settled' }],
    ["its Node's last backend under an external Local policy", pair(local), { type: 'unwithdrawable', why: expect.stringContaining('is Local') }],
    ["its Node's last backend under an internal Local policy", pair(service({ internalTrafficPolicy: 'Local' })), { type: 'unwithdrawable', why: expect.stringContaining('is Local') }],
    ['under a Local policy, beside another backend', pair(local, pod('b', { node: 'node-of-a' })), { type: 'withdraw' }],
    ['under a Local policy, beside a withdrawn backend', pair(local, pod('b', { node: 'node-of-a', hold: { withdrawnBy: 'label' } }), pod('c'), routing(['a', 'b', 'c'])), { type: 'unwithdrawable', why: expect.stringContaining('is Local') }],
    ['the only one, under a Local policy', alone(local), { type: 'replace', detach: true }],
    ['the only one, under minAvailable: 1', alone(single({ minAvailable: 1 })), { type: 'replace', detach: true }],
    ['the only one, under minAvailable: 50%', alone(single({ minAvailable: '50%' })), { type: 'replace', detach: true }],
    ['the only one, under minAvailable: 2', alone(single({ minAvailable: 2 }, 2)), { type: 'budget' }],
    ['the only one, under minAvailable: 100%', alone(single({ minAvailable: '100%' })), { type: 'budget' }],
    ['the only one, under maxUnavailable: 0', alone(single({ maxUnavailable: 0 })), { type: 'budget' }],
    ['detached and replaced, when maxUnavailable: 0 comes', pair(detached(), budget({ ...open, expectedPods: 1 }, { maxUnavailable: 0 })), { type: 'budget' }],
    ['detached past maxWait, under a budget that would refuse', alone(detached({ since: ago(90_000) }), single({ minAvailable: 1 })), { type: 'replace', detach: false }],
    ['withdrawn by label, when its budget comes to need it', pair(withdrawn({ withdrawnBy: 'label', unroutedAt: ago(5000) }), routing(['b']), budget({ desiredHealthy: 2, currentHealthy: 1, expectedPods: 2 })), { type: 'budget' }],
    ["ready and not yet routed, while a sibling's withdrawal has used up the budget", pair(withdrawn({}, 'b'), routing(['b']), budget(open)), { type: 'budget' }],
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
    ["a copy that carries another pod's hold", pair(pod('a', { hold: { withdrawnBy: 'label', uid: 'other' } })), { type: 'withdraw' }],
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

describe('a DELETE of the only pod', () => {
  const verdictsOn = (view, more) => {
    const deletion = removal({ by: 'delete', pod: view.get('Pod', 'monitoring', 'a'), ...more });
    return [endpointWithdrawal, lastBackend]
      .flatMap((rule) => rule.judge(view, deletion, contextOf()))
      .map(({ verdict }) => verdict);
  };
  const kept = service({ annotations: refusing });

  test.each([
    ['by default', alone(), {}, []],
    ['under refuse, by a person', alone(kept), {}, ['deny']],
    ["under refuse, by OpenShift's administrator", alone(kept), as('system:admin'), ['deny']],
    ['under refuse, forced', alone(kept), { forced: true }, []],
    ['under refuse, in a collection', alone(kept), { by: 'delete-collection' }, []],
    ['under refuse, by its controller', alone(kept), controller('replicaset-controller'), []],
    ['under refuse, by an operator', alone(kept), as('system:serviceaccount:db:operator'), []],
    ['under refuse, when it is not ready', alone(kept, pod('a', { ready: false })), {}, []],
    ['under refuse, once it has a sibling', pair(kept), {}, []],
  ])('%s', (_, view, more, verdicts) => {
    expect(verdictsOn(view, more)).toEqual(verdicts);
  });
});

describe('check', () => {
  const check = (view) =>
    [endpointWithdrawal, lastBackend]
      .flatMap((rule) => rule.check(view, contextOf()))
      .filter(({ severity }) => severity !== 'info')
      .map(({ severity, message, remedy }) => `${severity}: ${message} ${remedy}`);

  test.each([
    ['a healthy Service', pair(), []],
    [
      'backends that share a Node',
      pair(pod('b', { node: 'node-of-a' }), node('node-of-a'), node('other')),
      [/^warning: .*node-of-a/],
    ],
    ['backends on the only Node', pair(pod('b', { node: 'node-of-a' }), node('node-of-a')), []],
    ['a route to a pod that is gone', alone(routing(['a', 'b'])), [/^error: .*pod b is gone/]],
    ['a route to an old address', pair(pod('b', { ip: '198.51.100.7' })), [/^error: .*now has 198.51.100.7/]],
    ['no ready backend', alone(pod('a', { ready: false }), routing([])), [/^error: .*no ready backend/]],
  ])('%s', (_, view, expected) => {
    expect(check(view)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });
});
