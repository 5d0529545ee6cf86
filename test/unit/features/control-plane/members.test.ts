import { describe, expect, test } from 'vitest';
import { recordOfAnswers, recordOfVotersSeen } from '../../../../src/features/control-plane/members/record.ts';
import { knownEndpoints } from '../../../../src/features/control-plane/probes/known-endpoints.ts';
import { DISTRIBUTIONS } from '../../../../src/topology/distributions/index.ts';
import { kubeadmEtcdctl } from '../../../../src/topology/distributions/kubeadm.ts';
import { controlPlaneIn } from '../../../../src/topology/locate.ts';
import { encodeMemberRecord } from '../../../../src/topology/member-record.ts';
import { parsed } from '../../../support/view.ts';
import { checked, clusterOf, healthy, idOf, judged, NOW, removal } from './fixtures.ts';

const plain = (hosts) => hosts.map((host) => ({ noMachine: true, ...host }));
const gone = { down: true, noNode: true };

/** The cluster as a review sees it, with no answer from etcd but the record. */
function withRecord(hosts, record, options) {
  const view = clusterOf(plain(hosts), { etcd: false, live: true, ...options });
  const name = 'kube-interlock';
  const registration = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' };
  view.put(registration.kind, parsed({ ...registration, metadata: { name } }));
  const data = { 'members.json': typeof record === 'string' ? record : encodeMemberRecord(record) };
  view.put(
    'ConfigMap',
    parsed({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: name, name: `${name}-etcd` }, data }),
  );
  return view;
}

function answered(hosts) {
  const plane = controlPlaneIn(clusterOf(plain(hosts), { live: true, etcd: { at: NOW } }));
  return recordOfAnswers(plane, plane);
}

const seenIn = (view) => recordOfVotersSeen(controlPlaneIn(view));
const seen = (hosts, options) => seenIn(clusterOf(plain(hosts), { etcd: false, live: true, ...options }));
const cordon = (view) => judged(view, removal('cordon', 1, healthy(1)));
const namesIn = ({ voters }) => voters.map(({ name }) => name);

describe("a review goes by etcd's last answer", () => {
  // prettier-ignore
  test.each([
    ['all is well', healthy(3), healthy(3), 'allow'],
    ["a dead voter's Node was deleted", healthy(3), healthy(3, { 3: gone }), 'deny'],
    ['a host that was reset still shows its pod', healthy(4, { 4: { noMember: true } }), healthy(4, { 4: { silent: true, unrouted: true } }), 'allow'],
    ['a host has joined since, and died', healthy(2), healthy(3, { 3: { down: true } }), 'deny'],
    ['a member has an alarm', healthy(3, { 2: { alarm: 'NOSPACE' } }), healthy(3), 'deny'],
    ['one of three is only a learner', healthy(3, { 3: { learner: true } }), healthy(3), 'warn'],
    ['a member has diverged', healthy(3, { 3: { hash: { hash: 2 } } }), healthy(3), 'deny'],
    ['the host itself has diverged', healthy(3, { 1: { hash: { hash: 2 } } }), healthy(3), 'allow'],
  ])('%s', (_, then, now, verdict) => {
    expect(cordon(withRecord(now, answered(then))).verdict).toBe(verdict);
  });

  test('a record of version 1 opens', () => {
    const members = [1, 2, 3].map(
      (n) => `{"id":"${idOf(n)}","name":"cp-${n}","peerUrls":[],"clientUrls":[],"learner":false}`,
    );
    const listed = `{"version":1,"source":"etcd","members":[${members}],"unlisted":[],"alarms":[],"conflicts":[]}`;
    const remembered =
      '{"version":1,"source":"seen","voters":[{"name":"cp-3","clientUrls":["https://192.0.2.13:2379"]}]}';
    const verdicts = [listed, remembered, 'not JSON'].map((text) => cordon(withRecord(healthy(2), text)).verdict);
    expect(verdicts).toEqual(['deny', 'unknown', 'warn']);
  });
});

