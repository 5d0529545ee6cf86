import { PRE_TERMINATE } from '../../kube/marks.ts';
import { conditionOf } from '../../kube/objects/fields.ts';
import type { Node } from '../../kube/objects/hosts.ts';
import { type DeclaredMember, type Distribution, memberAt } from './distribution.ts';

const ETCD_ROLE = 'node-role.kubernetes.io/etcd';

const hasEtcdRole = (node: Node | undefined): boolean => Boolean(node?.metadata.labels[ETCD_ROLE]);

/** k3s, or a distribution that is built on it under another `program` name. */
export function builtOnK3s(name: string, program: string): Distribution {
  return {
    name,
    recognises: (_, nodes) => nodes.some(({ status }) => status.nodeInfo.kubeletVersion?.includes(`+${program}`)),
    nodeRoles: [ETCD_ROLE],
    members: (_, nodes) => nodes.filter(hasEtcdRole).flatMap((node) => memberOn(node, program)),
    // It adds a random suffix.
    nodeNameOf: (member) => member.replace(/-[0-9a-f]{8}$/, ''),
    // API servers and members may run on separate Nodes.
    expectsMember: hasEtcdRole,
    otherStore: 'in SQLite or in a database elsewhere',
    hasOwnProxy: true,
    removalAnnotation: `etcd.${program}.cattle.io/remove`,
  };
}

export const k3s: Distribution = {
  ...builtOnK3s('k3s', 'k3s'),
  embedsControllers: true,
  // Its Cluster API provider's hook has no name after the prefix.
  removesMemberOf: ({ metadata }) => metadata.annotations[PRE_TERMINATE.slice(0, -1)] === 'k3s',
};

/** k3s refreshes the condition EtcdIsVoter every 15 s. */
function memberOn(node: Node, program: string): DeclaredMember[] {
  const voter = conditionOf(node.status.conditions, 'EtcdIsVoter');
  const reason = voter?.status === 'False' ? voter.reason : undefined;
  if (reason === 'NotAMember' || `etcd.${program}.cattle.io/removed-node-name` in node.metadata.annotations) return [];
  const learner = reason === 'MemberIsLearner';
  const down = voter?.status === 'False' && !learner ? 'is unhealthy, as its Node reports' : undefined;
  return [{ ...memberAt(node), learner, down }];
}
