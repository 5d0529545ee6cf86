import { expect, test } from 'vitest';
import { AddressObserver } from '../../../../src/features/api-address/repair/observer.ts';
import { planRepairs } from '../../../../src/features/api-address/repair/plan.ts';
import { correct } from '../../../../src/features/api-address/repair/correction.ts';
import { siteOf } from '../../../../src/features/api-address/site.ts';
import { contextOf, NOW, viewOf } from '../../../support/view.ts';
import * as f from './fixtures.ts';

const { API, OLD } = f;
const wanted = f.kubeadm('api.example.test');
const oldIsGone = { [API]: 'good', [OLD]: 'refused' };
const unresolved = { [API]: 'good', [OLD]: 'no-such-host' };
const HOST = 'https://192.0.2.1:6443';
const declared = { apiAddress: { server: API } };

function plan(objects, results, { config, formerly, corroborated, ...policy } = {}) {
  const site = siteOf(viewOf([wanted, objects], f.probed(results, { formerly, corroborated })), contextOf(config));
  const { repairs, refusals } = planRepairs(site, {
    now: NOW,
    asked: false,
    hasFailedLong: () => true,
    remembered: () => undefined,
    ...policy,
  });
  return [
    ...repairs.map(({ action, copy, to }) => `${action} ${copy.role} to ${to}`),
    ...refusals.map(({ reason }) => reason),
  ].join('\n');
}

const stalePods = [
  f.proxy(API, f.writtenBy('kubectl-edit', '2026-01-05T11:00:00Z')),
  f.daemonSet('kube-proxy'),
  f.proxyPod('cp-1', '2026-01-05T10:00:00Z'),
];
const formerly = { 'configmap/kube-system/kube-proxy': OLD };
const rolledBack = f.proxy(OLD, f.recorded({ phase: 'rolled-back' }));

test.each([
  ['the wanted address', [f.proxy(API)], oldIsGone, {}, /^$/],
  ['a loopback proxy', [f.proxy('https://127.0.0.1:6443')], oldIsGone, { config: declared }, /^$/],
  ['another good address', [f.proxy(OLD)], { [API]: 'good', [OLD]: 'good' }, {}, /^$/],
  [
    'that, with one declared',
    [f.proxy(OLD)],
    { [API]: 'good', [OLD]: 'good' },
    { config: declared },
    /^rewrite kube-proxy/,
  ],
  ['a short failure', [f.proxy(OLD)], oldIsGone, { hasFailedLong: () => false }, /^$/],
  [
    'a long failure',
    [f.proxy(OLD)],
    oldIsGone,
    { corroborated: { [OLD]: true } },
    /^rewrite kube-proxy to https:\/\/api.example.test:6443$/,
  ],
  ...['refused', 'wrong-ca', 'wrong-name'].map((result) => [
    `an address that only the guard finds ${result}`,
    [f.proxy(OLD)],
    { [API]: 'good', [OLD]: result },
    {},
    /nothing shows/,
  ]),
  [
    'a name that only the guard cannot resolve',
    [f.proxy(OLD), f.clusterInfo(OLD)],
    unresolved,
    {},
    /^.*nothing shows.*\n.*nothing shows.*$/,
  ],
  [
    'an address that only the guard cannot reach',
    [f.proxy(OLD)],
    { [API]: 'good', [OLD]: 'timeout' },
    {},
    /nothing shows/,
  ],
  [
    'an address that the guard has no route to',
    [f.proxy(OLD)],
    { [API]: 'good', [OLD]: { result: 'refused', code: 'ENETUNREACH' } },
    {},
    /nothing shows/,
  ],
  ['a name that a pod fails on too', [f.proxy(OLD)], unresolved, { corroborated: { [OLD]: true } }, /^rewrite/],
  [
    'a name that another copy was repaired from',
    [f.proxy(API, f.recorded()), f.clusterInfo(OLD)],
    unresolved,
    {},
    /^rewrite cluster-info/,
  ],
  ['an unresolved name, when asked', [f.proxy(OLD)], unresolved, { asked: true }, /^rewrite/],
  ['pods on a name that only the guard cannot resolve', stalePods, unresolved, { formerly }, /nothing shows/],
  [
    "a failing choice, beside one host's working address",
    [f.proxy(API), f.clusterInfo(HOST)],
    { [API]: 'no-such-host', [HOST]: 'good' },
    { asked: true },
    /^(.*no good address.*\n?){2}$/,
  ],
  ['an unprobed wanted address', [f.proxy(OLD)], { [OLD]: 'refused' }, {}, /no good address/],
  [
    'a wanted address not proved under its server name',
    [f.proxyText(f.kubeconfig(OLD, 'tls-server-name: x.test'))],
    oldIsGone,
    { config: declared },
    /no good address/,
  ],
  ['a kubeconfig that cannot be read', [f.proxyText('[')], oldIsGone, {}, /cannot be read/],
  ['one reversion', [f.proxy(OLD, f.recorded())], oldIsGone, {}, /^rewrite/],
  ['two', [f.proxy(OLD, f.recorded({ writes: 2 }))], oldIsGone, {}, /keeps writing it back/],
  [
    'two, long ago',
    [f.proxy(OLD, f.recorded({ writes: 2, at: '2025-12-01T00:00:00.000Z' }))],
    oldIsGone,
    {},
    /^rewrite/,
  ],
  [
    'a rollback, for every copy',
    [rolledBack, f.clusterInfo(OLD)],
    oldIsGone,
    {},
    /^.*canary could not reach.*\n.*canary could not reach.*$/,
  ],
  ['a rollback, when asked', [rolledBack], oldIsGone, { asked: true }, /^rewrite/],
  ['an unfinished repair', [f.proxy(API, f.recorded({ phase: 'rolling' }))], oldIsGone, {}, /^resume/],
  ['pods on a dead address', stalePods, oldIsGone, { formerly }, /^restart kube-proxy/],
  ['pods on a working one', stalePods, { [API]: 'good', [OLD]: 'good' }, { formerly }, /^$/],
  ['pods behind a cut-off kubelet', [stalePods, f.node(1, 'Unknown')], oldIsGone, { formerly }, /^$/],
])('the plan for %s', (_, objects, results, options, expected) =>
  expect(plan(objects, results, options)).toMatch(expected),
);

