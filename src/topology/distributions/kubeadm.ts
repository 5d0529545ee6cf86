import { posix } from 'node:path';
import { normalUrl } from '../../base/address.ts';
import type { EtcdctlInvocation } from '../../etcd/pod-etcdctl.ts';
import { PRE_TERMINATE } from '../../kube/marks.ts';
import { findEndpoint, findExternalEtcd } from '../../kube/objects/documents.ts';
import type { Pod } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';
import { etcdFlag, mainContainer } from '../static-pods.ts';
import { CONTROLLERS, type Distribution, type StaticPods } from './distribution.ts';

/** The hook in which KubeadmControlPlane removes a Machine's member. */
export const KCP_HOOK = `${PRE_TERMINATE}kcp-cleanup`;

export const KUBEADM_PODS: StaticPods = {
  namespaces: [{ namespace: 'kube-system', labelSelector: `component in (etcd,kube-apiserver,${CONTROLLERS.join()})` }],
  isEtcd: ({ metadata }) => metadata.labels.component === 'etcd',
  isApiServer: ({ metadata }) => metadata.labels.component === 'kube-apiserver',
  isController: ({ metadata }, name) => metadata.labels.component === name,
};

/** Also what any cluster that no other distribution recognises is taken for. */
export const kubeadm: Distribution = {
  name: 'kubeadm',
  recognises: () => true,
  removesMemberOf: ({ metadata }) => KCP_HOOK in metadata.annotations,
};

/** The pod mounts the whole folder of etcd's certificates, with the one that kubeadm makes for health checks. */
export function kubeadmEtcdctl(pod: Pod): EtcdctlInvocation {
  const authority = etcdFlag(pod, 'trusted-ca-file') ?? '/etc/kubernetes/pki/etcd/ca.crt';
  const client = posix.join(posix.dirname(authority), 'healthcheck-client');
  return {
    container: mainContainer(pod, 'etcd')?.name ?? 'etcd',
    command: ['etcdctl', `--cacert=${authority}`, `--cert=${client}.crt`, `--key=${client}.key`],
  };
}

/** The endpoints of an etcd that kubeadm-config calls external. Undefined if it does not. */
export function externalEtcdOf(view: ClusterView): string[] | undefined {
  const source = view.get('ConfigMap', 'kube-system', 'kubeadm-config')?.data.ClusterConfiguration;
  return source?.includes('external') ? findExternalEtcd(source) : undefined;
}

/** Its API servers are files in /etc/kubernetes/manifests, which nothing on the host puts back when they are moved. */
export function hasMovableManifests(view: ClusterView): boolean {
  return view.get('ConfigMap', 'kube-system', 'kubeadm-config') !== undefined;
}

/** The URL of kubeadm-config's `controlPlaneEndpoint`. */
export function declaredEndpointOf(view: ClusterView): string | undefined {
  const source = view.get('ConfigMap', 'kube-system', 'kubeadm-config')?.data.ClusterConfiguration;
  const found = source === undefined ? undefined : findEndpoint(source);
  return found && 'value' in found && found.value ? normalUrl(found.value, 6443) : undefined;
}
