import { listOf, shellWord } from '../../../base/text.ts';
import type { Diagnosis, Rule } from '../../../engine/rule.ts';
import { isReady } from '../../../kube/disruption.ts';
import { conditionOf, nameOf } from '../../../kube/objects/fields.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { failingAs, stuckAs } from '../../../kube/pod-health.ts';
import { routesOf } from '../../../kube/routing.ts';
import { selectorText } from '../../../kube/selectors.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { podsOf, readyBackends } from '../backends.ts';
import { isEviction } from '../callers.ts';
import { judgeDeletion } from '../deletion.ts';
import { judgeEviction } from '../eviction/findings.ts';
import { ownLabels } from '../holds.ts';
import { deletionMatch, evictionMatch } from '../matches.ts';
import { narrowedTo } from '../narrowed.ts';
import { allProtected, type ProtectedService, serviceName } from '../protection.ts';

const rule = 'last-backend';

export const lastBackend: Rule = {
  id: rule,
  about: {
    summary: "A protected Service's last ready pod waits for its replacement.",
    why: 'Without a disruption budget a single replica means an outage at every drain, and with one it means a drain that never ends.',
    gates:
      "Evicting the last ready backend. Where its Deployment tolerates an extra pod, the guard detaches it from its ReplicaSet, so that a replacement starts while it serves. With `kube-interlock.dev/surge`, the same for a pod whose disruption budget needs every replica. With `lastBackend: refuse`, also a person's unforced delete of it.",
    reports: 'A protected Service with no ready backend, with several all on one Node, or whose new pods do not start.',
    remedy: 'Let the drain retry, and make sure that the replacement can be scheduled. Or run two replicas.',
  },
  matches: (view, settings) => [evictionMatch(view, settings), deletionMatch(view, settings)],
  judge(view, change, context) {
    const isDeletion = change.type === 'remove-pod' && !isEviction(change);
    return isDeletion ? judgeDeletion(view, change, context) : judgeEviction(rule, view, change, context);
  },
  check(view, { settings, now }) {
    const canSpread = view.list('Node').length > 1;
    return allProtected(view, settings).flatMap((via) => {
      const own = narrowedTo(view, via.service);
      if (hasNoBackend(own, via)) return [outage(own, via)];
      return [...failingPods(own, via, now), ...(canSpread ? onOneNode(own, via) : [])];
    });
  },
};

function hasNoBackend(view: ClusterView, { service }: ProtectedService): boolean {
  const { namespace, name } = service.metadata;
  if (!view.covers('Endpoints', namespace) && !view.covers('EndpointSlice', namespace)) return false;
  return (view.covers('Pod', namespace) ? readyBackends(view, service) : routesOf(view, namespace, name)).length === 0;
}

function outage(view: ClusterView, via: ProtectedService): Diagnosis {
  const { metadata, spec } = via.service;
  const selected = podsOf(view, via.service).filter(isLive).length;
  const because =
    selected === 0 ? 'it selects no running pod' : `of the pods it selects (${selected}), none is ready and routed`;
  const pods = view.covers('Pod', metadata.namespace) ? `: ${because}` : '';
  return {
    rule,
    severity: 'error',
    object: nameOf(via.service),
    message: `Service ${serviceName(via)} has no ready backend, and ${via.reason}${pods}.`,
    remedy: `See why:\nkubectl -n ${shellWord(metadata.namespace)} describe pods -l ${shellWord(selectorText(spec.selector))}`,
  };
}

/** The old pods keep the Service up, often only until they too are restarted or evicted. */
function failingPods(view: ClusterView, via: ProtectedService, now: number): Diagnosis[] {
  const pods = podsOf(view, via.service);
  const working = new Set(pods.filter(isReady).map(revisionOf));
  const isNew = (pod: Pod): boolean => !working.has(revisionOf(pod));
  // A silent kubelet's pods keep their last state.
  const isReported = ({ spec }: Pod): boolean =>
    conditionOf(view.get('Node', '', spec.nodeName ?? '')?.status.conditions ?? [], 'Ready')?.status !== 'Unknown';
  const failing = pods.filter((pod) => isReported(pod) && (isNew(pod) ? stuckAs(pod, now) : failingAs(pod)));
  const [first] = failing;
  if (!first) return [];
  const states = listOf(failing.map((pod) => `${pod.metadata.name} (${stuckAs(pod, now)})`));
  const fault = failing.some(isNew) ? 'a rollout behind Service' : 'a backend of Service';
  const { namespace, name } = first.metadata;
  return [
    {
      rule,
      severity: 'warning',
      object: nameOf(via.service),
      message: `${fault} ${serviceName(via)} does not start, and ${via.reason}: ${states}. A replacement for its other pods may fail too.`,
      remedy: `Repair or undo the last change before any drain. To see what is wrong:\nkubectl -n ${shellWord(namespace)} describe pod ${shellWord(name)}`,
    },
  ];
}

function revisionOf(pod: Pod): string | undefined {
  const labels = ownLabels(pod);
  return labels['pod-template-hash'] ?? labels['controller-revision-hash'];
}

function onOneNode(view: ClusterView, via: ProtectedService): Diagnosis[] {
  const backends = readyBackends(view, via.service);
  const [node, another] = new Set(backends.map(({ spec }) => spec.nodeName));
  if (backends.length < 2 || !node || another) return [];
  const message = `all ${backends.length} ready backends of Service ${serviceName(via)} are on ${node}, and ${via.reason}.`;
  const remedy = 'Spread them with topologySpreadConstraints, or restart them now that there are other Nodes.';
  return [{ rule, severity: 'warning', object: nameOf(via.service), message, remedy }];
}
