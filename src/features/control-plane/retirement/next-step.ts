// The hook's decisions, as pure functions of what the cluster shows.
import { formatDuration, parseDuration } from '../../../base/duration.ts';
import { compare, listOf } from '../../../base/text.ts';
import type { RuleId, Settings } from '../../../config/config.ts';
import type { Finding } from '../../../engine/rule.ts';
import { GUARD_NAME, OWN_HOOKS, PRE_DRAIN, PRE_TERMINATE } from '../../../kube/marks.ts';
import { conditionOf, isTrue } from '../../../kube/objects/fields.ts';
import type { Machine } from '../../../kube/objects/hosts.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import { KCP_HOOK } from '../../../topology/distributions/kubeadm.ts';
import type { Host } from '../../../topology/hosts.ts';
import type { Member } from '../../../topology/members.ts';
import { isDeleting, type Removal } from '../../../topology/removal.ts';
import { hasCleanupHook } from '../../../topology/roles.ts';
import { apiServerFlag } from '../../../topology/static-pods.ts';
import { waitsForHooks } from '../../../topology/versions.ts';
import { healthInDoubt, unread } from '../gate.ts';
import { judgeDivergence } from '../rules/etcd-divergence.ts';
import { judgeVoter } from '../rules/etcd-quorum.ts';
import { isServing, isSound } from '../health.ts';
import { hasOwnHook, type Progress } from './progress.ts';

export type Step =
  /** Unsafe. Only a change in the cluster, or an override, ends this. */
  | { do: 'hold'; finding: Finding }
  | { do: 'move-leader'; from: Member; to: Host }
  | { do: 'stop'; restoreAfterMs: number }
  | { do: 'settle'; message: string }
  /** `exposed`: the member will go while its API server may still take traffic. */
  | { do: 'release'; message: string; exposed?: true; retired?: true };

export interface Situation {
  removal: Removal;
  machine: Machine;
  progress: Progress;
  settings: Settings;
  now: number;
  /** When this replica took over. Time without a guard does not count against the helper. */
  ledSince: number;
  enforces(rule: RuleId): boolean;
}

/** What must happen before the hook may start, judged by the Machines alone. */
export function notYet(machine: Machine, siblings: readonly Machine[]): string | undefined {
  const { annotations, name, deletionTimestamp = '' } = machine.metadata;
  const goesFirst = (other: Machine): boolean => {
    const lead = Date.parse(deletionTimestamp) - Date.parse(other.metadata.deletionTimestamp ?? '');
    // KubeadmControlPlane breaks a tie as it likes, so only the guard's own hook can order those two.
    return lead === 0 ? other.metadata.name < name && hasOwnHook(other) : lead > 0 && hasCleanupHook(other);
  };
  const earlier = siblings.find(goesFirst);
  if (earlier) return `Waiting for ${earlier.metadata.name}, which was deleted first.`;
  if (isPreDrain(machine)) return undefined;
  const conditions = [...machine.status.conditions, ...machine.status.v1beta2.conditions];
  const drained =
    conditionOf(conditions, 'Deleting')?.reason === 'WaitingForPreTerminateHook' ||
    conditionOf(conditions, 'PreTerminateDeleteHookSucceeded')?.status === 'False';
  if (!drained) return 'Waiting for the drain.';
  // They may need the kubelet, which loses the API when the API server stops.
  const others = Object.keys(annotations).filter(
    (key) => key.startsWith(PRE_TERMINATE) && ![...OWN_HOOKS, KCP_HOOK].includes(key),
  );
  return others.length > 0 ? `Waiting for other hooks: ${listOf(others)}.` : undefined;
}

