// The hook's decisions, as pure functions of what the cluster shows.
import { listOf } from '../../../base/text.ts';
import { isRemediated, type Policy } from '../../../engine/policy.ts';
import type { Finding } from '../../../engine/rule.ts';
import { GUARD_NAME, OWN_HOOKS, PRE_DRAIN, PRE_TERMINATE } from '../../../kube/marks.ts';
import { conditionOf, isTrue } from '../../../kube/objects/fields.ts';
import type { Cluster, Machine } from '../../../kube/objects/hosts.ts';
import { KCP_HOOK } from '../../../topology/distributions/kubeadm.ts';
import type { Host } from '../../../topology/host.ts';
import type { Removal } from '../../../topology/removal.ts';
import { hasCleanupHook } from '../../../topology/roles.ts';
import { healthInDoubt, unread } from '../gate.ts';
import { isServing, isVoting } from '../health.ts';
import { retiredOf } from '../retirement/retired.ts';
import { judgeDivergence } from '../rules/etcd-divergence.ts';
import { judgeVoter } from '../rules/etcd-quorum.ts';
import { hasEarlierHelper, hasOwnHook } from './annotations.ts';
import { conditionsOf, POD_CONDITIONS } from './conditions.ts';
import { waitsForHooks } from './waits-for-hooks.ts';
import { HOOK_RULE } from './wanted.ts';

const PAUSED = 'cluster.x-k8s.io/paused';

export type HookStep =
  /** Only a change in the cluster, or an override, ends this. */
  | { do: 'hold'; finding: Finding }
  | { do: 'retire' }
  /** `exposed`: the member will go while its API server may still take traffic. */
  | { do: 'release'; message: string; exposed?: true };

export interface Situation {
  removal: Removal;
  machine: Machine;
  /** The other Machines of its control plane. */
  others: readonly Machine[];
  cluster?: Cluster;
  enforces: Policy['enforces'];
  now: number;
}

/** What must happen before the hook may start, judged by the Machines alone. */
export function whyNotDue(machine: Machine, others: readonly Machine[]): string | undefined {
  const earlier = others.find((other) => goesBefore(other, machine));
  if (earlier) return `Waiting for ${earlier.metadata.name} to be gone.`;
  if (hasPreDrainHook(machine)) return undefined;

  const conditions = conditionsOf(machine);
  const isDrained =
    conditionOf(conditions, 'Deleting')?.reason === 'WaitingForPreTerminateHook' ||
    conditionOf(conditions, 'PreTerminateDeleteHookSucceeded')?.status === 'False';
  if (!isDrained) return 'Waiting for the drain.';

  // Other hooks may need the kubelet, which loses the API when the API server stops.
  const otherHooks = Object.keys(machine.metadata.annotations).filter(
    (key) => key.startsWith(PRE_TERMINATE) && ![...OWN_HOOKS, KCP_HOOK].includes(key),
  );
  return otherHooks.length > 0 ? `Waiting for other hooks: ${listOf(otherHooks)}.` : undefined;
}

/** KubeadmControlPlane takes the oldest deletion first, and no second one until that Machine is wholly gone. */
function goesBefore(other: Machine, machine: Machine): boolean {
  if (!other.metadata.deletionTimestamp) return false;
  // KubeadmControlPlane has removed that one's member already.
  if (!hasCleanupHook(other)) return true;
  const leadMs = Date.parse(machine.metadata.deletionTimestamp ?? '') - Date.parse(other.metadata.deletionTimestamp);
  if (leadMs !== 0) return leadMs > 0;
  // KubeadmControlPlane breaks a tie as it likes, so only the guard's own hook can order those two.
  return other.metadata.name < machine.metadata.name && hasOwnHook(other);
}

