import type { Mutation } from '../../engine/feature.ts';
import { MANAGED } from '../../kube/marks.ts';
import { controllerOf } from '../../kube/objects/fields.ts';
import { isMirror, type Pod } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';
import { GATE, hasGate } from './holds.ts';
import type { Keeper } from './keeper.ts';
import { type ProtectedService, servicesSelecting } from './protection.ts';
import { serviceName } from './wording.ts';

/** A gate withdraws nothing from a Service that publishes unready addresses. */
export function wantsGates({ gated, service }: ProtectedService): boolean {
  return gated && !service.spec.publishNotReadyAddresses;
}

/** A gate that nobody sets keeps a healthy pod unready, so one is added only on proof that this replica can set it. */
export async function addGate(view: ClusterView, keeper: Keeper, pod: Pod): Promise<Mutation | undefined> {
  const via = servicesSelecting(view, pod).find(wantsGates);
  if (!via || isMirror(pod)) return undefined;
  const label = { op: 'add', path: `/metadata/labels/${MANAGED.replace('/', '~1')}`, value: 'true' } as const;
  const gate = { conditionType: GATE };
  const patch: Mutation['patch'] = [label];
  // A copy of a gated pod has the gate already, and needs only the label by which it is found.
  if (!hasGate(pod)) {
    if (!(await keeper.canSetGates(pod.metadata.namespace))) return undefined;
    const first = pod.spec.readinessGates.length === 0;
    patch.push(
      first
        ? { op: 'add', path: '/spec/readinessGates', value: [gate] }
        : { op: 'add', path: '/spec/readinessGates/-', value: gate },
    );
  }
  keeper.expectPod();
  // A controller's pod has no name yet.
  const owner = pod.metadata.name ? undefined : controllerOf(pod);
  const about = owner && {
    apiVersion: owner.apiVersion ?? '',
    kind: owner.kind,
    metadata: { namespace: pod.metadata.namespace, name: owner.name, uid: owner.uid },
  };
  const message = `added a readiness gate to a new pod of Service ${serviceName(via)}, so that it can be withdrawn before it stops.`;
  return { rule: 'endpoint-withdrawal', patch, message, about: about ?? (pod.metadata.name ? undefined : via.service) };
}
