import type { Rule } from '../../../engine/rule.ts';
import { controlPlaneMatches, hostRemovalMatches } from '../../control-plane/index.ts';
import { judgeAddressWrite } from './address-write.ts';
import { judgeCertificateNames } from './certificate-names.ts';
import { checkCopies } from './check-copies.ts';
import { addressMatches } from './matches.ts';
import { judgePinnedHost } from './pinned-host.ts';
import { checkKubelets } from './silent-kubelets.ts';

export const apiAddress: Rule = {
  id: 'api-address',
  about: {
    summary: "Every object that holds the API's address holds one that works.",
    why:
      'kube-proxy, the network plugin and kubeadm each keep a copy of the address. When a balancer goes, ' +
      'kube-proxy stops following Services on every node, while its pods still show Running.',
    gates:
      'Writing an address that cannot work, or a kubeconfig that cannot be read; dropping a name in use from the ' +
      'certificate; removing the one host that a copy of the address points at.',
    reports:
      'Copies of the address that fail or disagree, pods that still run on an old address, bad cluster-info signatures, and every kubelet falling silent at once.',
    remedy: 'Run `interlock repair` to see the change, and `interlock repair --yes` to make it.',
  },
  matches: (view, settings) => [
    ...addressMatches(view),
    ...hostRemovalMatches(view, settings),
    ...controlPlaneMatches(view),
  ],
  judge(view, change, { settings }) {
    if (change.type === 'remove-host') return judgePinnedHost(view, change, settings);
    if (change.type !== 'write') return [];
    return [...judgeAddressWrite(view, change, settings), ...judgeCertificateNames(view, change, settings)];
  },
  check: (view, context) => [...checkCopies(view, context), ...checkKubelets(view, context.now)],
};