const rootCa = f.core('ConfigMap', 'kube-system', 'kube-root-ca.crt', { data: { 'ca.crt': 'a CA' } });
const sourcesAt = (now, config) => ({
  now,
  config: () => contextOf(config).settings,
  client: { kubeConfig: { getCurrentCluster: () => ({}) } },
});
const proberOf = (results) => ({ probe: async (address) => ({ ...address, result: results[address.url] }) });
const { signal } = new AbortController();

test('one good probe starts the count again, and looking sends the API server nothing', async () => {
  let now = 0;
  const results = { ...oldIsGone };
  const observer = new AddressObserver(
    sourcesAt(() => now),
    proberOf(results),
  );
  const view = viewOf([rootCa, wanted, f.proxy(OLD)]);
  const ages = [];
  for (const result of ['refused', 'timeout', 'good', 'refused', 'refused']) {
    results[OLD] = result;
    now += 10;
    await observer.look(view, signal);
    ages.push(observer.failingFor({ url: OLD }));
  }
  expect(ages).toEqual([0, 10, -Infinity, 0, 10]);
});

test.each([
  ['the repaired address, still dead', f.recorded(), OLD, oldIsGone, true],
  ['the repaired address, alive again', f.recorded(), OLD, { [API]: 'good', [OLD]: 'good' }, false],
  ['the repaired address, with both dead', f.recorded(), OLD, { [API]: 'timeout', [OLD]: 'refused' }, false],
  ['another dead address', f.recorded(), 'https://x.test', { ...oldIsGone, 'https://x.test': 'refused' }, false],
  ['the repaired address, with none declared', f.recorded(), OLD, oldIsGone, false, {}],
  ['a dead address that was never repaired', {}, OLD, oldIsGone, false],
])('correcting a write of %s', async (_, metadata, url, results, corrected, config = declared) => {
  const change = f.write(f.proxy(API, metadata), f.proxy(url));
  const mutation = await correct(change, viewOf([rootCa]), {
    sources: sourcesAt(() => NOW, config),
    prober: proberOf(results),
    signal,
  });
  expect(mutation?.patch[0].value).toBe(corrected ? f.kubeconfig(API) : undefined);
});
