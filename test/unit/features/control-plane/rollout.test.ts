import { describe, expect, test } from 'vitest';
import { ADMIN, parsed } from '../../../support/view.ts';
import { clusterOf, healthy, judged, kcpOf, update } from './fixtures.ts';

const degraded = healthy(3, { 3: { down: true } });
const delayed = (hosts) => hosts.map((host) => ({ ...host, flags: ['--shutdown-delay-duration=10s'] }));
const diverged = (n) => healthy(3, { [n]: { hash: { hash: 2 } } });
const version = (to) => ({ spec: { version: to } });
const etcd = (imageTag) => ({ config: { etcd: { local: { imageTag } } } });
const advertise = (extraArgs) => ({ config: { apiServer: { extraArgs } } });
const template = (name) => ({ spec: { machineTemplate: { spec: { infrastructureRef: { name } } } } });
const after = { spec: { rollout: { after: '2026-01-05T00:00:00Z' } } };
const kubeadm = (kubeadmConfigSpec) => ({ spec: { kubeadmConfigSpec } });
const before = (certificatesExpiryDays) => ({ spec: { rollout: { before: { certificatesExpiryDays } } } });
const founded = (lastTransitionTime) => ({
  ...kubeadm({ initConfiguration: { skipPhases: ['addon'] } }),
  status: { conditions: [{ type: 'Initialized', status: 'True', lastTransitionTime }] },
});
const expiring = healthy(3, { 1: { certificatesExpire: '2026-02-01T00:00:00Z' }, 3: { down: true } });
const failedUpgrade = healthy(4, { 4: { down: true, version: 'v1.34.1' } });

