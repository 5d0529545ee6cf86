import { formatDuration } from '../../../base/duration.ts';
import type { Advice, Context, Diagnosis, Finding, FindingBody, Rule } from '../../../engine/rule.ts';
import { flagOf } from '../../../kube/objects/containers.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView, Derivation } from '../../../kube/view.ts';
import { type ControllerName, CONTROLLERS } from '../../../topology/distributions/distribution.ts';
import { KUBEADM_PODS } from '../../../topology/distributions/kubeadm.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import type { Removal } from '../../../topology/removal.ts';
import { gate, unread } from '../gate.ts';
import { objectOf } from '../messages.ts';
import { leaderlessFor } from '../probes/leaders.ts';
import { describeFailures, instancesOf, judgeLastInstance, mayWork, soleOf } from '../standby.ts';

const rule = 'controller-availability';

const HARM: Record<ControllerName, string> = {
  'kube-controller-manager': 'no evicted pod is replaced, and no endpoint or budget is updated',
  'kube-scheduler': 'no new pod is given a Node',
};

/** A standby takes over well within this, and so does a leader that lost its Lease with its API server. */
const FAILOVER_MS = 2 * 60_000;

const hostGate = gate(rule, judgeRemoval);

export const controllerAvailability: Rule = {
  id: rule,
  about: {
    summary: 'A controller manager and a scheduler keep working.',
    why: 'Without them the API still answers and running pods stay up, so nothing shows until a drain evicts pods that never come back.',
    gates:
      'Removing the host with the last working controller manager or scheduler. In `can-remove` and `plan`, any drain while none works.',
    reports: 'That none works, as its Lease or else its pods show, or that only one host has one that does.',
    remedy:
      'Read the log of the pod that the finding names. An expired kubeconfig and a bad flag are the usual causes.',
  },
  matches: hostGate.matches,
  judge(view, change, context) {
    if (change.type === 'drain-node') return judgeDrain(view, context.now);
    return hostGate.judge?.(view, change, context) ?? [];
  },
  check(view, { now, workload }) {
    const plane = controlPlaneIn(view, workload);
    return unread(plane) ? [] : CONTROLLERS.flatMap((name) => reportOn(controllersOf(plane), name, now) ?? []);
  },
};

/** By the pods alone. A Lease says who leads, and not who could. */
function judgeRemoval(removal: Removal, { now }: Context): FindingBody | undefined {
  if (unread(removal.plane)) return undefined;
  const { plane, pods } = controllersOf(removal.plane);
  const findings = CONTROLLERS.flatMap((program) => {
    const instances = instancesOf(plane, pods[program], now);
    return judgeLastInstance(removal, instances, { program, harm: HARM[program] }, now) ?? [];
  });
  return findings.find(({ verdict }) => verdict === 'deny') ?? findings[0];
}

interface Controllers {
  plane: ControlPlane;
  pods: Record<ControllerName, Pod[]>;
}

function controllersOf(plane: ControlPlane): Controllers {
  const marks = plane.distribution.pods ?? KUBEADM_PODS;
  const all = marks.namespaces.flatMap(({ namespace }) => plane.view.list('Pod', namespace));
  const podsOf = (name: ControllerName): Pod[] => all.filter((pod) => marks.isController(pod, name));
  return {
    plane,
    pods: { 'kube-controller-manager': podsOf('kube-controller-manager'), 'kube-scheduler': podsOf('kube-scheduler') },
  };
}

/** Worked out once, since `plan` asks about every Node. */
const OWN_CONTROLLERS: Derivation<Controllers> = {
  kinds: ['Node', 'Pod', 'Endpoints', 'EndpointSlice'],
  compute: (view) => controllersOf(controlPlaneIn(view)),
};

function judgeDrain(view: ClusterView, now: number): Finding[] {
  const findings: Finding[] = [];
  for (const name of CONTROLLERS) {
    const outage = outageOf(view, view.derive(OWN_CONTROLLERS), name, now);
    if (outage) findings.push({ rule, verdict: outage.lasts ? 'deny' : 'wait', ...outage.advice });
  }
  return findings;
}

function reportOn(controllers: Controllers, name: ControllerName, now: number): Diagnosis | undefined {
  const { plane, pods } = controllers;
  const outage = outageOf(plane.view, controllers, name, now);
  if (outage?.lasts) return { rule, severity: 'error', object: name, ...outage.advice };
  const instances = instancesOf(plane, pods[name], now);
  const sole = soleOf(instances);
  if (!sole || !instances.some(({ state }) => state === 'broken')) return undefined;
  const { message, remedy } = describeFailures(name, instances, now);
  return {
    rule,
    severity: 'warning',
    object: objectOf(sole.host),
    message: `${sole.host.name} runs the last working ${name}, so it cannot go down. ${message}`,
    remedy,
  };
}

/** The Lease decides, where there is one: a pod whose kubeconfig has expired is Ready, and leads nothing. */
function outageOf(
  view: ClusterView,
  { plane, pods }: Controllers,
  name: ControllerName,
  now: number,
): { lasts: boolean; advice: Advice } | undefined {
  if (plane.distribution.embedsControllers) return undefined;
  const expiredMs = leaderlessFor(view, plane.distribution, name, now);
  const isLeftOver =
    expiredMs && (pods[name].some(skipsElection) || view.derive(LAST_POD) > now - expiredMs + FAILOVER_MS);
  const leaderlessMs = isLeftOver ? undefined : expiredMs;
  if (leaderlessMs === 0) return undefined;
  const instances = instancesOf(plane, pods[name], now);
  const noneWorks = `no ${name} works, so ${HARM[name]}.`;
  const isOver = (leaderlessMs ?? 0) > FAILOVER_MS;
  if (instances.length > 0 && !instances.some(mayWork)) {
    const states = instances.map(({ state }) => state);
    // With every kubelet silent, the pods show nothing.
    if (leaderlessMs === undefined && states.every((state) => state === 'away')) return undefined;
    const { message, remedy } = describeFailures(name, instances, now);
    const lasts = isOver || (states.includes('broken') && !states.includes('starting'));
    return { lasts, advice: { message: `${noneWorks} ${message}`, remedy } };
  }
  if (leaderlessMs === undefined) return undefined;
  const message = `${noneWorks} Its Lease expired ${formatDuration(leaderlessMs)} ago, and none has taken it.`;
  const remedy = `See that ${name} runs on the control-plane hosts, and read its log. Under kubeadm, its kubeconfig may have expired. On a host:\nkubeadm certs check-expiration`;
  return { lasts: isOver, advice: { message, remedy } };
}

/** When a ReplicaSet last got a pod onto a Node, which takes both. A Lease that had expired by then is not in use. */
const LAST_POD: Derivation<number> = {
  kinds: ['Pod'],
  compute: (view) =>
    view
      .list('Pod')
      .filter((pod) => pod.spec.nodeName && controllerOf(pod)?.kind === 'ReplicaSet')
      .reduce((last, { metadata }) => Math.max(last, Date.parse(metadata.creationTimestamp ?? '') || 0), 0),
};

/** A Lease from before that flag was set stays behind. */
function skipsElection({ spec }: Pod): boolean {
  return spec.containers.some((container) => flagOf(container, 'leader-elect') === 'false');
}
