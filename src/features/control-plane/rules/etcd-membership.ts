import { listOf, shellWord } from '../../../base/text.ts';
import { hostnamesOf } from '../../../base/urls.ts';
import type { DiagnosisBody, Rule } from '../../../engine/rule.ts';
import { conditionOf, isTrue } from '../../../kube/objects/fields.ts';
import { foreignStatusOn } from '../../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { hasOtherClusterAt } from '../../../topology/other-clusters.ts';
import { isDeleting } from '../../../topology/removal.ts';
import { describeForeignMember, describeOtherClusters } from '../divergence.ts';
import { inspect } from '../gate.ts';
import { isHostless } from '../health.ts';
import {
  accessRemedy,
  deleteMachineCommand,
  inference,
  machineWords,
  objectOf,
  removeMemberCommand,
  updateMemberCommand,
} from '../messages.ts';
import { stalePeerUrl } from '../peer-url.ts';
import { hasNoMember, isJoining, mayBeNewMachine, strayRemedy } from '../recovery.ts';

type Mismatch = Omit<DiagnosisBody, 'object'> | undefined;

export const etcdMembership: Rule = {
  id: 'etcd-membership',
  about: {
    summary: 'Every etcd member has a host, and every control-plane host has a member.',
    why: 'A member that outlives its host still counts towards quorum, so the cluster can lose fewer hosts than it seems to. A host without a member adds nothing, and its API server cannot work.',
    reports:
      'Members, Nodes and Machines that do not match up, members that have not finished joining, a host whose etcd is of another cluster, and a peer URL that its member has given up.',
    remedy: 'Join the host again, or remove what is left over. A finding has the command once etcd confirms the need.',
  },
  ...inspect('etcd-membership', (plane, { now }) => {
    // Every other finding would depend on which list is believed.
    if (plane.contested) return [{ severity: 'error', object: 'etcd', ...describeOtherClusters(plane) }];
    return [...ofClusterElsewhere(plane), ...plane.hosts.flatMap((host) => ofHost(plane, host, now))];
  }),
};

function ofHost(plane: ControlPlane, host: Host, now: number): DiagnosisBody[] {
  if (isDeleting(host)) return [];
  if (isOrphanNode(plane, host)) return [orphanNode(host)];
  const found = [
    plane.external ? undefined : ofMembership(plane, host, now),
    ofPeerUrl(plane, host),
    ofMachine(plane, host, now),
  ];
  return found.flatMap((mismatch) => (mismatch ? { object: objectOf(host), ...mismatch } : []));
}

/** One that runs on a host is reported with that host. */
function ofClusterElsewhere(plane: ControlPlane): DiagnosisBody[] {
  const etcd = plane.view.evidence.controlPlane?.etcd;
  if (!etcd?.otherClusters || plane.hosts.some(({ addresses }) => hasOtherClusterAt(etcd, addresses))) return [];
  return [{ severity: 'warning', object: 'etcd', ...describeOtherClusters(plane) }];
}

/** Cluster API tries to delete a Machine's Node for 10 s only, and then leaves it. */
function isOrphanNode({ hosts, listed, external }: ControlPlane, { node, machine, member }: Host): boolean {
  if (!node || machine || member || !hosts.some((other) => other.machine)) return false;
  return (listed || external) && conditionOf(node.status.conditions, 'Ready')?.status === 'Unknown';
}

function orphanNode(host: Host): DiagnosisBody {
  return {
    severity: 'warning',
    object: objectOf(host),
    message: `the Node ${host.name} has no Machine and no etcd member, and its kubelet is silent: a rollout has left it behind.`,
    remedy: `Delete it:\nkubectl delete node ${shellWord(host.name)}`,
  };
}

function ofMembership(plane: ControlPlane, host: Host, now: number): Mismatch {
  const foreign = foreignStatusOn(plane, host);
  const isListedApart = hasOtherClusterAt(plane.view.evidence.controlPlane?.etcd, host.addresses);
  if (foreign || isListedApart) return { severity: 'error', ...describeForeignMember(host, foreign) };
  if (host.member && mayBeNewMachine(plane, host, now) && (host.member.name === '' || isHostless(plane, host))) {
    const message = `the etcd member for ${host.name} is joining: a new Machine has no Node yet.`;
    return { severity: 'info', message, remedy: 'None while it is joining.' };
  }
  return host.member ? ofMember(plane, host, now) : withoutMember(plane, host, now);
}