export function nextStep(situation: Situation): HookStep {
  const { removal, machine } = situation;
  const { plane, host } = removal;

  const objection = judgeAgain(situation);
  if (objection?.verdict === 'unknown' && isRemediated(machine)) {
    return { do: 'release', message: `It is being remediated, although ${objection.message}`, exposed: true };
  }
  if (objection) return { do: 'hold', finding: objection };

  if (!host.member) return { do: 'release', message: `${host.name} has no etcd member.` };
  const ignoresHooks = plane.kcp !== undefined && !waitsForHooks(plane.kcp);
  if (hasPreDrainHook(machine) || ignoresHooks) {
    const message = `Checked again. Below Kubernetes 1.31 KubeadmControlPlane waits for no hook, so the API server of ${host.name} is not stopped first.`;
    return { do: 'release', message, exposed: true };
  }
  // A host that is being retired looks dead too: its kubelet is cut off, and with it the way to its member.
  const hasBegun = retiredOf(host.node) !== undefined || hasEarlierHelper(machine);
  if (!hasBegun && isDead(host)) return { do: 'release', message: `${host.name} is down already.` };
  if (!host.node) {
    return { do: 'release', message: `${host.name} has no Node on which to run the helper.`, exposed: true };
  }

  const delay = whyMemberWouldStay(situation);
  if (!delay) return { do: 'retire' };
  const message = `KubeadmControlPlane would not remove the member of ${host.name} now: ${delay}.`;
  const remedy = 'Its API server keeps running until that changes.';
  return { do: 'hold', finding: { rule: HOOK_RULE, verdict: 'wait', message, remedy } };
}

/** Repeats admission's checks, but not of the leaving member, which cannot be probed once its kubelet is cut off. */
function judgeAgain({ removal, enforces, now }: Situation): Finding | undefined {
  const { plane, host } = removal;
  const doubt = plane.listed ? unread(plane) : healthInDoubt(plane, now);
  if (doubt) return { rule: 'etcd-quorum', ...doubt };
  if (!host.member || host.member.learner) return undefined;

  const findings: Finding[] = [{ rule: 'etcd-quorum', ...judgeVoter(removal, now) }];
  const divergence = judgeDivergence(removal);
  if (divergence) findings.push({ rule: 'etcd-divergence', ...divergence });
  if (!plane.hosts.some((other) => other !== host && isServing(plane, other))) {
    findings.push({
      rule: 'apiserver-rotation',
      verdict: 'deny',
      message: `no API server but that of ${host.name} is serving.`,
      remedy: "Get another host's API server ready and into the `kubernetes` endpoints.",
    });
  }
  return findings.find(({ rule, verdict }) => verdict !== 'allow' && enforces(rule));
}

/**
 * Why KubeadmControlPlane would not remove the member now. An API server that was stopped during such a wait would
 * start again before its member goes.
 */
function whyMemberWouldStay({ removal: { plane, host }, machine, others, cluster }: Situation): string | undefined {
  if (cluster?.spec.paused) return 'the Cluster is paused';
  if (plane.kcp && PAUSED in plane.kcp.metadata.annotations) return `it has the annotation ${PAUSED}`;

  const joining = plane.hosts.find((other) => other !== host && (other.member?.learner || other.member?.name === ''));
  if (joining) return `the member of ${joining.name} is still joining`;

  const allConditions = [machine, ...others].flatMap(conditionsOf);
  const reported = POD_CONDITIONS.filter((type) => conditionOf(allConditions, type));
  const isWhole = (other: Machine): boolean => reported.every((type) => isTrue(conditionsOf(other), type));
  if (others.some(isWhole)) return undefined;
  return 'no other Machine has a healthy API server, controller manager, scheduler and etcd pod';
}

/** The Node must be down too, because a silent member may only mean that the guard cannot reach it. */
function isDead({ member, node }: Host): boolean {
  const isMemberSilent = !isVoting(member) || member.unknown !== undefined;
  return isMemberSilent && !isTrue(node?.status.conditions ?? [], 'Ready');
}

function hasPreDrainHook({ metadata }: Machine): boolean {
  return PRE_DRAIN + GUARD_NAME in metadata.annotations;
}