describe('where etcd cannot be asked, a voter that was seen', () => {
  const lost = () => withRecord(healthy(3, { 3: gone }), seen(healthy(3)));

  test('still counts without its Node, until someone has it forgotten', () => {
    expect(cordon(lost())).toMatchObject({
      verdict: 'unknown',
      text: expect.stringContaining('delete configmap kube-interlock-etcd'),
    });
    expect(namesIn(seenIn(lost()))).toEqual(['cp-1', 'cp-2', 'cp-3']);
  });

  test.each([
    ['cp-1=a,cp-2=b,cp-4=d', ['cp-1', 'cp-2', 'cp-4']],
    ['cp-1=a,cp-2=b,cp-3=c,cp-4=d', ['cp-1', 'cp-2', 'cp-3', 'cp-4']],
    ['cp-4=d', ['cp-1', 'cp-2', 'cp-3', 'cp-4']],
  ])('once a host has joined with --initial-cluster=%s, is among %j', (peers, expected) => {
    const view = withRecord(healthy(4, { 3: gone }), seen(healthy(3)));
    view.get('Pod', 'kube-system', 'etcd-cp-4').spec.containers[0].command.push(`--initial-cluster=${peers}`);
    expect(namesIn(seenIn(view))).toEqual(expected);
  });

  test('has gone if the API answers with too few for a quorum', () => {
    expect(namesIn(seenIn(withRecord(healthy(1), seen(healthy(3)))))).toEqual(['cp-1']);
  });

  test('goes with its Node on RKE2, which removes the member', () => {
    const options = { flavour: 'rke2' };
    expect(namesIn(seenIn(withRecord(healthy(2), seen(healthy(3), options), options)))).toEqual(['cp-1', 'cp-2']);
  });
});

describe('a member that founded a cluster of its own', () => {
  const founder = { endpoint: 'https://192.0.2.13:2379', memberId: 5n, clusterId: 8n, leader: 5n };

  test.each([
    ['is listed as unstarted', { unstarted: true }],
    ['is not listed', { noMember: true }],
  ])('is asked and named while it %s', (_, state) => {
    const view = clusterOf(healthy(3, { 3: state }));
    const { statuses } = view.evidence.controlPlane.etcd;
    statuses.push({ ...statuses[0], ...founder });
    expect(knownEndpoints(controlPlaneIn(view))).toContain(founder.endpoint);
    expect(checked(view)).toContainEqual(
      expect.objectContaining({
        severity: 'error',
        object: 'node/cp-3',
        message: expect.stringContaining('another cluster, 8'),
      }),
    );
  });
});

describe('a member that does not answer', () => {
  function advice(unreadyForSeconds) {
    const view = clusterOf(healthy(3, { 3: { down: true, routed: true } }), { live: true, etcd: { at: NOW } });
    const state =
      unreadyForSeconds === undefined
        ? { status: 'True' }
        : { lastTransitionTime: new Date(NOW - 1000 * unreadyForSeconds).toISOString() };
    const pods = ['etcd-cp-3', 'kube-apiserver-cp-3'].map((name) => view.get('Pod', 'kube-system', name));
    for (const { status } of [view.get('Node', '', 'cp-3'), ...pods]) Object.assign(status.conditions[0], state);
    const findings = checked(view);
    const text = JSON.stringify(findings) + cordon(view).text;
    return {
      error: findings.some(({ severity }) => severity === 'error'),
      destructive: /member remove|delete machine|mv \/etc/.test(text),
    };
  }

  test.each([
    [undefined, { error: false, destructive: false }],
    [8, { error: false, destructive: false }],
    [180, { error: true, destructive: false }],
    [1200, { error: true, destructive: true }],
  ])('on a host that has been unready for %s s', (seconds, expected) => {
    expect(advice(seconds)).toEqual(expected);
  });
});

test.each([
  [
    'kubeadm',
    ['--trusted-ca-file=/pki/etcd/ca.crt'],
    'etcd',
    'etcdctl --cacert=/pki/etcd/ca.crt --cert=/pki/etcd/healthcheck-client.crt --key=/pki/etcd/healthcheck-client.key',
  ],
  [
    'RKE2',
    ['--config-file=/data/server/db/etcd/config'],
    'etcd',
    'etcdctl --cacert=/data/server/tls/etcd/server-ca.crt --cert=/data/server/tls/etcd/server-client.crt --key=/data/server/tls/etcd/server-client.key',
  ],
  ['OpenShift', [], 'etcdctl', 'env -u ETCDCTL_ENDPOINTS etcdctl'],
])('etcdctl on %s', (name, args, container, command) => {
  const { etcdctl = kubeadmEtcdctl } = DISTRIBUTIONS.find((one) => one.name === name);
  const pod = parsed({ apiVersion: 'v1', kind: 'Pod', spec: { containers: [{ name: 'etcd', args }] } });
  expect(etcdctl(pod)).toEqual({ container, command: command.split(' ') });
});
