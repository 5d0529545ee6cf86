import { describe, expect, test } from 'vitest';
import { inventoryOf } from '../../../../src/features/api-address/inventory.ts';
import { Store } from '../../../../src/kube/store.ts';
import { apiAddress } from '../../../../src/features/api-address/rules/api-address.ts';
import { ADMIN, contextOf, parsed, viewOf } from '../../../support/view.ts';
import * as f from './fixtures.ts';

const { API, OLD } = f;
const settled = [f.kubeadm('api.example.test'), f.clusterInfo(API)];
const oldIsGone = f.probed({ [API]: 'good', [OLD]: 'no-such-host' });
const bothWork = f.probed({ [API]: 'good', [OLD]: 'good' });

describe('check', () => {
  const check = (objects, options, config) => apiAddress.check(viewOf(objects, options), contextOf(config));
  const twoClusters = (current) =>
    JSON.stringify({
      'current-context': current,
      contexts: [
        { name: 'a', context: { cluster: 'a' } },
        { name: 'b', context: { cluster: 'b' } },
      ],
      clusters: [
        { name: 'a', cluster: { server: OLD } },
        { name: 'b', cluster: { server: API } },
      ],
    });
  const edited = f.proxy(API, f.writtenBy('kubectl-edit', '2026-01-05T11:00:00Z'));
  const early = [f.daemonSet('kube-proxy'), f.proxyPod('a', '2026-01-05T10:00:00Z')];
  const halted = f.proxy(
    API,
    f.recorded({ phase: 'halted', failed: { at: '2026-01-05T11:01:00.019Z', nodes: ['a'] } }),
  );
  const formerly = { formerly: { 'configmap/kube-system/kube-proxy': OLD } };

  test.each([
    ['case and a trailing slash', [f.proxy('HTTPS://API.example.test:6443/'), settled], {}, /^nothing/],
    [
      'the default port',
      [f.proxy('https://api.example.test'), f.kubeadm('api.example.test:443'), f.cilium('api.example.test')],
      {},
      /^nothing/,
    ],
    [
      'IPv6 spellings',
      [f.proxy('https://[2001:DB8:0:0::1]:6443'), f.kubeadm('2001:db8::1'), f.calico('2001:db8::0001', '6443')],
      {},
      /^nothing/,
    ],
    ['another port', [f.proxy('https://api.example.test'), settled], {}, /^warning: .*example.test, but .*6443/],
    ['loopback proxies', [f.proxy('https://[::1]:6443'), f.cilium('localhost', '7445'), settled], {}, /^nothing/],
    ['a per-node variable', [f.cilium('$(HOST_IP)', '6443'), settled], {}, /^nothing/],
    [
      'Cilium, unprobed',
      [f.cilium('old.example.test', '6443'), settled],
      {},
      /^warning: .*old.example.test.*not probed/,
    ],
    ['Calico, dead', [f.calico('old.example.test', '6443'), settled], oldIsGone, /^error: .*no such host/],
    [
      'the chosen name, unknown only to the probe',
      [f.kubeadm('old.example.test'), f.node(1)],
      oldIsGone,
      /^warning: .*Every kubelet still reports/,
    ],
    [
      'the chosen name, with kubelets silent',
      [f.kubeadm('old.example.test'), f.node(1), f.node(2, 'Unknown')],
      oldIsGone,
      /^error: .*1 of 2 kubelets stopped/,
    ],
    ['a second address that works', [f.proxy(OLD), settled], bothWork, /^warning: .*works today/],
    ['no copy that is believed', [f.proxy(OLD), f.cilium('api.example.test', '6443')], {}, /^warning/],
    ['the current context', [f.proxyText(twoClusters('b')), settled], {}, /^nothing/],
    ['the other context', [f.proxyText(twoClusters('a')), settled], {}, /^warning: .*old.example.test/],
    ['no current context', [f.proxyText(twoClusters('')), settled], {}, /^error: .*several clusters/],
    ['broken YAML', [f.proxyText('a: [\nb'), settled], {}, /^error: .*not valid YAML/],
    ['plain HTTP', [f.proxy('http://api.example.test:6443'), settled], {}, /^error: .*only HTTPS/],
    [
      'a name the certificate lacks',
      [f.proxy(OLD), settled],
      f.probed({ [OLD]: { result: 'wrong-name', names: ['a.test', 'b.test'] } }),
      /only a.test and b.test/,
    ],
    ['pods older than the change', [edited, early, settled], {}, /^warning: 1 pod, on a, started before/],
    [
      'pods on a dead address',
      [edited, early, settled],
      f.probed({ [OLD]: 'refused' }, formerly),
      /^error: 1 pod.*old.example.test/,
    ],
    [
      'pods newer than the change',
      [edited, early[0], f.proxyPod('a', '2026-01-05T11:00:00Z'), settled],
      {},
      /^nothing/,
    ],
    [
      'a pod that halted a repair',
      [halted, early[0], f.proxyPod('a', '2026-01-05T11:00:05Z'), settled],
      {},
      /^warning: a repair halted.* on a,/,
    ],
    [
      'its replacement, from the same second',
      [halted, early[0], f.proxyPod('a', '2026-01-05T11:01:00Z'), settled],
      {},
      /^nothing/,
    ],
    ['a pod that did reach it', [halted, early[0], f.proxyPod('b', '2026-01-05T11:00:05Z'), settled], {}, /^nothing/],
  ])('%s', (_, objects, options, expected) => expect(f.summary(check(objects, options))).toMatch(expected));

  test('a declared address that fails is reported, and no other takes its place', () => {
    const context = contextOf({ apiAddress: { server: OLD } });
    const view = viewOf(settled, oldIsGone);
    expect(f.summary(apiAddress.check(view, context))).toMatch(/^error: the setting apiAddress.server declares/);
    expect(inventoryOf(view, context).wanted).toBeUndefined();
  });

  test('the wanted address is the first that is set, and no other takes its place when it fails', () => {
    const view = viewOf(
      [f.kubeadm('old.example.test'), f.clusterInfo(API), f.proxy('https://127.0.0.1:6443')],
      oldIsGone,
    );
    const { wanted, rows } = inventoryOf(view, contextOf());
    expect(wanted).toBeUndefined();
    expect(
      inventoryOf(viewOf([f.kubeadm('old.example.test'), f.clusterInfo(API)], bothWork), contextOf()).wanted,
    ).toEqual({ url: OLD, source: 'configmap/kube-system/kubeadm-config' });
    expect(rows.map(({ result }) => result)).toEqual(['local-proxy', 'no-such-host', 'good', 'not-probed']);
  });

  test('a writer that keeps reverting is named', () => {
    const copy = f.proxy(OLD, { ...f.recorded({ writes: 2 }), ...f.writtenBy('argocd-controller') });
    expect(check([copy, settled], oldIsGone)[0].remedy).toContain('argocd-controller keeps writing');
  });

  test("a workload cluster goes by its Cluster, not by the guard's own declared address", () => {
    const workload = { management: viewOf([f.cluster('api.example.test')]), namespace: 'default', name: 'prod' };
    const context = { ...contextOf({ apiAddress: { server: OLD } }), workload };
    const [finding] = apiAddress.check(viewOf([f.proxy(OLD)]), context);
    expect(finding.message).toContain(`cluster/default/prod says ${API}`);
    expect(finding.remedy).toContain('repair --cluster default/prod');
  });
});

