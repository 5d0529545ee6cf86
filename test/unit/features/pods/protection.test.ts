import { describe, expect, test } from 'vitest';
import { policiesIgnore } from '../../../../src/features/pods/eviction/policies.ts';
import { creationMatches } from '../../../../src/features/pods/matches.ts';
import { allProtected } from '../../../../src/features/pods/protection.ts';
import { apiService, namespace, pod, service } from '../../../support/pods.ts';
import { contextOf, parsed, viewOf } from '../../../support/view.ts';

const { settings } = contextOf();
const protect = (value) => ({ 'kube-interlock.dev/protect': value });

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
  const found = allProtected(view, settings).map(({ service, optedIn }) => [service.metadata.name, optedIn]);
  expect(Object.fromEntries(found)).toEqual({
    'kube-dns': false,
    api: false,
    validator: false,
    mutator: false,
    converter: false,
    chosen: true,
  });
});

describe('of the Services api (aggregated), web (an Ingress), shop (an HTTPRoute) and cart (labelled)', () => {
  const metadata = { namespace: 'monitoring', name: 'front' };
  const objects = [
    apiService,
    ['api', 'web', 'shop'].map((name) => service({ name })),
    service({ name: 'cart', labels: { tier: 'front' } }),
    {
      apiVersion: 'networking.k8s.io/v1',
      kind: 'Ingress',
      metadata,
      spec: { rules: [{ host: 'a.test' }, { http: { paths: [{ backend: { service: { name: 'web' } } }] } }] },
    },
    {
      apiVersion: 'gateway.networking.k8s.io/v1',
      kind: 'HTTPRoute',
      metadata,
      spec: { rules: [{ backendRefs: [{ name: 'shop' }, { kind: 'Bucket', name: 'cart' }] }] },
    },
  ];

  // prettier-ignore
  test.each([
    ['by default', {}, [], ['api']],
    ['with ingresses', { ingresses: true }, [], ['api', 'web']],
    ['with httpRoutes', { httpRoutes: true }, [], ['api', 'shop']],
    ['with a selector', { selector: { matchLabels: { tier: 'front' } } }, [], ['api', 'cart']],
    ['in a Namespace that opts in', {}, [namespace(protect('true')), service({ name: 'web', annotations: protect('false') })], ['api', 'cart', 'shop']],
    ['in a Namespace that opts out', { ingresses: true }, [namespace(protect('false')), service({ name: 'shop', annotations: protect('true') })], ['shop']],
  ])('%s', (_, asked, more, names) => {
    const found = allProtected(viewOf([objects, more]), contextOf({ pods: { protect: asked } }).settings);
    expect(found.map(({ service }) => service.metadata.name)).toEqual(names);
  });
});

test('no number or size of selectors makes an expression that the API server would refuse', () => {
  const selector = (index) =>
    Object.fromEntries(Array.from({ length: 2000 }, (_, key) => [`${'k'.repeat(250)}/${key}`, `${index}`]));
  for (const count of [1, 40]) {
    const services = Array.from({ length: count }, (_, index) =>
      service({ name: `s${index}`, selector: selector(index) }),
    );
    const conditions = creationMatches(viewOf([namespace(protect('true')), services]), settings).flatMap(
      (match) => match.conditions,
    );
    expect(Math.max(...conditions.map(({ expression }) => expression.length))).toBeLessThanOrEqual(10_000);
  }
});

describe('the label app=api', () => {
  const on = (app) => ({ matchLabels: { app } });
  const [cilium, calico, admin] = ['cilium.io/v2', 'crd.projectcalico.org/v1', 'policy.networking.k8s.io/v1alpha1'];

  // prettier-ignore
  test.each([
    [cilium, 'CiliumNetworkPolicy', { spec: { endpointSelector: on('api') } }, false],
    [cilium, 'CiliumNetworkPolicy', { spec: { endpointSelector: on('db'), ingress: [{ fromEndpoints: [{}] }] } }, true],
    [cilium, 'CiliumClusterwideNetworkPolicy', { specs: [{ egress: [{ toEndpoints: [{ matchLabels: { 'k8s:app': 'api' } }] }] }] }, false],
    [cilium, 'CiliumClusterwideNetworkPolicy', { spec: { endpointSelector: { matchExpressions: [{ key: 'app', operator: 'DoesNotExist' }] } } }, false],
    [calico, 'NetworkPolicy', { spec: { selector: "app == 'api'" } }, false],
    [calico, 'NetworkPolicy', { spec: { selector: "app == 'db' && role != 'web'" } }, true],
    [calico, 'GlobalNetworkPolicy', { spec: { ingress: [{ source: { notSelector: 'has(app)' } }] } }, false],
    ['projectcalico.org/v3', 'GlobalNetworkPolicy', { spec: { egress: [{ destination: { selector: 'app starts with "ap"' } }] } }, false],
    [admin, 'AdminNetworkPolicy', { spec: { ingress: [{ from: [{ pods: { podSelector: on('api') } }] }] } }, false],
    [admin, 'BaselineAdminNetworkPolicy', { spec: { subject: { namespaces: on('api') } } }, true],
    [admin, 'ClusterNetworkPolicy', { spec: { subject: { pods: { namespaceSelector: {}, podSelector: on('api') } } } }, false],
  ])('under %s %s %j may go: %s', (apiVersion, kind, body, ignored) => {
    const policy = { apiVersion, kind, metadata: { name: 'policy' }, ...body };
    // A dump holds it as it was parsed.
    for (const seen of [policy, parsed(policy)]) expect(policiesIgnore(viewOf([seen]), parsed(pod('a')), ['app'])).toBe(ignored);
  });
});
