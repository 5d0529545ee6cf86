import { formatDuration } from '../../../base/duration.ts';
import { listOf, shellWord, truncate } from '../../../base/text.ts';
import type { DiagnosisBody, Rule } from '../../../engine/rule.ts';
import { isKind, MACHINE_KINDS } from '../../../kube/kinds.ts';
import { PRE_DRAIN, PRE_TERMINATE } from '../../../kube/marks.ts';
import { conditionOf, isTrue, nameOf } from '../../../kube/objects/fields.ts';
import type { AnyMachine, Machine } from '../../../kube/objects/hosts.ts';
import { cordonedFor } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { KCP_HOOK } from '../../../topology/distributions/kubeadm.ts';
import type { Host } from '../../../topology/host.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { clusterOf } from '../../../topology/ownership.ts';
import { isDeleting } from '../../../topology/removal.ts';
import { isControlPlaneMachine } from '../../../topology/roles.ts';
import { conditionsOf } from '../hook/conditions.ts';
import { machineWords, restoreCommand } from '../messages.ts';
import { retiredOf } from '../retirement/retired.ts';

const rule = 'rollout-progress';

/** Long enough to provision a physical server, or to drain a busy Node. */
const MACHINE_MS = 3_600_000;
/** Long enough for a repair by hand. */
const CORDON_MS = 4 * 3_600_000;

export const rolloutProgress: Rule = {
  id: rule,
  about: {
    summary: 'A rollout or a maintenance that has begun also ends.',
    why: 'Nothing times out a Machine that never joins, a deletion hook or a cordon. On the control plane, each holds up the maintenance of every other host.',
    reports:
      'A Machine that has had no Node, or has been deleting, for an hour. A working control-plane host that has been cordoned for four hours.',
    remedy: 'See what the Machine is waiting for, or uncordon the host.',
  },
  check(view, { now, workload }) {
    // A workload cluster's Machines are reported with its management cluster.
    const machines = MACHINE_KINDS.flatMap((kind) => view.list(kind));
    const reports = [
      ...machines.map((machine) => stalled(view, machine, now)),
      ...controlPlaneIn(view, workload).hosts.map((host) => leftCordoned(host, now)),
    ];
    return reports.flatMap((report) => (report ? { rule, ...report } : []));
  },
};

function stalled(view: ClusterView, machine: AnyMachine, now: number): DiagnosisBody | undefined {
  const { name, creationTimestamp, deletionTimestamp } = machine.metadata;
  const lastedMs = now - Date.parse(deletionTimestamp ?? creationTimestamp ?? '');
  if (!(lastedMs > MACHINE_MS)) return undefined;
  const about = {
    severity: 'warning',
    object: nameOf(machine),
    consequences: isControlPlaneMachine(machine) ? ["its control plane's rollout stands still"] : undefined,
  } as const;
  const describe = `kubectl describe ${machineWords(machine)}`;
  const paused = clusterOf(view, machine)?.spec.paused ? ' Its Cluster is paused.' : '';
  if (deletionTimestamp) {
    const hooks = hooksOn(machine);
    const held = hooks.length > 0 ? ` It carries the hook ${listOf(hooks)}.` : '';
    const reported = isKind(machine, 'Machine') ? reportedBy(machine) : '';
    return {
      ...about,
      message: `Machine ${name} has been deleting for ${formatDuration(lastedMs)}.${reported}${held}${paused}`,
      remedy: `${hooks.length > 0 ? 'Only the controller that set a hook releases it, so see that it works. ' : ''}To see what the Machine waits for:\n${describe}`,
    };
  }
  // Another Machine API's installer may leave Machines that never get a Node, beside hosts that work.
  if (machine.status.nodeRef || !isKind(machine, 'Machine')) return undefined;
  return {
    ...about,
    message: `Machine ${name} was made ${formatDuration(lastedMs)} ago, and still has no Node.${paused}`,
    remedy: `Read its conditions, and then the boot log of its host:\n${describe}`,
  };
}

/** KubeadmControlPlane releases its own only after all the others. */
function hooksOn(machine: AnyMachine): string[] {
  if ('lifecycleHooks' in machine.spec) return machine.spec.lifecycleHooks.preDrain.flatMap(({ name }) => name ?? []);
  const hooks = Object.keys(machine.metadata.annotations).filter(
    (key) => key.startsWith(PRE_DRAIN) || key.startsWith(PRE_TERMINATE),
  );
  return hooks.length > 1 ? hooks.filter((hook) => hook !== KCP_HOOK) : hooks;
}

function reportedBy(machine: Machine): string {
  const { reason, message } = conditionOf(conditionsOf(machine), 'Deleting') ?? {};
  if (!reason) return '';
  return ` Cluster API reports ${reason}${message ? ` (${truncate(message.replace(/\s+/g, ' '), 300)})` : ''}.`;
}

/** One that is down is reported as such. */
function leftCordoned(host: Host, now: number): DiagnosisBody | undefined {
  const { node, name } = host;
  if (!node || isDeleting(host) || !isTrue(node.status.conditions, 'Ready')) return undefined;
  const cordonedMs = cordonedFor(node, now);
  if (!(cordonedMs > CORDON_MS)) return undefined;
  const command = retiredOf(node) ? restoreCommand(name) : `kubectl uncordon ${shellWord(name)}`;
  return {
    severity: 'warning',
    object: nameOf(node),
    message: `${name} has been cordoned for ${formatDuration(cordonedMs)}, although it is Ready.`,
    remedy: `If nobody is working on it:\n${command}`,
    consequences: ["every other control-plane host's maintenance waits for it"],
  };
}
