import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { clusterApiPatch } from '../../../../src/features/maintenance/prepare/cluster-api.ts';
import { KubeadmConfig } from '../../../../src/features/maintenance/prepare/kubeadm-config.ts';
import { lacksIn, obstacleTo, unpreparedWarnings } from '../../../../src/features/maintenance/prepare/lacks.ts';
import { driftIn } from '../../../../src/features/maintenance/rules/manifest-drift.ts';
import { parsed, viewOf } from '../../../support/view.ts';
import { nodeOf } from '../control-plane/fixtures.ts';

const DELAY = 'shutdown-delay-duration';
const ROUTING = 'enable-aggregator-routing';
const head = (version) => `apiVersion: kubeadm.k8s.io/${version}\nkind: ClusterConfiguration\n`;

function apiServerOf(n, flags) {
  const command = [
    'kube-apiserver',
    '--etcd-servers=https://127.0.0.1:2379',
    '--authorization-mode=Node,RBAC',
    ...flags,
  ];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: `kube-apiserver-cp-${n}`, namespace: 'kube-system', labels: { component: 'kube-apiserver' } },
    spec: { nodeName: `cp-${n}`, containers: [{ name: 'kube-apiserver', command }] },
  };
}

function configOf(ClusterConfiguration) {
  const metadata = { name: 'kubeadm-config', namespace: 'kube-system' };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { ClusterConfiguration } };
}

const hostsWith = (flagsByHost, host) =>
  flagsByHost.map((flags, at) => [nodeOf(at + 1, host), apiServerOf(at + 1, flags)]);

describe('kubeadm-config', () => {
  const added = { name: ROUTING, value: 'true' };
  test.each([
    ['v1beta4', 'apiServer: {}\n', [added]],
    ['v1beta4', '', [added]],
    ['v1beta4', 'apiServer:\n  extraArgs:\n', [added]],
    ['v1beta4', 'apiServer:\n  extraArgs:\n  - name: v\n    value: "2"\n', [{ name: 'v', value: '2' }, added]],
    ['v1beta4', `apiServer:\n  extraArgs:\n  - name: ${ROUTING}\n    value: "false"\n`, [added]],
    ['v1beta3', 'apiServer:\n  timeoutForControlPlane: 4m0s\n', { [ROUTING]: 'true' }],
    ['v1beta3', 'apiServer:\n  extraArgs:\n    v: "2"\n', { v: '2', [ROUTING]: 'true' }],
  ])('of %s with %j gains a flag, and keeps the rest', (version, apiServer, extraArgs) => {
    const source = `${head(version)}# ours\nclusterName: "yes"\n${apiServer}`;
    const config = new KubeadmConfig(source);
    config.setFlag(ROUTING, 'true');

    const before = load(source);
    expect(load(String(config))).toEqual({ ...before, apiServer: { ...before.apiServer, extraArgs } });
    expect(String(config).startsWith(`${head(version)}# ours\nclusterName: "yes"\n`)).toBe(true);
    expect(config.flag(ROUTING)).toBe('true');
  });

  test('that does not parse is named', () => {
    expect(() => new KubeadmConfig('a: [')).toThrow('kubeadm-config is not valid YAML');
  });
});

test.each([
  [
    "kubeadm's defaults",
    [[], []],
    {},
    [`${DELAY}=10s on cp-1,cp-2 and in it`, `${ROUTING}=true on cp-1,cp-2 and in it`],
  ],
  ["the operator's own values", [[`--${DELAY}=30s`, `--${ROUTING}=false`]], { [DELAY]: '30s', [ROUTING]: 'false' }, []],
  [
    'a delay on one host',
    [[`--${DELAY}=20s`, `--${ROUTING}=true`], [`--${ROUTING}=true`]],
    { [ROUTING]: 'true' },
    [`${DELAY}=20s on cp-2 and in it`],
  ],
  [
    'a delay of nothing',
    [[`--${DELAY}=0s`, `--${ROUTING}=true`]],
    { [DELAY]: '25s', [ROUTING]: 'true' },
    [`${DELAY}=25s on cp-1`],
  ],
])('what is lacking with %s', (_, flagsByHost, recorded, expected) => {
  const lacks = lacksIn(viewOf(hostsWith(flagsByHost)), (flag) => recorded[flag]);
  const described = lacks.map(
    (one) => `${one.flag}=${one.value} on ${one.hosts}${one.inKubeadmConfig ? '' : ' and in it'}`,
  );
  expect(described).toEqual(expected);
});

