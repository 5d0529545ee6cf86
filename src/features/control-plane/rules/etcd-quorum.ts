import { count } from '../../../base/text.ts';
import type { Context, DiagnosisBody, FindingBody, Rule } from '../../../engine/rule.ts';
import { quorumOf } from '../../../etcd/quorum.ts';
import { isTrue } from '../../../kube/objects/fields.ts';
import { NOT_ASKED, REJECTED } from '../../../topology/answers.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import type { Member } from '../../../topology/member.ts';
import { isDeleting, type Removal } from '../../../topology/removal.ts';
import { runsApiServer } from '../../../topology/roles.ts';
import { gate, healthInDoubt, inspect } from '../gate.ts';
import { isCleanUp, isElsewhere, isServing, isSound, isVoting } from '../health.ts';
import {
  accessRemedy,
  blindSpot,
  defragCommand,
  doubtRemedy,
  faultsOf,
  inference,
  namesOf,
  objectOf,
  objectOfMember,
  removeMemberCommand,
  replaceCommand,
  unsavedOutput,
} from '../messages.ts';
import {
  hostOfMember,
  isAwayAsPlanned,
  isQuorumLossProven,
  isRebooting,
  isRestarting,
  quorumRecovery,
  recoveryOf,
} from '../recovery.ts';

export const etcdQuorum: Rule = {
  id: 'etcd-quorum',
  about: {
    summary: 'A control-plane host may go only if etcd keeps its quorum afterwards.',
    why: 'etcd serves nothing without a majority of its voting members, and cannot change its membership to get one back. A host that is only shut down keeps its vote, so it costs more than a member that is removed.',
    gates: 'Deleting a control-plane Machine or Node, and cordoning such a Node.',
    reports: 'Members that are down, alarms, and clusters too small to lose a member.',
    remedy:
      'Wait for a host that is rebooting. Otherwise bring the broken member back, or add a host. A removal or a restore is offered last, and only when etcd itself shows the need.',
  },
  ...gate('etcd-quorum', judgeQuorum),
  ...inspect('etcd-quorum', reports),
};

function judgeQuorum(removal: Removal, { now }: Context): FindingBody {
  const { plane, host } = removal;
  if (plane.external) return { verdict: 'allow', message: `${storeOf(plane)}, so ${host.name} holds no member.` };
  const doubt = healthInDoubt(plane, now);
  if (doubt) return doubt;
  if (isCleanUp(removal)) {
    const message = `${host.name} shows no sign of life, and the API answers with too few of the hosts for a quorum, as after a restore.`;
    return { verdict: 'allow', warning: true, message: message + inference(plane) };
  }
  const answer = isVoting(host.member) && (plane.spare ?? 0) >= 0 ? judgeVoter(removal, now) : ofRest(removal, now);
  const evidence = {
    source: plane.source,
    voters: plane.voters.length,
    healthy: plane.voters.filter(isSound).length,
    effect: removal.effect,
  };
  const caveat = answer.verdict === 'allow' ? unsavedOutput(plane) : '';
  return { ...answer, message: answer.message + inference(plane) + caveat, evidence };
}

/** The host casts no vote, or quorum is lost already. */
function ofRest({ plane, host }: Removal, now: number): FindingBody {
  if ((plane.spare ?? 0) < 0)
    return { verdict: 'deny', message: quorumLost(plane, now), remedy: quorumRecovery(plane, now) };
  const { member } = host;
  const ofMember = member?.learner ? 'is a learner' : member?.down;
  const state = member ? ofMember : 'has no etcd member';
  return { verdict: 'allow', message: `${host.name} ${state}, and the other members have quorum.` };
}