// What it shows, the hosts, the spec before and after, the verdict, and the options.
// prettier-ignore
const ROWS = [
  ['an upgrade', healthy(3), {}, version('v1.34.1'), 'allow'],
  ['an upgrade, degraded', degraded, {}, version('v1.33.5'), 'deny'],
  ['an upgrade, diverged', diverged(3), {}, version('v1.33.5'), 'deny'],
  ['an upgrade, with an alarm', healthy(3, { 1: { alarm: 'NOSPACE' } }), {}, version('v1.33.5'), 'deny'],
  ['an upgrade, an API server out', healthy(3, { 2: { unrouted: true } }), {}, version('v1.33.5'), 'deny'],
  ['an upgrade, unread', healthy(3), {}, version('v1.33.5'), 'unknown', { separate: 'unread' }],
  ['a change to a cluster that never came up', [{ noNodeRef: true }], {}, advertise({ 'shutdown-delay-duration': '10s' }), 'allow', { separate: 'unread' }],
  ['an upgrade, external etcd', healthy(3), {}, version('v1.34.1'), 'allow', { external: true }],
  ['rollout.after', degraded, {}, after, 'deny'],
  ['rolloutAfter', degraded, {}, { spec: { rolloutAfter: '2026-01-05T00:00:00Z' } }, 'deny'],
  ['a rollout next month', degraded, {}, { spec: { rollout: { after: '2026-02-05T00:00:00Z' } } }, 'allow'],
  ['rollout.before, not due', expiring, {}, before(7), 'allow'],
  ['rollout.before, due', expiring, {}, before(30), 'deny'],
  ['discovery', degraded, {}, kubeadm({ joinConfiguration: { discovery: { tlsBootstrapToken: 'a' } } }), 'allow'],
  ['the health check timeout', degraded, {}, kubeadm({ joinConfiguration: { timeouts: { controlPlaneComponentHealthCheckSeconds: 9 } } }), 'allow'],
  ['another timeout', degraded, {}, kubeadm({ joinConfiguration: { timeouts: { etcdAPICallSeconds: 9 } } }), 'deny'],
  ['initConfiguration, with the first Machine', degraded, {}, founded('2026-01-01T00:05:00Z'), 'deny'],
  ['initConfiguration, once that has gone', degraded, {}, founded('2025-12-01T00:05:00Z'), 'allow'],
  ['calling a rollout off', degraded, after, {}, 'allow'],
  ['a new template', degraded, template('a'), template('b'), 'deny'],
  ['a new kubeadm setting', degraded, {}, { config: { apiServer: { certSANs: ['a.example.test'] } } }, 'deny'],
  ['empty fields', degraded, {}, { config: { apiServer: { certSANs: [] }, etcd: null } }, 'allow'],
  ['CoreDNS', degraded, {}, { config: { dns: { imageTag: 'v1.12.0' } } }, 'allow'],
  ['a drain timeout', degraded, {}, { spec: { machineTemplate: { nodeDrainTimeout: '1m' } } }, 'allow'],
  ['a dry run of the topology controller', degraded, {}, { ...after, metadata: { annotations: { 'topology.cluster.x-k8s.io/dry-run': '' } } }, 'allow'],
  ['scaling down', degraded, {}, { spec: { replicas: 1 } }, 'deny'],
  ['scaling up', degraded, {}, { spec: { replicas: 5 } }, 'allow'],
  ['scaling up beside an odd follower', diverged(3), {}, { spec: { replicas: 5 } }, 'warn'],
  ['scaling up from an odd leader', diverged(1), {}, { spec: { replicas: 5 } }, 'deny'],
  ['a minor downgrade', healthy(3), {}, version('v1.32.3'), 'deny'],
  ['a patch downgrade', healthy(3), {}, version('v1.33.1'), 'allow'],
  ['reverting a failed upgrade', failedUpgrade, version('v1.34.1'), {}, 'allow'],
  ['reverting a finished one', Array(3).fill({ version: 'v1.34.1' }), version('v1.34.1'), {}, 'deny'],
  ['reverting to a bad etcd', failedUpgrade, version('v1.34.1'), etcd('3.5.1-0'), 'deny'],
  ['reverting a failed template', healthy(4, { 4: { down: true } }), { ...template('b'), status: { upToDateReplicas: 1 } }, template('a'), 'warn'],
  ['the same with an old host down', healthy(4, { 2: { down: true } }), { ...template('b'), status: { upToDateReplicas: 1 } }, template('a'), 'deny'],
  ['etcd 3.5.2', healthy(3), {}, etcd('3.5.2-0'), 'deny'],
  ['etcd 3.5.3', healthy(3), {}, etcd('v3.5.3'), 'allow'],
  ['etcd 3.6 from 3.5.19', healthy(3), {}, version('v1.34.1'), 'deny', { etcdVersion: '3.5.19' }],
  ['the same, seen in the pods', healthy(3), {}, etcd('3.6.4-0'), 'deny', { etcdVersion: '3.5.19', etcd: false }],
  ['etcd 3.6 from 3.5.21', healthy(3), {}, version('v1.34.1'), 'warn', { etcdVersion: '3.5.21' }],
  ['Kubernetes 1.34 with etcd pinned', healthy(3), {}, { ...version('v1.34.1'), ...etcd('3.5.26-0') }, 'allow', { etcdVersion: '3.5.19' }],
  ['back to etcd 3.5', healthy(3), {}, etcd('3.5.26-0'), 'deny', { etcdVersion: '3.6.4' }],
  ['skipping etcd 3.6', healthy(3), {}, etcd('3.7.1-0'), 'deny'],
  ['Kubernetes 1.37 from etcd 3.6.10', healthy(3), version('v1.36.2'), version('v1.37.0'), 'deny', { etcdVersion: '3.6.10' }],
  ['Kubernetes 1.37 from etcd 3.6.11', healthy(3), version('v1.36.2'), version('v1.37.0'), 'allow', { etcdVersion: '3.6.11' }],
  ['unpinning within a minor release', healthy(3), etcd('3.5.26-0'), {}, 'allow'],
  ['unpinning to an older one', healthy(3), etcd('3.6.4-0'), {}, 'deny', { etcdVersion: '3.6.4' }],
  ['a later Kubernetes, whose etcd is not known', healthy(3), version('v1.40.0'), version('v1.40.1'), 'allow', { etcdVersion: '3.8.0' }],
  ['an upgrade, a kubelet silent', healthy(3, { 3: { silent: true } }), {}, version('v1.33.5'), 'unknown', { etcd: false }],
  ['a fixed address, as a list', healthy(3), {}, advertise([{ name: 'advertise-address', value: '192.0.2.11' }]), 'deny'],
  ['a fixed address, as a map', healthy(3), {}, advertise({ 'advertise-address': '2001:db8::1' }), 'deny'],
  ['the unspecified address', healthy(3), {}, advertise({ 'advertise-address': '0.0.0.0' }), 'allow'],
  ['a templated address', healthy(3), {}, advertise({ 'advertise-address': '{{ ds.meta_data.local_ipv4 }}' }), 'allow'],
  ['growing from one, as a learner', healthy(1), { spec: { replicas: 1 } }, {}, 'allow'],
  ['growing from one, on 1.28', healthy(1), { spec: { replicas: 1, version: 'v1.28.9' } }, version('v1.28.9'), 'warn'],
  ['growing from one, learners off', healthy(1), {}, { config: { featureGates: { EtcdLearnerMode: false } } }, 'warn'],
];

describe('changing a KubeadmControlPlane', () => {
  test.each(ROWS.map(([name, ...row]) => [name, row]))('%s', (_, [hosts, from, to, expected, options]) => {
    const view = clusterOf(delayed(hosts), { kcp: options?.external ? undefined : from, ...options });
    const { verdict, findings } = judged(view, update(kcpOf(from), kcpOf(to)));
    expect(verdict).toBe(expected);
    for (const finding of findings) expect(finding.rule).toBe('rollout-preflight');
  });

  test.each([
    [healthy(3), 1, 'allow'],
    [degraded, 1, 'deny'],
    [degraded, 5, 'allow'],
  ])('its scale subresource %#', (hosts, to, expected) => {
    const change = { type: 'scale-control-plane', actor: ADMIN, namespace: 'default', name: 'prod', from: 3, to };
    expect(judged(clusterOf(hosts), change).verdict).toBe(expected);
  });
});

