import { hostnameOf } from '../../base/urls.ts';
import type { ClusterView, Derivation } from '../../kube/view.ts';
import { apiServerFlag } from '../static-pods.ts';
import type { DeclaredMember, Distribution } from './distribution.ts';
import { externalEtcdOf, KUBEADM_PODS } from './kubeadm.ts';

/** kubeadm, told that etcd is external, while its members are system services on any of the inventory's hosts. */
export const kubespray: Distribution = {
  name: 'Kubespray',
  recognises: (view) => membersOf(view).some(({ unknown }) => !unknown),
  members: membersOf,
  expectsMember: () => false,
  membersElsewhere: true,
  sharesMembers: true,
};

function membersOf(view: ClusterView): DeclaredMember[] {
  const declared = externalEtcdOf(view);
  if (!declared) return [];
  // What the API servers use is observed, and kubeadm-config only declared.
  const used = view
    .list('Pod', 'kube-system')
    .filter(KUBEADM_PODS.isApiServer)
    .flatMap((pod) => apiServerFlag(pod, 'etcd-servers')?.split(',') ?? []);
  const nodes = view.derive(NODES_BY_ADDRESS);
  return [...new Set(used.length > 0 ? used : declared)].map((url) => {
    const node = nodes.get(hostnameOf(url));
    return node
      ? { name: node, clientUrls: [url] }
      : { name: hostnameOf(url), clientUrls: [url], unknown: 'it runs on no Node' };
  });
}

const NODES_BY_ADDRESS: Derivation<Map<string, string>> = {
  kinds: ['Node'],
  compute: (view) =>
    new Map(
      view
        .list('Node')
        .flatMap(({ metadata, status }) => status.addresses.map(({ address }) => [address, metadata.name])),
    ),
};
