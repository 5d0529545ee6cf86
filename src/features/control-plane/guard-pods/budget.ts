// A webhook that fails open need miss only one of a drain's requests. So the API server refuses too, by a disruption
// budget over the guard pods.
import { isReady } from '../../../kube/disruption.ts';
import { OWN_LABELS } from '../../../kube/marks.ts';
import type { KubeObject } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { COMPONENT, GUARD_POD, guardPodsOf } from '../../../topology/guard-pods.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { HOST } from './replica-set.ts';
import { BUDGET_NAME, guardedHosts } from './wanted.ts';

/** A host whose guard pod the budget would refuse to let go. */
export interface Refused {
  node: Node;
  /** The highest `minAvailable` that would let it. */
  needs: number;
}

/** Only a plain number keeps counting a host whose pod is missing. `owner` takes it away with the guard's manifests. */
export function guardBudget(minAvailable: number, owner: KubeObject | undefined): object {
  const ownerReferences = owner && [
    { apiVersion: 'v1', kind: owner.kind, name: owner.metadata.name, uid: owner.metadata.uid },
  ];
  const selector = { matchLabels: { [COMPONENT]: GUARD_POD }, matchExpressions: [{ key: HOST, operator: 'Exists' }] };
  return { metadata: { name: BUDGET_NAME, labels: OWN_LABELS, ownerReferences }, spec: { minAvailable, selector } };
}

/** All hosts but one. */
export function usualMinimum(plane: ControlPlane): number {
  return guardedHosts(plane).length - 1;
}

export function readyGuardPodOf(view: ClusterView, host: string): Pod | undefined {
  return runningGuardPodsOf(view, host).find(isReady);
}

/** Those that `minAvailable` refuses. A pod that is not ready takes nothing from the count when it goes. */
export function refusedBy(plane: ControlPlane, minAvailable: number): Refused[] {
  const { view } = plane;
  const hosts = guardedHosts(plane);
  const ready = hosts.filter(({ name }) => readyGuardPodOf(view, name)).length;
  const refused: Refused[] = [];
  for (const { name, node } of hosts) {
    const [pod] = runningGuardPodsOf(view, name);
    if (!node || !pod) continue;
    const needs = isReady(pod) ? ready - 1 : ready;
    if (needs < minAvailable) refused.push({ node, needs });
  }
  return refused;
}

/** The API server asks no budget about a pod that is Pending. */
function runningGuardPodsOf(view: ClusterView, host: string): Pod[] {
  return guardPodsOf(view, host).filter(
    ({ metadata, status }) => HOST in metadata.labels && status.phase === 'Running',
  );
}
