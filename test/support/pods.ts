import { ADMIN, NOW, viewOf } from './view.ts';

export const NAMESPACE = 'monitoring';
export const ago = (ms) => new Date(NOW - ms).toISOString();

const meta = (name, more = {}) => ({ name, namespace: NAMESPACE, uid: `uid-${name}`, resourceVersion: '1', ...more });
const addressOf = (name) => `198.51.100.${name.charCodeAt(0)}`;

/** A Ready pod of the Deployment `api` that has no sleep, unless told otherwise. */
export function pod(
  name,
  { ready = true, gate = false, owner = 'ReplicaSet', hold, labels, volumes, age = 3_600_000, ...more } = {},
) {
  const held = hold && {
    version: 1,
    uid: `uid-${name}`,
    since: ago(1000),
    requestedAt: ago(1000),
    removedLabels: {},
    ...hold,
  };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: meta(name, {
      creationTimestamp: ago(age),
      labels: labels ?? { app: 'api', 'pod-template-hash': 'abc' },
      annotations: { ...(held && { 'kube-interlock.dev/hold': JSON.stringify(held) }), ...more.annotations },
      ownerReferences: owner ? [{ kind: owner, name: 'api-abc', uid: 'uid-api-abc', controller: true }] : [],
      deletionTimestamp: more.terminating ? ago(0) : undefined,
    }),
    spec: {
      readinessGates: gate ? [{ conditionType: 'kube-interlock.dev/in-rotation' }] : [],
      volumes,
      nodeName: more.node ?? `node-of-${name}`,
      containers: more.containers ?? [{ name: 'api' }],
      terminationGracePeriodSeconds: more.grace,
    },
    status: {
      phase: more.phase ?? 'Running',
      podIP: more.ip ?? addressOf(name),
      podIPs: (more.ips ?? [more.ip ?? addressOf(name)]).map((ip) => ({ ip })),
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
    },
  };
}

export const sleeping = (name, more) =>
  pod(name, { containers: [{ name: 'api', lifecycle: { preStop: { sleep: { seconds: 5 } } } }], ...more });

export function node(name, spec, kubeletVersion) {
  return { apiVersion: 'v1', kind: 'Node', metadata: { name }, spec, status: { nodeInfo: { kubeletVersion } } };
}

export function namespace(annotations) {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE, annotations } };
}

export function service({ name = 'api', annotations, labels, ...spec } = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: meta(name, { annotations, labels }),
    spec: { selector: { app: 'api' }, ...spec },
  };
}

export const apiService = {
  apiVersion: 'apiregistration.k8s.io/v1',
  kind: 'APIService',
  metadata: { name: 'v1.api.example.test' },
  spec: { service: { namespace: NAMESPACE, name: 'api' } },
};

/** Endpoints and an EndpointSlice, which may disagree. */
export function routing(inEndpoints, inSlice = inEndpoints, of = 'api') {
  const target = (name) => ({ kind: 'Pod', name, uid: `uid-${name}` });
  return [
    {
      apiVersion: 'v1',
      kind: 'Endpoints',
      metadata: meta(of),
      subsets: [{ addresses: inEndpoints.map((name) => ({ ip: addressOf(name), targetRef: target(name) })) }],
    },
    {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: meta(`${of}-x`, { labels: { 'kubernetes.io/service-name': of } }),
      endpoints: inSlice.map((name) => ({ addresses: [addressOf(name)], targetRef: target(name) })),
    },
  ];
}

export function deployment({ replicas = 1, strategy, annotations, conditions, containers = [{ name: 'api' }] } = {}) {
  const ownerReferences = [{ kind: 'Deployment', name: 'api', controller: true }];
  const selector = { matchLabels: { app: 'api', 'pod-template-hash': 'abc' } };
  return [
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata: meta('api', { annotations }), spec: { replicas, strategy } },
    {
      apiVersion: 'apps/v1',
      kind: 'ReplicaSet',
      metadata: meta('api-abc', { ownerReferences }),
      spec: { replicas, selector, template: { spec: { containers } } },
      status: { conditions },
    },
  ];
}

/** A StatefulSet or DaemonSet, for pods made with that `owner`. */
export function workload(kind, spec, status) {
  return { apiVersion: 'apps/v1', kind, metadata: meta('api-abc'), spec, status };
}

export function budget(status, spec = { minAvailable: status.desiredHealthy }, name = 'api') {
  return {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: meta(name),
    spec: { selector: { matchLabels: { app: 'api' } }, ...spec },
    status,
  };
}

export function policy(spec, namespace = NAMESPACE) {
  return { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: 'policy', namespace }, spec };
}

export function kubeProxy(configuration) {
  const metadata = { namespace: 'kube-system', name: 'kube-proxy' };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'config.conf': configuration } };
}

export function claim(mode) {
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: meta('data'), spec: { accessModes: [mode] } };
}

/** Two replicas of a protected Service, or one. Later objects replace earlier ones of the same name. */
export const pair = (...more) =>
  viewOf([apiService, service(), deployment({ replicas: 2 }), pod('a'), pod('b'), routing(['a', 'b']), more]);
export const alone = (...more) => viewOf([apiService, service(), deployment(), pod('a'), routing(['a']), more]);

export const withdrawn = (hold, name = 'a') =>
  pod(name, {
    owner: 'Deployment',
    labels: { 'pod-template-hash': 'abc' },
    hold: { withdrawnBy: 'label', removedLabels: { app: 'api' }, detached: true, owner: { name: 'api-abc' }, ...hold },
  });

/** The annotation that a lapsed hold of pod a leaves. */
export function askedBefore(more) {
  const asked = {
    version: 1,
    uid: 'uid-a',
    caller: ADMIN.username,
    since: ago(120_000),
    requestedAt: ago(120_000),
    cordoned: false,
  };
  return { 'kube-interlock.dev/asked': JSON.stringify({ ...asked, ...more }) };
}

export const removal = (more = {}) => ({
  type: 'remove-pod',
  by: 'eviction',
  namespace: NAMESPACE,
  name: 'a',
  actor: ADMIN,
  ...more,
});

export function reviewOf(request) {
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: {
      uid: 'uid-review',
      name: 'a',
      namespace: NAMESPACE,
      userInfo: ADMIN,
      resource: { group: '', version: 'v1', resource: 'pods' },
      ...request,
    },
  };
}

export const evictionReview = (more) =>
  reviewOf({
    kind: { group: 'policy', version: 'v1', kind: 'Eviction' },
    subResource: 'eviction',
    operation: 'CREATE',
    object: {},
    ...more,
  });

export const deletionReview = (oldObject, more) =>
  reviewOf({ kind: { group: '', version: 'v1', kind: 'Pod' }, operation: 'DELETE', oldObject, ...more });
