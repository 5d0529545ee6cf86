import type { Rule } from '../../../engine/rule.ts';
import { controlPlaneMatches, hostRemovalMatches } from '../../control-plane/index.ts';
import { judgeAddressWrite } from './address-write.ts';
import { judgeCertificateNames } from './certificate-names.ts';
import { checkCopies } from './check-copies.ts';
import { checkCiliumAddress } from './cilium-address.ts';
import { addressMatches } from './matches.ts';
import { judgePinnedHost } from './pinned-host.ts';
import { checkKubelets } from './silent-kubelets.ts';
import { checkVirtualIp, judgeLastHolder } from './virtual-ip.ts';

export const apiAddress: Rule = {
  id: 'api-address',
  about: {
    summary: "Every object that holds the API's address holds one that works.",
    why:
      'kube-proxy, the network plugin and kubeadm each keep a copy of the address. When a balancer goes, ' +
      'kube-proxy stops following Services on every node, while its pods still show Running.',
    gates:
      'Writing an address that cannot work, or a kubeconfig that cannot be read; dropping a name in use from the ' +
      'certificate; removing the one host that a copy of the address points at, or the last that can hold the virtual IP.',
    reports:
      'Copies of the address that fail or disagree, pods that still run on an old address, bad cluster-info signatures, a virtual IP that cannot move, a Cilium with no address and no kube-proxy, and every kubelet falling silent at once.',
    remedy: 'Run `interlock repair` to see the change, and `interlock repair --yes` to make it.',
  },
  matches: (view, settings) => [
    ...addressMatches(view),
    ...hostRemovalMatches(view, settings),
    ...controlPlaneMatches(view),
  ],
  judge(view, change, context) {
    const { settings } = context;
    if (change.type === 'remove-host') {
      return [...judgePinnedHost(view, change, settings), ...judgeLastHolder(view, change, context)];
    }
    if (change.type !== 'write') return [];
    return [...judgeAddressWrite(view, change, settings), ...judgeCertificateNames(view, change, settings)];
  },
  check: (view, context) => [
    ...checkCopies(view, context),
    ...checkVirtualIp(view, context),
    ...checkCiliumAddress(view),
    ...checkKubelets(view, context.now),
  ],
};