describe('a rollout of API servers that have no shutdown delay', () => {
  const flag = '{"name":"shutdown-delay-duration","value":"10s"}';
  const merge = (args) =>
    `--type merge -p '{"spec":{"kubeadmConfigSpec":{"clusterConfiguration":{"apiServer":{"extraArgs":${args}}}}}}'`;
  const json = (op, index) =>
    `--type json -p '[{"op":"${op}","path":"/spec/kubeadmConfigSpec/clusterConfiguration/apiServer/extraArgs/${index}","value":${flag}}]'`;
  const upgrade = (apiVersion, extraArgs) => {
    const at = (to) => ({
      ...kcpOf({ ...version(to), ...advertise(extraArgs) }),
      apiVersion: `controlplane.cluster.x-k8s.io/${apiVersion}`,
    });
    return judged(clusterOf(healthy(3)), update(at('v1.33.4'), at('v1.33.5')));
  };

  test.each([
    ['v1beta2', undefined, merge(`[${flag}]`)],
    ['v1beta2', [{ name: 'v', value: '2' }], json('add', '-')],
    ['v1beta2', [{ name: 'shutdown-delay-duration', value: '0s' }], json('replace', 0)],
    ['v1beta1', { v: '2' }, merge('{"shutdown-delay-duration":"10s"}')],
  ])('in %s with the flags %j warns with the patch', (apiVersion, extraArgs, patch) => {
    const { verdict, text } = upgrade(apiVersion, extraArgs);
    expect(verdict).toBe('warn');
    expect(text).toContain(
      `kubectl -n default patch kubeadmcontrolplanes.${apiVersion}.controlplane.cluster.x-k8s.io/prod ${patch}`,
    );
  });

  test('says nothing once the spec has one', () => {
    expect(upgrade('v1beta2', [JSON.parse(flag)]).verdict).toBe('allow');
  });
});

describe('a Cluster with a ClusterClass', () => {
  const clusterWith = (version, replicas) => ({
    apiVersion: 'cluster.x-k8s.io/v1beta2',
    kind: 'Cluster',
    metadata: { name: 'prod', namespace: 'default' },
    spec: { topology: { classRef: { name: 'standard' }, version, controlPlane: { replicas } } },
  });
  test.each(
    [
      ['an upgrade', healthy(3), clusterWith('v1.33.5', 3), 'allow'],
      ['an upgrade, degraded', degraded, clusterWith('v1.33.5', 3), 'deny'],
      [
        'an upgrade that brings etcd 3.6 too early',
        healthy(3),
        clusterWith('v1.34.1', 3),
        'deny',
        { etcdVersion: '3.5.19' },
      ],
      ['scaling down, degraded', degraded, clusterWith('v1.33.4', 1), 'deny'],
      ['scaling up, degraded', degraded, clusterWith('v1.33.4', 5), 'allow'],
      ['an upgrade of another kind of control plane', degraded, clusterWith('v1.33.5', 3), 'allow', { flavour: 'k3s' }],
    ].map(([name, ...row]) => [name, row]),
  )('%s', (_, [hosts, to, expected, options]) => {
    expect(judged(clusterOf(delayed(hosts), options), update(clusterWith('v1.33.4', 3), to)).verdict).toBe(expected);
  });

  test.each([
    [{ kubernetesVersions: ['v1.33.4', 'v1.34.3', 'v1.37.0'] }, '3.5.26', 'allow'],
    [{ kubernetesVersions: ['v1.33.4', 'v1.34.3', 'v1.37.0'] }, '3.5.19', 'deny'],
    [{ upgrade: { external: { generateUpgradePlanExtension: 'plan' } } }, '3.5.26', 'allow'],
    [{}, '3.5.26', 'deny'],
  ])('a jump to 1.37 with the class %j, from etcd %s', (spec, etcdVersion, expected) => {
    const view = clusterOf(delayed(healthy(3)), { etcdVersion });
    const metadata = { name: 'standard', namespace: 'default' };
    view.put('ClusterClass', parsed({ apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'ClusterClass', metadata, spec }));
    expect(judged(view, update(clusterWith('v1.33.4', 3), clusterWith('v1.37.0', 3))).verdict).toBe(expected);
  });

  test.each([
    ['capi-topology', 'warn'],
    ['kubectl-edit', 'deny'],
  ])('a write to its degraded control plane by %s', (fieldManager, expected) => {
    const metadata = { labels: { 'cluster.x-k8s.io/cluster-name': 'prod', 'topology.cluster.x-k8s.io/owned': '' } };
    const change = update(kcpOf({ metadata }), kcpOf({ metadata, ...version('v1.33.5') }));
    expect(judged(clusterOf(degraded), { ...change, actor: { ...ADMIN, fieldManager } }).verdict).toBe(expected);
  });
});