describe('aggregator routing', () => {
  const service = { namespace: 'policy', name: 'checker' };
  const serviceOf = (type) => ({ apiVersion: 'v1', kind: 'Service', metadata: service, spec: { type } });
  const webhook = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'policy' },
    webhooks: [{ name: 'check.example.test', clientConfig: { service } }],
  };
  const viewWith = (...objects) => viewOf([hostsWith([[]]), configOf(head('v1beta4')), objects]);
  const obstaclesIn = (view) => lacksIn(view, () => undefined).map((lack) => obstacleTo(lack, view));

  test('is left out where a webhook is behind an ExternalName Service, and no roll asks for it', () => {
    const view = viewWith(serviceOf('ExternalName'), webhook);
    const why = expect.stringContaining('service/policy/checker is, and it backs admission webhook check.example.test');
    expect(obstaclesIn(view)).toEqual([undefined, why]);
    expect(unpreparedWarnings(view)).toEqual([expect.stringContaining(DELAY)]);
  });

  test('is added beside other webhooks, and ExternalName Services that no API server calls', () => {
    expect(obstaclesIn(viewWith(serviceOf('ClusterIP'), webhook))).toEqual([undefined, undefined]);
    expect(obstaclesIn(viewWith(serviceOf('ExternalName')))).toEqual([undefined, undefined]);
  });

  test('is left out where the webhooks could not be read', () => {
    const view = viewWith();
    view.covers = (kind) => kind !== 'MutatingWebhookConfiguration';
    expect(obstaclesIn(view)[1]).toContain('not every MutatingWebhookConfiguration could be read');
  });
});

test("on Cluster API, the patch adds to the KubeadmControlPlane's own flags", async () => {
  const metadata = { name: 'prod', namespace: 'default' };
  const kcp = parsed({ apiVersion: 'controlplane.cluster.x-k8s.io/v1beta2', kind: 'KubeadmControlPlane', metadata });
  const spec = {
    kubeadmConfigSpec: { clusterConfiguration: { apiServer: { extraArgs: [{ name: 'v', value: '2' }] } } },
  };
  const lacks = [{ flag: DELAY, value: '10s' }];

  expect(await clusterApiPatch({ get: async () => ({ spec }) }, { kcp }, lacks)).toMatch(
    /^kubectl -n default patch .*prod --type json .*"op":"add".*extraArgs\/-.*shutdown-delay-duration/m,
  );
  expect(await clusterApiPatch({}, {}, lacks)).toContain(`"extraArgs":[{"name":"${DELAY}","value":"10s"}]`);
});

describe('manifest-drift', () => {
  const asList = `${head('v1beta4')}apiServer:\n  extraArgs:\n  - name: oidc-client-id\n    value: hunter2\n`;
  const asMap = `${head('v1beta3')}apiServer:\n  extraArgs:\n    oidc-client-id: hunter2\n`;
  const byClusterApi = { nodeAnnotations: { 'cluster.x-k8s.io/machine': 'm' } };

  test.each([
    ['a recorded flag', asList, ['--oidc-client-id=hunter2'], undefined],
    ['one recorded in a map', asMap, ['--oidc-client-id', 'hunter2'], undefined],
    [
      'a flag by hand',
      asList,
      ['--audit-log-path=/a', '--profiling'],
      'lacks --audit-log-path and --profiling, .* on cp-2',
    ],
    ['a longer list of plugins', asList, ['--enable-admission-plugins=NodeRestriction,X'], 'enable-admission-plugins'],
    ['a dump that kept no flags of kubeadm-config', 'controlPlaneEndpoint: api.test\n', [`--${DELAY}=10s`], undefined],
    ['hosts of Cluster API', asList, ['--profiling'], undefined, byClusterApi],
  ])('with %s', (_, config, flags, says, host) => {
    const messages = driftIn(viewOf([configOf(config), hostsWith([[], flags], host)])).map(({ message }) => message);
    expect(messages).toEqual(says ? [expect.stringMatching(says)] : []);
  });

  test('is only advice for a flag that prepare records', () => {
    const driftOf = (flags) => driftIn(viewOf([configOf(asList), hostsWith([flags])]));
    expect(driftOf([`--${DELAY}=20s`])).toMatchObject([
      { severity: 'info', remedy: expect.stringContaining('prepare') },
    ]);
    expect(driftOf([`--${DELAY}=20s`, '--profiling'])).toMatchObject([{ severity: 'warning' }]);
  });

  test('keeps no value of a flag, and all that it needs when a dump is read again', () => {
    const kept = [configOf(asMap), apiServerOf(1, ['--oidc-client-id=hunter2', '--token', 'hunter2'])].map(parsed);
    expect(JSON.stringify(kept)).not.toContain('hunter2');
    const again = viewOf([JSON.parse(JSON.stringify(kept)), nodeOf(1)]);
    expect(driftIn(again)).toMatchObject([{ message: expect.stringContaining('lacks --token,') }]);
  });
});
