import { stringify } from 'yaml';
import type { Manifest } from './api.ts';
import { base64 } from './pki.ts';
import type { Site } from './site.ts';

export const CONTROL_PLANE_ROLE = 'node-role.kubernetes.io/control-plane';

/** The manifest of etcd or the API server, with kubeadm's labels and annotations. */
export function staticPod(host: { name: string; address: string }, command: string[], tag: string): Manifest {
  const [component] = command;
  const annotations =
    component === 'etcd'
      ? { 'kubeadm.kubernetes.io/etcd.advertise-client-urls': `https://${host.address}:2379` }
      : { 'kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint': `${host.address}:6443` };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: `${component}-${host.name}`,
      namespace: 'kube-system',
      labels: { component, tier: 'control-plane' },
      annotations,
    },
    spec: {
      nodeName: host.name,
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      tolerations: [{ operator: 'Exists', effect: 'NoExecute' }],
      containers: [{ name: component, image: `registry.k8s.io/${component}:${tag}`, command }],
    },
  };
}

interface ApiServers {
  certSANs: string[];
  /** Besides kubeadm's own. */
  apiServerFlags: object;
}

/** kubeadm-config, and cluster-info with the role that lets anyone read it. */
export function kubeadmObjects(
  site: Site,
  kubernetesVersion: string,
  { certSANs, apiServerFlags }: ApiServers,
): Manifest[] {
  // The lab's hosts share one network, so each binds its own address in place of this.
  const flags = Object.entries({ 'bind-address': '0.0.0.0', ...apiServerFlags });
  const configuration = {
    apiVersion: 'kubeadm.k8s.io/v1beta4',
    kind: 'ClusterConfiguration',
    clusterName: 'kubernetes',
    kubernetesVersion,
    controlPlaneEndpoint: `${site.apiName}:6443`,
    apiServer: { certSANs, extraArgs: flags.map(([name, value]) => ({ name, value: String(value) })) },
    etcd: { local: { dataDir: '/var/lib/etcd' } },
    networking: { dnsDomain: 'cluster.local', serviceSubnet: '10.96.0.0/16' },
  };
  const discovery = {
    apiVersion: 'v1',
    clusters: [{ cluster: { 'certificate-authority-data': base64(site.ca.cert), server: site.server }, name: '' }],
    contexts: null,
    'current-context': '',
    kind: 'Config',
    users: null,
  };
  const apiGroup = 'rbac.authorization.k8s.io';
  const reader = { name: 'kubeadm:bootstrap-signer-clusterinfo', namespace: 'kube-public' };
  return [
    {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'kubeadm-config', namespace: 'kube-system' },
      data: { ClusterConfiguration: stringify(configuration) },
    },
    {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'cluster-info', namespace: 'kube-public' },
      data: { kubeconfig: stringify(discovery, { lineWidth: 0, indentSeq: false }) },
    },
    {
      apiVersion: `${apiGroup}/v1`,
      kind: 'Role',
      metadata: reader,
      rules: [{ apiGroups: [''], resources: ['configmaps'], resourceNames: ['cluster-info'], verbs: ['get'] }],
    },
    {
      apiVersion: `${apiGroup}/v1`,
      kind: 'RoleBinding',
      metadata: reader,
      roleRef: { apiGroup, kind: 'Role', name: reader.name },
      subjects: [{ apiGroup, kind: 'User', name: 'system:anonymous' }],
    },
  ];
}
