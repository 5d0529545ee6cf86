// Whether a control plane is fit to lose hosts to a rollout or a scale-down.
import type { FindingBody } from '../../engine/rule.ts';
import { divergenceOf } from '../../topology/agreement.ts';
import type { ControlPlane, Host } from '../../topology/host.ts';
import { isDeleting, isInitialized } from '../../topology/removal.ts';
import { describeDivergence } from './divergence.ts';
import { healthInDoubt, unread } from './gate.ts';
import { isRotationKnown, isServing, isSound } from './health.ts';
import { doubtRemedy, faultsOf, inference } from './messages.ts';
import { recoveryOf } from './recovery.ts';
import type { Rollout } from './rollout.ts';

export function judgeHealth(rollout: Rollout, now: number): FindingBody | undefined {
  const { plane, triggers } = rollout;
  if (rollout.specs && !isInitialized(plane)) return undefined;
  const what =
    triggers.length > 0 ? `changing ${triggers.join(' and ')} starts a rollout` : 'scaling down removes a host';
  const doubt = plane.external ? unread(plane) : healthInDoubt(plane, now);
  if (doubt) return { ...doubt, message: `${what}, and ${doubt.message}` };
  const divergence = plane.external ? undefined : divergenceOf(plane);
  if (divergence) {
    const { message, remedy } = describeDivergence(plane, divergence);
    return { verdict: 'deny', message: `${what}, and ${message}`, remedy };
  }
  const broken = plane.hosts.flatMap((host) => {
    const fault = faultOf(plane, host, now);
    return fault ? { host, fault } : [];
  });
  const alarms = plane.external
    ? []
    : plane.alarms.filter(({ memberId }) => !plane.members.some(({ id }) => id === memberId));
  const faults = [...broken.map(({ fault }) => fault), ...alarms.map(({ alarm }) => `etcd has raised ${alarm}.`)];
  if (faults.length === 0) return undefined;
  const message = `${what}, and the control plane is degraded: ${faults.join(' ')}${inference(plane)}`;
  const hosts = broken.map(({ host }) => host);
  if (triggers.length > 0 && plane.alarms.length === 0 && (plane.spare ?? 0) >= 0 && areFromRollout(plane, hosts)) {
    return {
      verdict: 'allow',
      warning: true,
      message: `${message} The unfinished rollout made what is broken, so this may repair it.`,
    };
  }
  const doubtful = hosts.flatMap(({ member }) => (member?.unknown ? member : []));
  if (doubtful.length === faults.length) return { verdict: 'unknown', message, remedy: doubtRemedy(plane, doubtful) };
  const down = hosts.flatMap(({ member }) => (member?.down ? member : []));
  return {
    verdict: 'deny',
    message,
    remedy: `Repair what is broken first. ${recoveryOf(plane, down, now)}`.trim(),
    evidence: { degraded: hosts.map(({ name }) => name) },
  };
}

/** A new member copies the leader, and KubeadmControlPlane does not compare data. */
export function judgeJoin({ plane }: Rollout): FindingBody | undefined {
  const divergence = plane.external ? undefined : divergenceOf(plane);
  if (!divergence) return undefined;
  const { message, remedy } = describeDivergence(plane, divergence);
  if (!divergence.odd.some(({ leader }) => leader)) return { verdict: 'allow', warning: true, message, remedy };
  return { verdict: 'deny', message: `a new host would copy the leader's data, and ${message}`, remedy };
}

function faultOf(plane: ControlPlane, host: Host, now: number): string | undefined {
  const { member, node, name } = host;
  if (member && !member.learner && !isSound(member)) return faultsOf(plane, [member], now);
  if (!node || isDeleting(host) || member?.learner) return undefined;
  if (!member && !plane.external) return `${name} has no etcd member.`;
  const comparable = isRotationKnown(plane) && plane.hosts.some((other) => other.node && other.apiServer?.inRotation);
  return comparable && !isServing(plane, host) ? `The API server of ${name} is not serving.` : undefined;
}

/** The Machines that a rollout has made so far are its newest. */
function areFromRollout({ kcp, hosts }: ControlPlane, broken: readonly Host[]): boolean {
  const made = kcp?.status.upToDateReplicas ?? kcp?.status.updatedReplicas ?? 0;
  const createdAt = ({ machine }: Host): number => Date.parse(machine?.metadata.creationTimestamp ?? '');
  const older = hosts
    .filter(({ machine }) => machine)
    .sort((a, b) => createdAt(b) - createdAt(a))
    .slice(made);
  return older[0] !== undefined && broken.every((host) => older.every((old) => createdAt(host) > createdAt(old)));
}
