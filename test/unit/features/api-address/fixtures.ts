import { ADMIN, parsed } from '../../../support/view.ts';

export const API = 'https://api.example.test:6443';
export const OLD = 'https://old.example.test:6443';

const object = (apiVersion, kind, namespace, name, { metadata, ...rest } = {}) => ({
  apiVersion,
  kind,
  metadata: { namespace, name, ...metadata },
  ...rest,
});
export const core = (kind, ...rest) => object('v1', kind, ...rest);

export const kubeconfig = (server, more = '') => `apiVersion: v1
clusters:
- cluster:
    server: ${server}${more && `\n    ${more}`}
  name: default
contexts:
- context: {cluster: default}
  name: default
current-context: default
`;

export const proxyText = (text, metadata) =>
  core('ConfigMap', 'kube-system', 'kube-proxy', { data: { 'kubeconfig.conf': text }, metadata });
export const proxy = (server, metadata) => proxyText(kubeconfig(server), metadata);
export const kubeadm = (endpoint) =>
  core('ConfigMap', 'kube-system', 'kubeadm-config', {
    data: { ClusterConfiguration: `controlPlaneEndpoint: "${endpoint}"\n` },
  });
export const clusterInfo = (server) =>
  core('ConfigMap', 'kube-public', 'cluster-info', { data: { kubeconfig: kubeconfig(server) } });
export const calico = (host, port) =>
  core('ConfigMap', 'tigera-operator', 'kubernetes-services-endpoint', {
    data: { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port },
  });
export const secret = (text) =>
  core('Secret', 'default', 'prod-kubeconfig', { data: { value: Buffer.from(text).toString('base64') } });

export const daemonSet = (name, spec = { volumes: [{ configMap: { name } }] }) =>
  object('apps/v1', 'DaemonSet', 'kube-system', name, {
    spec: { selector: { matchLabels: { app: name } }, template: { spec } },
  });
export const cilium = (host, port) => {
  const env = [{ name: 'KUBERNETES_SERVICE_HOST', value: host }];
  if (port) env.push({ name: 'KUBERNETES_SERVICE_PORT', value: port });
  return daemonSet('cilium', { containers: [{ name: 'agent', env }] });
};
export const proxyPod = (nodeName, startTime) =>
  core('Pod', 'kube-system', `kube-proxy-${nodeName}`, {
    metadata: { labels: { app: 'kube-proxy' }, creationTimestamp: startTime },
    spec: { nodeName },
    status: { startTime },
  });
export const writtenBy = (manager, time) => ({
  managedFields: [{ manager, time, fieldsV1: { 'f:data': { 'f:kubeconfig.conf': {} } } }],
});
export const recorded = (record) => ({
  annotations: {
    'kube-interlock.dev/address-repair': JSON.stringify({
      version: 1,
      phase: 'done',
      from: OLD,
      to: API,
      previous: OLD,
      at: '2026-01-05T11:00:00.000Z',
      writes: 1,
      ...record,
    }),
  },
});

export const node = (index, ready = 'True') =>
  core('Node', undefined, `cp-${index}`, {
    metadata: { labels: { 'node-role.kubernetes.io/control-plane': '' } },
    status: {
      addresses: [{ type: 'InternalIP', address: `192.0.2.${index}` }],
      conditions: [{ type: 'Ready', status: ready }],
    },
  });
const ofProd = { 'cluster.x-k8s.io/cluster-name': 'prod' };
export const machine = (index, extra = []) =>
  object('cluster.x-k8s.io/v1beta2', 'Machine', 'default', `prod-${index}`, {
    metadata: { labels: { ...ofProd, 'cluster.x-k8s.io/control-plane': '' } },
    status: {
      nodeRef: { name: `cp-${index}` },
      addresses: [`192.0.2.${index}`, ...extra].map((address) => ({ type: 'InternalIP', address })),
    },
  });
export const cluster = (host, metadata) =>
  object('cluster.x-k8s.io/v1beta2', 'Cluster', 'default', 'prod', {
    metadata,
    spec: {
      controlPlaneEndpoint: { host, port: 6443 },
      controlPlaneRef: { kind: 'KubeadmControlPlane', name: 'prod' },
    },
  });
export const controlPlane = (certSANs) =>
  object('controlplane.cluster.x-k8s.io/v1beta2', 'KubeadmControlPlane', 'default', 'prod', {
    metadata: { labels: ofProd },
    spec: { kubeadmConfigSpec: { clusterConfiguration: { apiServer: { certSANs } } } },
  });

export const operator = (name, status, reason) =>
  object('config.openshift.io/v1', 'ClusterOperator', undefined, name, {
    status: { conditions: [{ type: 'Available', status, reason }] },
  });
export const marker = (status) => core('ConfigMap', 'kube-system', 'bootstrap', { data: { status } });
export const apiService = (name, status, { message, ...spec } = {}) =>
  object('apiregistration.k8s.io/v1', 'APIService', undefined, name, {
    spec: { service: { namespace: 'metrics', name: 'api' }, insecureSkipTLSVerify: true, ...spec },
    status: { conditions: [{ type: 'Available', status, message }] },
  });
export const service = (namespace = 'metrics', port = {}) =>
  core('Service', namespace, 'api', {
    spec: { selector: { app: 'api' }, ports: [{ name: 'https', port: 443, ...port }] },
  });
export const endpoints = (namespace = 'metrics', name = 'https') =>
  core('Endpoints', namespace, 'api', {
    subsets: [{ addresses: [{ ip: '198.51.100.1' }], ports: [{ name, port: 8443 }] }],
  });
export const backend = (ready, reason, namespace = 'metrics') =>
  core('Pod', namespace, 'api-1', {
    metadata: { labels: { app: 'api' } },
    spec: { nodeName: 'worker' },
    status: {
      conditions: [{ type: 'Ready', status: ready }],
      containerStatuses: [{ name: 'api', state: { waiting: { reason } } }],
    },
  });

/** Evidence from `{ url: result }`. */
export const probed = (results, more) => ({
  evidence: {
    addresses: {
      probes: Object.entries(results).map(([url, result]) => ({
        url,
        ...(typeof result === 'string' ? { result } : result),
      })),
      ...more,
    },
  },
});

const inReview = (raw) =>
  raw?.kind === 'Secret' ? { ...raw, metadata: { annotations: {}, ...raw.metadata } } : raw && parsed(raw);
export const write = (before, after) => ({
  type: 'write',
  actor: ADMIN,
  before: inReview(before),
  after: inReview(after),
  raw: { before, after },
});
export const deletion = (raw, actor = ADMIN) => ({
  type: 'delete',
  actor,
  object: inReview(raw),
  resource: `${raw.kind.toLowerCase()}s`,
});

/** `deny`, `warn`, `unknown` or `allow`, then the messages. */
export const summary = (findings) =>
  findings
    .map(({ verdict, severity, warning, message }) => `${severity ?? (warning ? 'warn' : verdict)}: ${message}`)
    .join('\n') || 'nothing';
