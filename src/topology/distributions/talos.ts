import { CONTROLLERS, type Distribution, memberAt } from './distribution.ts';

/** etcd is a system service on each control-plane Node, with no pod. */
export const talos: Distribution = {
  name: 'Talos',
  recognises: (_, nodes) => nodes.some(({ status }) => status.nodeInfo.osImage?.startsWith('Talos')),
  pods: {
    // The label `component` came only with Talos 1.9.
    namespaces: [{ namespace: 'kube-system', labelSelector: `k8s-app in (kube-apiserver,${CONTROLLERS.join()})` }],
    isEtcd: () => false,
    isApiServer: ({ metadata }) => metadata.labels['k8s-app'] === 'kube-apiserver',
    isController: ({ metadata }, name) => metadata.labels['k8s-app'] === name,
  },
  members: (_, nodes) => nodes.map(memberAt),
  // A refusal would save nothing, and the provider's count of members would then never match its Machines.
  hasRemovedMemberOf: (machine, { username }) =>
    username.startsWith('system:serviceaccount:cacppt-system:') &&
    machine.metadata.ownerReferences.some(({ kind }) => kind === 'TalosControlPlane'),
};