describe('a write to a copy', () => {
  const named = (name) => f.proxyText(f.kubeconfig(API, `tls-server-name: ${name}`));
  const wrongName = {
    evidence: { addresses: { probes: [{ url: API, serverName: 'x.test', result: 'wrong-name', names: [] }] } },
  };
  test.each([
    ['to a dead address', f.proxy(API), f.proxy(OLD), oldIsGone, /^deny: .*no such host/],
    ['that creates it with one', undefined, f.cilium('old.example.test', '6443'), oldIsGone, /^deny/],
    ['to a working address', f.proxy(API), f.proxy(OLD), bothWork, /^nothing/],
    ['that leaves a dead address alone', f.proxy(OLD), f.proxy(`${OLD}/`), oldIsGone, /^nothing/],
    ['to loopback', f.proxy(API), f.proxy('https://localhost:6443'), {}, /^nothing/],
    ['to an unprobed address', f.proxy(API), f.proxy(OLD), {}, /^unknown/],
    ['to the wanted address, unprobed', f.proxy(OLD), f.proxy(API), {}, /^nothing/],
    ['to an address that times out', f.proxy(API), f.proxy(OLD), f.probed({ [OLD]: 'timeout' }), /^deny/],
    [
      "to the others' address, with DNS down",
      f.proxy(OLD),
      f.proxy(API),
      f.probed({ [API]: { result: 'no-such-host', code: 'EAI_AGAIN' } }),
      /^unknown/,
    ],
    [
      'to the chosen name, which only the hosts resolve',
      f.proxy(OLD),
      f.proxy(API),
      f.probed({ [API]: { result: 'no-such-host', code: 'ENOTFOUND' } }),
      /^unknown/,
    ],
    ['to plain HTTP', f.proxy(API), f.proxy('http://api.example.test'), {}, /^deny/],
    ['to no URL', f.kubeadm('api.example.test'), f.kubeadm('api example'), {}, /^deny: .*not a URL/],
    [
      'to a server name that is not covered',
      f.proxy(API),
      named('x.test'),
      wrongName,
      /^deny: .*does not cover x.test/,
    ],
    ['that breaks the YAML', f.proxy(API), f.proxyText('{'), {}, /^deny: .*YAML/],
    ['that leaves it broken', f.proxyText('['), f.proxyText('{'), {}, /^nothing/],
    ['that drops the kubeconfig', f.proxy(API), { ...f.proxy(API), data: {} }, {}, /^deny: .*gone/],
    [
      'that loses its context',
      f.proxy(API),
      f.proxyText(f.kubeconfig(API).replace('context: default', 'context: x')),
      {},
      /^deny: .*context/,
    ],
    [
      'that rolls a repair back',
      f.proxy(API, f.recorded({ phase: 'canary' })),
      f.proxy(OLD, f.recorded({ phase: 'rolled-back' })),
      oldIsGone,
      /^nothing/,
    ],
    [
      'that only claims to',
      f.proxy(API, f.recorded()),
      f.proxy(OLD, f.recorded({ phase: 'rolled-back' })),
      oldIsGone,
      /^deny/,
    ],
    [
      "to Cluster API's Secret",
      f.secret(f.kubeconfig(API)),
      f.secret(f.kubeconfig(OLD)),
      oldIsGone,
      /^deny: .*secret\/default\/prod-kubeconfig/,
    ],
  ])('%s', (_, before, after, options, expected) => {
    expect(f.summary(apiAddress.judge(viewOf(settled, options), f.write(before, after), contextOf()))).toMatch(
      expected,
    );
  });
});