/** Whether the other voters are enough. It does not ask how the host's own member is. */
export function judgeVoter({ plane, host, effect, step }: Removal, now: number): FindingBody {
  const rest = plane.voters.filter((voter) => voter !== host.member);
  const size = effect === 'removed' ? rest.length : plane.voters.length;
  const healthy = rest.filter(isSound).length;
  const doing = effect === 'removed' ? `removing ${host.name}` : `taking ${host.name} down`;
  const outcome = `${count(healthy, 'healthy member')} of ${size}, and etcd needs ${quorumOf(size)}.`;
  if (healthy >= quorumOf(size)) return { verdict: 'allow', message: `${doing} leaves ${outcome}` };
  if (rest.length === 0) {
    return {
      verdict: 'deny',
      message: `${host.name} holds the only etcd member, so ${doing} takes the cluster with it.`,
      remedy: 'Add control-plane hosts first. To delete the whole cluster, delete its Cluster.',
    };
  }
  const doubtful = rest.filter(({ unknown }) => unknown);
  if (healthy + doubtful.length >= quorumOf(size)) {
    return {
      verdict: 'unknown',
      message: `${doing} might leave only ${outcome} ${faultsOf(plane, doubtful, now)}`,
      remedy: doubtRemedy(plane, doubtful),
    };
  }
  const broken = rest.filter((voter) => !isSound(voter) && !voter.unknown);
  if (broken.length > 0) {
    const down = broken.filter((member) => member.down);
    const rebooting = down.filter((member) => isRebooting(plane, member, now));
    const alarmed = broken.filter((member) => !member.down);
    const cures = alarmed.flatMap((member) => member.alarms.map((alarm) => cureFor(plane, alarm, member)));
    return {
      verdict: healthy + rebooting.length >= quorumOf(size) ? 'wait' : 'deny',
      message: `${doing} would leave ${outcome} ${faultsOf(plane, broken, now)}`,
      remedy: [recoveryOf(plane, down, now), ...new Set(cures)].join('\n').trim(),
    };
  }
  const why = step === 'delete-machine' ? 'Its Machine has no hook that removes the member' : 'Its member stays';
  return {
    verdict: 'deny',
    message: `${doing} would leave ${outcome} ${why}, and still counts as a voter.`,
    remedy:
      host.member && plane.listed && (step === 'delete-machine' || step === 'delete-node')
        ? `Add a third host first. Only if this one is to go for good, remove its member while it is up:\n${removeMemberCommand(plane, host.member)}`
        : 'Add a third host first.',
  };
}

function storeOf({ distribution: { otherStore } }: ControlPlane): string {
  return otherStore ? `the cluster's data is ${otherStore}` : 'etcd is external';
}

function quorumLost(plane: ControlPlane, now: number): string {
  const down = plane.voters.filter((voter) => voter.down);
  const { length } = plane.voters;
  return `etcd ${isQuorumLossProven(plane) ? 'has lost quorum' : 'may be without quorum'}: it has ${count(length - down.length, 'working member')} of ${length} and needs ${quorumOf(length)}. ${faultsOf(plane, down, now)}`;
}

function cureFor(plane: ControlPlane, alarm: string, member: Member | undefined): string {
  const steps =
    alarm === 'NOSPACE'
      ? [
          'Delete what fills the database or raise --quota-backend-bytes. Then defragment each member, and disarm the alarm:',
          ...new Set(plane.members.filter(({ down }) => !down).map(defragCommand)),
        ]
      : [
          'Confirm which member differs from the others:',
          'etcdctl endpoint hashkv --cluster -w json',
          'Replace that member, then disarm the alarm:',
          ...(member && plane.listed && plane.voters.length > 2 ? [replaceCommand(plane, member)] : []),
        ];
  return [...steps, 'etcdctl alarm disarm'].join('\n');
}

