import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { helm } from '../../../lab/programs.ts';
import { CHART } from '../../../scripts/chart.ts';
import { KINDS } from '../../../src/kube/kinds.ts';
import { parseConfig } from '../../support/features.ts';
import { EVERY_OPTION, objectsOf } from '../../support/chart.ts';
import { lacks } from './programs.ts';

const ofKind = (objects, kind) => objects.filter((object) => object.kind === kind);
const rulesOf = (objects) => objects.flatMap((object) => object.rules ?? []);
const podOf = (objects, kind) => ofKind(objects, kind)[0].spec.template;

it("the chart's versions are the package's", () => {
  const { version } = JSON.parse(readFileSync(join(CHART, '..', '..', 'package.json'), 'utf8'));
  expect(parse(readFileSync(join(CHART, 'Chart.yaml'), 'utf8'))).toMatchObject({ version, appVersion: version });
});

describe.skipIf(lacks(helm))('the chart', () => {
  it.each([
    [{ replica: 3 }, /replica/],
    [{ config: { mode: 'enforcing' } }, /config.mode/],
    [{ config: { pods: { setle: '2s' } } }, /setle/],
    [{ config: { rules: { 'etcd-qourum': 'warn' } } }, /etcd-qourum/],
    [{ image: { digest: 'latest' } }, /image.digest/],
    [{ workloadClusters: { repairKubeconfigs: true } }, /needs workloadClusters.enabled/],
    [{ certificate: { secretName: 'mine', certManager: { enabled: true } } }, /not both/],
  ])('refuses %j', (values, cause) => {
    expect(() => objectsOf(values)).toThrow(cause);
  });

  it.each([
    [true, ['endpoints', 'endpointslices', 'endpoints/restricted', 'endpointslices/restricted']],
    [false, []],
  ])('with endpoints.correct: %s may write %j', (correct, expected) => {
    const writes = rulesOf(objectsOf({ endpoints: { correct } })).filter(({ verbs }) => !verbs.includes('list'));
    const resources = writes.flatMap((rule) => rule.resources ?? []);
    expect(resources.filter((name) => name.startsWith('endpoint'))).toEqual(expected);
  });

  it.each([
    [{}, ['Role kube-system']],
    [{ etcd: { namespace: 'openshift-etcd' } }, ['Role openshift-etcd']],
    [{ etcd: { exec: false } }, []],
    [{ etcd: { secretName: 'etcd-client' } }, []],
  ])('with %j grants exec in %j', (values, expected) => {
    const grants = objectsOf(values).filter(({ rules }) =>
      rules?.some(({ resources }) => resources?.includes('pods/exec')),
    );
    expect(grants.map(({ kind, metadata }) => `${kind} ${metadata.namespace}`)).toEqual(expected);
  });

  it.each([
    [{}, ['Role kube-system']],
    [{ config: { controlPlane: { retire: false } } }, []],
  ])('with %j may create pods in %j', (values, expected) => {
    const creates = ({ resources, verbs }) => resources?.includes('pods') && verbs.includes('create');
    const grants = objectsOf(values).filter(({ rules }) => rules?.some(creates));
    expect(grants.map(({ kind, metadata }) => `${kind} ${metadata.namespace}`)).toEqual(expected);
  });

  it('grants no wildcard and no way to gain rights, whatever is turned on', () => {
    const words = rulesOf(objectsOf(EVERY_OPTION)).flatMap(({ apiGroups = [], resources = [], verbs }) => [
      ...apiGroups,
      ...resources,
      ...verbs,
    ]);
    expect(words).toContain('pods');
    for (const word of ['*', 'escalate', 'bind', 'impersonate', 'serviceaccounts/token']) {
      expect(words).not.toContain(word);
    }
  });

  it('lets the guard and its readers list every kind that a rule may read', () => {
    const objects = objectsOf({ readers: EVERY_OPTION.readers });
    const readOnly = objects.filter(({ metadata }) => metadata.name === 'kube-interlock-read-only');
    // Leases are only ever read by name, and volumes only by commands.
    const { Lease, PersistentVolume, ...kinds } = KINDS;
    const wanted = Object.values(kinds).map(({ group, plural }) => `${group}/${plural}`);
    for (const roles of [readOnly, objects.filter((object) => !readOnly.includes(object))]) {
      const listed = rulesOf(roles)
        .filter(({ verbs }) => verbs.includes('list'))
        .flatMap(({ apiGroups, resources }) => apiGroups.flatMap((group) => resources.map((one) => `${group}/${one}`)));
      expect(listed).toEqual(expect.arrayContaining(wanted));
    }
    expect(rulesOf(readOnly).flatMap(({ resources }) => resources)).toContain(PersistentVolume.plural);
    expect(['get', 'list', 'watch']).toEqual(expect.arrayContaining(rulesOf(readOnly).flatMap(({ verbs }) => verbs)));
    expect(rulesOf(readOnly).flatMap(({ resources }) => resources)).not.toContain('secrets');
  });

  it("binds the workload clusters' Secrets only in the namespaces given", () => {
    const bindings = objectsOf({ workloadClusters: { enabled: true, namespaces: ['prod', '2024'] } })
      .filter(({ roleRef }) => roleRef?.name === 'kube-interlock-workload-clusters')
      .map(({ kind, metadata }) => [kind, metadata.namespace]);
    expect(bindings).toEqual([
      ['RoleBinding', 'prod'],
      ['RoleBinding', '2024'],
    ]);
  });

  it('points the configuration at the mounted etcd certificate, and keeps the endpoints given', () => {
    const endpoints = ['https://192.0.2.11:2379'];
    const objects = objectsOf({ etcd: { secretName: 'etcd-client' }, config: { etcd: { endpoints } } });
    const { etcd } = parseConfig(ofKind(objects, 'ConfigMap')[0].data['config.yaml'], 'config.yaml');
    const { volumes, containers } = podOf(objects, 'Deployment').spec;
    const volume = volumes.find(({ secret }) => secret?.secretName === 'etcd-client');
    const { mountPath } = containers[0].volumeMounts.find(({ name }) => name === volume.name);
    expect(etcd).toMatchObject({ endpoints, caFile: `${mountPath}/ca.crt`, keyFile: `${mountPath}/tls.key` });
  });

  it("serves cert-manager's certificate, issued for the Service in the release's namespace", () => {
    const objects = objectsOf({ certificate: { certManager: { enabled: true } } }, 'platform');
    const { spec } = ofKind(objects, 'Certificate').find((one) => !one.spec.isCA);
    const { volumes, containers } = podOf(objects, 'Deployment').spec;
    const volume = volumes.find(({ secret }) => secret?.secretName === spec.secretName);
    const { mountPath } = containers[0].volumeMounts.find(({ name }) => name === volume.name);
    expect(spec.dnsNames).toEqual(['kube-interlock.platform.svc']);
    expect(containers[0].args).toContain(`--cert-dir=${mountPath}`);
  });

  it('gives every object the usual labels', () => {
    const { version } = JSON.parse(readFileSync(join(CHART, '..', '..', 'package.json'), 'utf8'));
    for (const { metadata } of objectsOf({})) {
      expect(metadata.labels).toMatchObject({
        'app.kubernetes.io/name': 'kube-interlock',
        'app.kubernetes.io/instance': 'kube-interlock',
        'app.kubernetes.io/version': version,
        'app.kubernetes.io/managed-by': 'Helm',
        'helm.sh/chart': `kube-interlock-${version}`,
      });
    }
  });

  it("routes the Service to the guard and never to the hook's pod, whatever labels are added", () => {
    const objects = objectsOf({ podLabels: { 'app.kubernetes.io/component': 'guard', team: 'platform' } });
    const { selector } = ofKind(objects, 'Service')[0].spec;
    expect(podOf(objects, 'Deployment').metadata.labels).toEqual({ ...selector, team: 'platform' });
    expect(podOf(objects, 'Job').metadata.labels).not.toMatchObject(selector);
  });

  it('prefers a digest to a tag', () => {
    const digest = `sha256:${'0'.repeat(64)}`;
    const objects = objectsOf({ image: { repository: 'team/kube-interlock', tag: 'old', digest } });
    expect(podOf(objects, 'Deployment').spec.containers[0].image).toBe(`team/kube-interlock@${digest}`);
  });
});