describe('certificate names', () => {
  const judge = (copies, before, after, certSANs = []) => {
    const view = viewOf([f.cluster('api.example.test'), f.controlPlane(certSANs)]);
    view.workloads.set('default/prod', copies ? viewOf(copies) : new Store());
    return f.summary(apiAddress.judge(view, f.write(before, after), contextOf()));
  };
  const [listed, unlisted] = [f.controlPlane(['OLD.example.test']), f.controlPlane([])];
  const [here, there] = [f.cluster('api.example.test'), f.cluster('new.example.test')];
  test.each([
    ['a name in use', [[f.proxy(OLD)], listed, unlisted], /^deny: .*old.example.test.*kube-proxy/],
    [
      "a loopback proxy's name",
      [[f.proxy('https://localhost:6443')], f.controlPlane(['localhost']), unlisted],
      /^deny/,
    ],
    ['a name that nothing uses', [[f.proxy(API)], listed, unlisted], /^nothing/],
    ['a name that a wildcard covers', [[f.proxy(OLD)], listed, f.controlPlane(['*.example.test'])], /^nothing/],
    ['a name that the endpoint covers', [settled, f.controlPlane(['api.example.test']), unlisted], /^nothing/],
    ['a name, with the cluster unread', [undefined, listed, unlisted], /^unknown/],
    ['an endpoint in use', [settled, here, there], /^deny: .*api.example.test/],
    ['an endpoint, with the cluster unread', [undefined, here, there], /^deny: .*kubelet/],
    ['an endpoint that stays listed', [settled, here, there, ['api.example.test']], /^nothing/],
    ['an endpoint that every copy has left', [[f.kubeadm('new.example.test')], here, there], /^warn: .*kubelets/],
    ['the first endpoint', [settled, f.cluster(''), here], /^nothing/],
  ])('%s', (_, args, expected) => expect(judge(...args)).toMatch(expected));
});