function reports(plane: ControlPlane, { now }: Context): DiagnosisBody[] {
  const info = (message: string, remedy = 'None needed.'): DiagnosisBody => ({
    severity: 'info',
    object: 'etcd',
    message,
    remedy,
  });
  if (plane.external) {
    const down = plane.members.filter((member) => !isSound(member));
    const message = `${storeOf(plane)}, so no member is guarded. ${faultsOf(plane, down, now)}`;
    return [info(message.trim(), 'Watch it with its own tools.'), ...alarms(plane)];
  }
  // etcd-membership reports it.
  if (plane.contested) return alarms(plane);
  const doubt = plane.spare === undefined ? healthInDoubt(plane, now) : undefined;
  if (doubt)
    return [
      info(doubt.message, doubt.remedy),
      ...(plane.source === 'etcd' ? [] : faults(plane, now)),
      ...alarms(plane),
    ];
  const found = [...faults(plane, now), ...doubts(plane, now), ...alarms(plane)];
  if (plane.source !== 'etcd') {
    const rest =
      plane.record?.source === 'etcd'
        ? ', and the rest is what etcd last told the guard'
        : ', which shows no learner, alarm or divergence';
    found.push(
      info(
        `members' health is inferred from the ${plane.source === 'pods' ? 'etcd pods' : 'Nodes'}${rest}.${blindSpot(plane)}`,
        accessRemedy(plane),
      ),
    );
  }
  if (plane.voters.length < 3) {
    const message = `etcd has ${count(plane.voters.length, 'voting member')}, so no host can go down without an outage.`;
    found.push(info(message, 'Run three control-plane hosts.'));
  }
  return found;
}

function faults(plane: ControlPlane, now: number): DiagnosisBody[] {
  const spare = plane.voters.filter(isVoting).length - quorumOf(plane.voters.length);
  const margin = spare === 0 ? 'One more failure costs quorum.' : `etcd can take ${count(spare, 'more failure')}.`;
  return plane.members
    .filter(({ down }) => down)
    .map((member): DiagnosisBody => {
      const object = objectOfMember(plane, member);
      if (member.unplaced) {
        const message = `the member that answered on loopback, ${member.name}, ${member.down}.`;
        return { severity: 'error', object, message, remedy: accessRemedy(plane) };
      }
      if (spare < 0 && !member.learner) {
        return {
          severity: 'error',
          object,
          message: quorumLost(plane, now) + inference(plane),
          remedy: quorumRecovery(plane, now),
        };
      }
      const host = hostOfMember(plane, member);
      const isLeaving = host !== undefined && isDeleting(host);
      const isReturning =
        isRebooting(plane, member, now) || isRestarting(plane, host, now) || isAwayAsPlanned(host, now);
      return {
        severity: member.learner || isLeaving || isReturning ? 'warning' : 'error',
        object,
        message: `${faultsOf(plane, [member], now)} ${member.learner ? 'It is a learner, and casts no vote.' : margin}${inference(plane)}`,
        remedy: recoveryOf(plane, [member], now),
      };
    });
}

function doubts(plane: ControlPlane, now: number): DiagnosisBody[] {
  return plane.hosts.flatMap((host): DiagnosisBody[] => {
    if (!host.member?.unknown) return [];
    // The member may be well, but a host that serves nothing is not.
    const isIdle = (host.apiServer ?? runsApiServer(host.node)) && !isServing(plane, host);
    const failing = isIdle && !isDeleting(host) && !isRestarting(plane, host, now) && !isAwayAsPlanned(host, now);
    const unasked =
      [NOT_ASKED, REJECTED].includes(host.member.unknown) &&
      (!host.node || isTrue(host.node.status.conditions, 'Ready'));
    const concern = failing ? 'error' : 'warning';
    const severity = isElsewhere(plane, host) || unasked ? 'info' : concern;
    const message = `${faultsOf(plane, [host.member], now)} Its vote cannot be counted on.${inference(plane)}`;
    return [{ severity, object: objectOf(host), message, remedy: doubtRemedy(plane, [host.member]) }];
  });
}

function alarms(plane: ControlPlane): DiagnosisBody[] {
  return plane.alarms.map(({ memberId, alarm }) => {
    const member = plane.members.find(({ id }) => id === memberId);
    return {
      severity: 'error',
      object: member ? objectOfMember(plane, member) : 'etcd',
      message: `${member ? namesOf(plane, [member]) : 'etcd'} has raised the alarm ${alarm}, so etcd refuses writes.`,
      remedy: cureFor(plane, alarm, member),
    };
  });
}
