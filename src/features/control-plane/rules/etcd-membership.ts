import { shellWord } from '../../../base/text.ts';
import type { Rule } from '../../../engine/rule.ts';
import type { ControlPlane, Host } from '../../../topology/hosts.ts';
import { isDeleting } from '../../../topology/removal.ts';
import { inspect, type Report } from '../gate.ts';
import { isHostless } from '../health.ts';
import { deleteMachineCommand, inference, objectOf, removeMemberCommand } from '../messages.ts';

type Mismatch = Omit<Report, 'object'> | undefined;

export const etcdMembership: Rule = {
  id: 'etcd-membership',
  about: {
    summary: 'Every etcd member has a host, and every control-plane host has a member.',
    why: 'A member that outlives its host still counts towards quorum, so the cluster can lose fewer hosts than it seems to. A host without a member adds nothing, and its API server cannot work.',
    reports: 'Members, Nodes and Machines that do not match up, and members that have not finished joining.',
    remedy: 'Remove the member or the host that is left over. Each finding has the command.',
  },
  ...inspect('etcd-membership', (plane) =>
    plane.hosts.flatMap((host) => {
      if (isDeleting(host)) return [];
      const found = [plane.external ? undefined : ofMember(plane, host), ofMachine(plane, host)];
      return found.flatMap((mismatch) => (mismatch ? { object: objectOf(host), ...mismatch } : []));
    }),
  ),
};

function ofMember(plane: ControlPlane, host: Host): Mismatch {
  const { member, node, machine, name } = host;
  if (!member) {
    const apiOnly = plane.distribution.expectsMember?.(node) === false;
    const known =
      plane.listed || plane.members.some((one) => plane.hosts.some((at) => at.member === one && at.etcdPod));
    if (!known || apiOnly || !(node ?? machine?.status.nodeRef)) return undefined;
    return {
      severity: plane.listed ? 'error' : 'warning',
      message: `${name} is a control-plane host with no etcd member.${inference(plane)}`,
      remedy: `Unless it is still joining, remove the host:\n${deleteMachineCommand(host) ?? `kubectl delete node ${shellWord(name)}`}`,
    };
  }
  const remove = removeMemberCommand(plane, member);
  if (member.name === '') {
    return {
      severity: 'warning',
      message: `the etcd member for ${name} was added and has not started${member.learner ? '' : ', yet it counts as a voter'}.`,
      remedy: `Unless its host is still joining, remove it:\n${remove}`,
    };
  }
  if (isHostless(plane, host)) {
    return {
      severity: 'error',
      message: `the etcd member ${name} has no Node or Machine${member.learner ? '' : ', yet it counts as a voter'}.`,
      remedy: `If its host is gone for good, remove it:\n${remove}`,
    };
  }
  if (!member.learner) return undefined;
  return {
    severity: 'info',
    message: `${name} is a learner: it casts no vote until it is promoted.`,
    remedy: `None while it is joining. If the join was abandoned, remove it:\n${remove}`,
  };
}

function ofMachine({ hosts, view }: ControlPlane, host: Host): Mismatch {
  const { machine, node, name } = host;
  if (node && !machine && hosts.some((other) => other.machine)) {
    return {
      severity: 'warning',
      message: `the control-plane Node ${name} has no Machine, so no rollout will replace it.`,
      remedy: `If its host is gone, remove its member and then the Node:\nkubectl delete node ${shellWord(name)}`,
    };
  }
  if (!machine || node || view.list('Node').length === 0) return undefined;
  const remove = deleteMachineCommand(host) ?? '';
  if (!machine.status.nodeRef) {
    return {
      severity: 'info',
      message: `the Machine ${machine.metadata.name} has no Node yet.`,
      remedy: `None while it is joining. If it is stuck, delete it:\n${remove}`,
    };
  }
  return {
    severity: 'warning',
    message: `the Machine ${machine.metadata.name} names the Node ${name}, which does not exist.`,
    remedy: `Restart that host's kubelet so that it registers again, or replace the Machine:\n${remove}`,
  };
}