function withoutMember(plane: ControlPlane, host: Host, now: number): Mismatch {
  const { node, machine, name } = host;
  const apiOnly = plane.distribution.expectsMember?.(node) === false;
  const known = plane.listed || plane.hosts.some(({ member, etcdPod }) => member && etcdPod);
  if (!known || apiOnly || !(node ?? machine?.status.nodeRef)) return undefined;
  const message = `${name} is a control-plane host with no etcd member.${inference(plane)}`;
  if (isJoining(host, now))
    return { severity: plane.listed ? 'error' : 'warning', message, remedy: 'Wait: it may still be joining.' };
  const rejoin = `Reset ${name} and join it to the control plane again.`;
  if (!plane.listed) {
    return { severity: 'error', message, remedy: `Confirm that etcd does not list it. ${accessRemedy(plane)}` };
  }
  if (!hasNoMember(plane, host, now)) {
    return { severity: 'error', message, remedy: `See that no member is its own under another name. ${rejoin}` };
  }
  // A Node that works only has to join again.
  if (!machine && isTrue(node?.status.conditions ?? [], 'Ready')) return { severity: 'error', message, remedy: rejoin };
  const remove = deleteMachineCommand(host) ?? `kubectl delete node ${shellWord(name)}`;
  return {
    severity: 'error',
    message,
    remedy: `${machine ? 'Have it replaced' : `${rejoin} Only if it is to go for good`}:\n${remove}`,
  };
}

function ofMember(plane: ControlPlane, host: Host, now: number): Mismatch {
  const { member, name } = host;
  if (member?.name === '') {
    return {
      severity: 'warning',
      message: `the etcd member for ${name} was added and has not started${member.learner ? '' : ', yet it counts as a voter'}.`,
      remedy: `Wait while its host is joining. Only if that join was abandoned:\n${removeMemberCommand(plane, member)}`,
    };
  }
  if (isHostless(plane, host)) {
    return {
      severity: 'error',
      message: `the etcd member ${name} has no Node or Machine${member?.learner ? '' : ', yet it counts as a voter'}.`,
      remedy: strayRemedy(plane, host, now),
    };
  }
  if (!member?.learner) return undefined;
  return {
    severity: 'info',
    message: `${name} is a learner: it casts no vote until it is promoted.`,
    remedy: "None while it is joining. If it stays a learner, read the log of that host's join.",
  };
}

function ofPeerUrl(plane: ControlPlane, host: Host): Mismatch {
  const { member, name } = host;
  const stale = stalePeerUrl(host);
  if (!member || !stale) return undefined;
  const harm =
    plane.members.length > 1
      ? 'The other members dial the listed one'
      : 'A host that joins would dial the listed one, and take quorum with it';
  return {
    severity: member.down || hostnamesOf(stale.listed).length === 0 ? 'error' : 'warning',
    message: `etcd lists the peer URL ${listOf(stale.listed)} for ${name}, whose pod advertises ${listOf(stale.wanted)}. ${harm}.`,
    remedy: `Correct the list:\n${updateMemberCommand(plane, member, stale.wanted)}`,
  };
}

function ofMachine(plane: ControlPlane, host: Host, now: number): Mismatch {
  const { hosts, view } = plane;
  const { machine, node, name } = host;
  if (node && !machine && hosts.some((other) => other.machine)) {
    if (mayBeNewMachine(plane, host, now)) return undefined;
    return {
      severity: 'warning',
      message: `the control-plane Node ${name} has no Machine, so no rollout will replace it.`,
      remedy: `Find out where it came from:\nkubectl describe node ${shellWord(name)}`,
    };
  }
  if (!machine || node || view.list('Node').length === 0) return undefined;
  const describe = `kubectl describe ${machineWords(machine)}`;
  if (!machine.status.nodeRef) {
    return {
      severity: 'info',
      message: `the Machine ${machine.metadata.name} has no Node yet.`,
      remedy: `None while it is joining. If it is stuck, see why:\n${describe}`,
    };
  }
  return {
    severity: 'warning',
    message: `the Machine ${machine.metadata.name} names the Node ${name}, which does not exist.`,
    remedy: `Restart that host's kubelet so that it registers again. To see whether the host still exists:\n${describe}`,
  };
}
