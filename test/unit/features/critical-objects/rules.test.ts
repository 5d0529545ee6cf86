import { describe, expect, test } from 'vitest';
import { Store } from '../../../../src/kube/store.ts';
import { apiserviceAvailability } from '../../../../src/features/critical-objects/rules/apiservice-availability.ts';
import { protectedObject } from '../../../../src/features/critical-objects/rules/protected-object.ts';
import { contextOf, parsed, viewOf } from '../../../support/view.ts';
import * as f from '../api-address/fixtures.ts';

const { API } = f;
const working = f.operator('openshift-apiserver', 'True');
const waiting = f.operator(
  'openshift-apiserver',
  'False',
  'APIServerDeployment_NoPod::APIServices_PreconditionNotReady',
);
const serving = (namespace = 'openshift-apiserver') => [f.service(namespace), f.endpoints(namespace)];
const check = (view) => [protectedObject, apiserviceAvailability].flatMap((rule) => rule.check(view, contextOf()));

describe('protected-object', () => {
  const going = f.core('Namespace', undefined, 'metrics', { metadata: { deletionTimestamp: '2026-01-05T11:00:00Z' } });
  const collector = { username: 'system:serviceaccount:kube-system:namespace-controller', groups: [] };
  const live = f.apiService('v1.a.test', 'True');
  test.each([
    ['the marker on OpenShift', [working], f.deletion(f.marker('complete')), /^deny/],
    ['its namesake elsewhere', [], f.deletion(f.marker('complete')), /^nothing/],
    ['reopening the marker', [working], f.write(f.marker('complete'), f.marker('progressing')), /^deny/],
    ['completing the marker', [working], f.write(f.marker('progressing'), f.marker('complete')), /^nothing/],
    ["kube-proxy's ConfigMap", [f.daemonSet('kube-proxy')], f.deletion(f.proxy(API)), /^deny/],
    ['that, after its DaemonSet', [], f.deletion(f.proxy(API)), /^nothing/],
    ['cluster-info', [], f.deletion(f.clusterInfo(API)), /^deny/],
    ["a live APIService's Service", [live], f.deletion(f.service()), /^warn: .*v1.a.test/],
    ["a dead one's", [f.apiService('v1.a.test', 'False')], f.deletion(f.service()), /^nothing/],
    ['in a namespace that is going', [live, going], f.deletion(f.service()), /^nothing/],
    ['by the namespace controller', [live], f.deletion(f.service(), collector), /^nothing/],
  ])('%s', (_, objects, change, expected) => {
    expect(f.summary(protectedObject.judge(viewOf(objects), change, contextOf()))).toMatch(expected);
  });

  test('an unread DaemonSet may exist', () => {
    expect(f.summary(protectedObject.judge(new Store(), f.deletion(f.proxy(API)), contextOf()))).toMatch(/^unknown/);
  });

  test.each(['pods', 'namespaces', 'Secret', 'apiservices.apiregistration.k8s.io'])(
    '%s cannot be listed',
    (resource) => {
      expect(() => contextOf({ protectedObjects: [{ resource, name: 'a' }] })).toThrow();
    },
  );

  test.each([
    ['nothing of a managed cluster', [], /^nothing/],
    ['cluster-info, under kubeadm', [f.kubeadm('a.test')], /^warning: .*cluster-info is missing/],
    ["kube-proxy's ConfigMap", [f.daemonSet('kube-proxy')], /^error: .*kube-proxy is missing/],
    ['nothing where kube-proxy mounts another', [f.daemonSet('kube-proxy', {})], /^nothing/],
    ['a marker that nothing waits for yet', [working], /^error: .*bootstrap is missing/],
  ])('misses %s', (_, objects, expected) => expect(f.summary(check(viewOf(objects)))).toMatch(expected));

  test('what was not saved is not missing', () => {
    const view = new Store({ saved: true });
    view.put('ClusterOperator', parsed(working));
    view.put('DaemonSet', parsed(f.daemonSet('kube-proxy')));
    expect(check(view)).toEqual([]);
  });
});

describe('an unavailable APIService', () => {
  const down = (more) => f.apiService('v1.a.test', 'False', more);
  test.each([
    ['no Service', [down()], /does not exist/],
    ['no such port', [down(), f.service('metrics', { port: 8443 })], /has no port 443. It has: 8443/],
    ['no pod', [down(), f.service()], /no pod matches its selector, app=api/],
    ['a crashing pod', [down(), f.service(), f.backend('False', 'CrashLoopBackOff')], /api-1 \(CrashLoopBackOff\)/],
    [
      'a wrong port name',
      [down(), f.service('metrics', { targetPort: 'web' }), f.backend('True')],
      /targetPort is "web"/,
    ],
    ['endpoints without the port', [down(), f.service(), f.endpoints('metrics', 'other')], /have no port/],
    ['late endpoints', [down(), f.service(), f.backend('True')], /though pod\/metrics\/api-1 is ready/],
    [
      'a wrong CA',
      [down({ message: 'Get "…": x509: certificate signed by unknown authority' }), serving('metrics')],
      /unknown authority/,
    ],
    ['no CA', [down({ insecureSkipTLSVerify: false }), serving('metrics')], /no caBundle/],
    ['a firewall', [down({ message: 'i/o timeout' }), serving('metrics')], /no good answer.*i\/o timeout/],
  ])('%s', (_, objects, message) => {
    expect(check(viewOf(objects))).toMatchObject([{ severity: 'error', message: expect.stringMatching(message) }]);
  });

  test('one cause is one finding', () => {
    expect(check(viewOf([down(), f.apiService('v1.b.test', 'False'), f.service()]))).toMatchObject([
      { consequences: ['apiservice/v1.a.test is unavailable', 'apiservice/v1.b.test is unavailable'] },
    ]);
  });
});

describe("OpenShift's unregistered APIServices", () => {
  test('a missing marker is one finding, with the command and the consequences', () => {
    const authentication = f.operator('authentication', 'False', 'APIServices_PreconditionNotReady');
    const findings = check(
      viewOf([
        waiting,
        authentication,
        f.operator('ingress', 'False'),
        serving(),
        serving('openshift-oauth-apiserver'),
      ]),
    );
    expect(findings).toMatchObject([{ rule: 'apiservice-availability', object: 'configmap/kube-system/bootstrap' }]);
    expect(findings[0].remedy).toContain(
      '\nkubectl -n kube-system create configmap bootstrap --from-literal=status=complete',
    );
    expect(findings[0].consequences).toHaveLength(3);
  });

  test('empty Endpoints are not blamed on the marker', () => {
    const objects = [
      waiting,
      f.marker('complete'),
      f.service('openshift-apiserver'),
      f.backend('False', 'ErrImagePull', 'openshift-apiserver'),
    ];
    const findings = check(viewOf(objects));
    expect(f.summary(findings)).toMatch(/^error: .*no ready endpoints.*ErrImagePull\)\.$/);
    expect(JSON.stringify(findings)).not.toContain('bootstrap');
  });

  test('an installation under way is a warning', () => {
    expect(f.summary(check(viewOf([waiting, f.marker('progressing'), serving()])))).toMatch(
      /^warning: .*normal during an installation\.$/,
    );
  });
});