describe('removing a host', () => {
  const hosts = (size) => [1, 2, 3].slice(0, size).flatMap((index) => [f.node(index), f.machine(index)]);
  const PINNED = 'https://192.0.2.1:6443';
  const pinnedProxy = [f.proxy(PINNED), f.daemonSet('kube-proxy')];
  const deleteMachine = (raw) => ({ step: 'delete-machine', machine: parsed(raw) });
  const cordon = { step: 'cordon', node: parsed(f.node(1)) };
  const floating = f.machine(1, ['192.0.2.100']);
  test.each([
    [
      'that a copy points at',
      [hosts(3), f.proxy(PINNED)],
      deleteMachine(f.machine(1)),
      {},
      /^deny: configmap\/kube-system\/kube-proxy points at cp-1/,
    ],
    ['by its name', [hosts(3), f.cilium('CP-1', '6443')], cordon, {}, /^deny: daemonset/],
    [
      'by a name that resolves to it alone',
      [hosts(3), f.proxy(OLD), f.daemonSet('kube-proxy')],
      cordon,
      f.probed({ [OLD]: { result: 'good', resolved: ['192.0.2.1'] } }),
      /^deny/,
    ],
    [
      'by a name that resolves to others too',
      [hosts(3), f.proxy(OLD)],
      cordon,
      f.probed({ [OLD]: { result: 'good', resolved: ['192.0.2.1', '192.0.2.2'] } }),
      /^nothing/,
    ],
    ['another host', [hosts(3), f.proxy(PINNED)], deleteMachine(f.machine(2)), {}, /^nothing/],
    ['a cordon that only holds up joins', [hosts(3), f.kubeadm('192.0.2.1:6443')], cordon, {}, /^warn/],
    ['a deletion that ends them', [hosts(3), f.kubeadm('192.0.2.1:6443')], deleteMachine(f.machine(1)), {}, /^deny/],
    ['a cordon that kube-proxy would feel', [hosts(3), pinnedProxy], cordon, {}, /^deny/],
    ['a cordon, where only its ConfigMap is left', [hosts(3), f.proxy(PINNED)], cordon, {}, /^warn/],
    ['a cordon with two hosts', [hosts(2), pinnedProxy], cordon, {}, /^warn/],
    ['that is dead already', [hosts(3), pinnedProxy], cordon, f.probed({ [PINNED]: 'refused' }), /^warn/],
    [
      'that holds a floating address for now',
      [hosts(3), floating, f.cluster('192.0.2.100')],
      deleteMachine(floating),
      {},
      /^nothing/,
    ],
  ])('%s', (_, objects, removal, options, expected) => {
    const change = { type: 'remove-host', actor: ADMIN, ...removal };
    expect(f.summary(apiAddress.judge(viewOf(objects, options), change, contextOf()))).toMatch(expected);
  });
});
