// Which pods a drain evicts.
import { groupBy } from '../base/collections.ts';
import { compare, listOf } from '../base/text.ts';
import type { Drain } from '../kube/change.ts';
import { controllerOf, nameOf } from '../kube/objects/fields.ts';
import type { AnyMachine, Node } from '../kube/objects/hosts.ts';
import { isFinished, isMirror, type Pod } from '../kube/objects/workloads.ts';
import type { ClusterView, Derivation } from '../kube/view.ts';
import { isGuardObject } from './guard-pods.ts';

/** Cluster API evicts no pod that has it as `skip`, or as `wait-completed`. */
const DRAIN_LABEL = 'cluster.x-k8s.io/drain';

const PODS_BY_NODE: Derivation<Map<string | undefined, Pod[]>> = {
  kinds: ['Pod'],
  compute: (view) => groupBy(view.list('Pod'), ({ spec }) => spec.nodeName),
};

export function podsOn(view: ClusterView, { metadata }: Node): Pod[] {
  return view.derive(PODS_BY_NODE).get(metadata.name) ?? [];
}

/** A drain leaves mirror pods and a DaemonSet's. A guard pod goes at once and moves nowhere, so it does not count. */
export function isEvicted(pod: Pod): boolean {
  const owner = controllerOf(pod)?.kind;
  return owner !== 'Node' && !isMirror(pod) && !isGuardObject(pod) && (owner !== 'DaemonSet' || isFinished(pod));
}

export function evictedBy(view: ClusterView, { node, machine }: Drain): Pod[] {
  if (machine && isNotDrained(machine)) return [];
  const isSkipped = ({ metadata }: Pod): boolean =>
    machine !== undefined && ['skip', 'wait-completed'].includes(metadata.labels[DRAIN_LABEL] ?? '');
  return podsOn(view, node)
    .filter((pod) => isEvicted(pod) && !isSkipped(pod))
    .sort((a, b) => compare(nameOf(a), nameOf(b)));
}

/** Each Machine API has this annotation, under its own prefix. */
function isNotDrained({ metadata }: AnyMachine): boolean {
  return Object.keys(metadata.annotations).some((key) => key.endsWith('/exclude-node-draining'));
}

export function podNames(pods: readonly Pod[]): string {
  return listOf(pods.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
}