export function nextStep(situation: Situation): Step {
  const { removal, machine, progress, settings, now } = situation;
  const { plane, host } = removal;
  const { member, name } = host;
  const finding = objection(situation);
  if (finding) return { do: 'hold', finding };
  if (!member) return { do: 'release', message: `${name} has no etcd member.` };
  if (isPreDrain(machine) || (plane.kcp && !waitsForHooks(plane.kcp))) {
    const message = `Checked again. Below Kubernetes 1.31 KubeadmControlPlane waits for no hook, so the API server of ${name} is not stopped first.`;
    return { do: 'release', message, exposed: true };
  }
  if (progress.helperAt === undefined && isDead(host)) return { do: 'release', message: `${name} is down already.` };

  const inRotation = host.apiServer?.inRotation === true;
  const graceMs = graceOf(host, settings);
  const { helperTimeout, restoreAfter } = settings.controlPlane;
  // An API server that is back in rotation was stopped once, so the helper works.
  const tryingSince = progress.unroutedAt === undefined ? Math.max(progress.helperAt ?? now, situation.ledSince) : now;
  if (inRotation && now - tryingSince > helperTimeout) {
    const message = `The API server of ${name} could not be stopped within ${formatDuration(helperTimeout)}, so its member goes while it takes traffic.`;
    return { do: 'release', message, exposed: true };
  }
  if (member.leader) {
    const [heir] = heirsOf(removal);
    if (heir && member.status) return { do: 'move-leader', from: member, to: heir };
    return { do: 'hold', finding: stuck(`${name} leads etcd, and cannot be reached to hand that over.`) };
  }
  if (inRotation) return { do: 'stop', restoreAfterMs: restoreAfter + graceMs };
  if (now - (progress.unroutedAt ?? now) < graceMs) {
    const message = `The API server of ${name} has left the kubernetes endpoints. Giving its clients ${formatDuration(graceMs)} to move.`;
    return { do: 'settle', message };
  }
  return { do: 'release', message: `The API server of ${name} was retired before its etcd member.`, retired: true };
}

/** Balancers and open connections are out of sight, so they get time: the server's own delay, and then some. */
export function graceOf({ apiServer }: Host, { controlPlane }: Settings): number {
  return (parseDuration(apiServerFlag(apiServer?.pod, 'shutdown-delay-duration') ?? '') ?? 0) + controlPlane.settle;
}

export function stuck(message: string): Finding {
  return { rule: 'apiserver-rotation', verdict: 'wait', message, remedy: 'The guard keeps trying.' };
}

/** The admission checks again. The leaving member itself is left out: once its kubelet is cut off, so is the way to it. */
function objection({ removal, now, ...situation }: Situation): Finding | undefined {
  const { plane, host } = removal;
  const doubt = plane.listed ? unread(plane) : healthInDoubt(plane, now);
  if (doubt) return { rule: 'etcd-quorum', ...doubt };
  if (!host.member || host.member.learner) return undefined;
  const lastServing = !plane.hosts.some((other) => other !== host && isServing(plane, other));
  const findings: Finding[] = [
    { rule: 'etcd-quorum', ...judgeVoter(removal, now) },
    { rule: 'etcd-divergence', verdict: 'allow', message: '', ...judgeDivergence(removal) },
    {
      rule: 'apiserver-rotation',
      verdict: lastServing ? 'deny' : 'allow',
      message: `no API server but that of ${host.name} is serving.`,
      remedy: "Get another host's API server ready and into the `kubernetes` endpoints.",
    },
  ];
  return findings.find(({ rule, verdict }) => verdict !== 'allow' && situation.enforces(rule));
}

/** One silent member is not enough: the way to it may be what failed. */
function isDead({ member, apiServer, node }: Host): boolean {
  const hostFails =
    !node || !isTrue(node.status.conditions, 'Ready') || !apiServer?.inRotation || apiServer.ready === false;
  return (member?.down ?? member?.unknown) !== undefined && !member?.leader && hostFails;
}

/** First the newest host that stays, so that leadership moves once in a rollout. Never one with other data. */
export function heirsOf({ plane, host }: Removal): Host[] {
  const odd = divergenceOf(plane)?.odd ?? [];
  const createdAt = ({ machine }: Host): string => machine?.metadata.creationTimestamp ?? '';
  return plane.hosts
    .filter(
      (other) =>
        other !== host && other.member && !other.member.learner && isSound(other.member) && !odd.includes(other.member),
    )
    .sort((a, b) => Number(isDeleting(a)) - Number(isDeleting(b)) || compare(createdAt(b), createdAt(a)));
}

function isPreDrain({ metadata }: Machine): boolean {
  return PRE_DRAIN + GUARD_NAME in metadata.annotations;
}
