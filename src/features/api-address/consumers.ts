import type { DaemonSet } from '../../kube/objects/configuration.ts';
import { conditionOf, nameOf } from '../../kube/objects/fields.ts';
import type { Node } from '../../kube/objects/hosts.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import { selects } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { addressInEnvironment, type Holder, lastWriteOf, type Role } from './holders.ts';
import { recordOn } from './repair-record.ts';

/** The DaemonSet, in the holder's namespace, whose pods read the address once, as they start. */
export const CONSUMERS: Partial<Record<Role, string>> = {
  'kube-proxy': 'kube-proxy',
  cilium: 'cilium',
  calico: 'calico-node',
};

export function daemonSetOf(view: ClusterView, { role, object }: Holder): DaemonSet | undefined {
  const name = CONSUMERS[role];
  return name === undefined ? undefined : view.get('DaemonSet', object.metadata.namespace, name);
}

/** Live, and scheduled. */
export function isOnNode(pod: Pod): boolean {
  return isLive(pod) && Boolean(pod.spec.nodeName);
}

/** The kubelet has stopped reporting, so it would restart nothing. A Node that is merely NotReady still has one. */
export function isCutOff(node: Node | undefined): boolean {
  return conditionOf(node?.status.conditions ?? [], 'Ready')?.status === 'Unknown';
}

/** Whether this consumer still runs on what the holder said before `changedAt`. */
export function isStale(pod: Pod, holder: Holder, changedAt: number): boolean {
  if (holder.role === 'cilium') return addressInEnvironment(pod.spec.containers)?.address?.url !== holder.address?.url;
  const { containerStatuses, startTime } = pod.status;
  const started = containerStatuses[0]?.state.running?.startedAt ?? startTime ?? pod.metadata.creationTimestamp;
  return Date.parse(started ?? '') < changedAt;
}

/** When the address last changed, as far as the holder shows. NaN if there is no change to catch up with. */
export function lastChange(view: ClusterView, holder: Holder): number {
  const record = recordOn(holder.object);
  const url = holder.address?.url;
  if (record?.phase === 'rolled-back' && record.from === url) return NaN;
  if (record && record.phase !== 'rolled-back' && record.to === url) return Date.parse(record.at);
  // Both times are in whole seconds. A pod from the same second counts only if the address is known to have changed.
  const known = view.evidence.addresses?.formerly?.[nameOf(holder.object)] !== undefined;
  return Date.parse(lastWriteOf(holder)?.time ?? '') + (known ? 1000 : 0);
}

/** The consumers in the view that started before the holder's last change. */
export function staleConsumers(view: ClusterView, holder: Holder): Pod[] {
  const changedAt = lastChange(view, holder);
  return consumersOf(view, holder).filter((pod) => isStale(pod, holder, changedAt));
}

/** The consumers that a repair restarted and that did not reach the API, until they are replaced. */
export function failedConsumers(view: ClusterView, holder: Holder): Pod[] {
  const { to, failed } = recordOn(holder.object) ?? {};
  if (!failed || to !== holder.address?.url) return [];
  // A pod's time is in whole seconds, and one from the second of the halt is a replacement.
  const before = Date.parse(failed.at) - 1000;
  return consumersOf(view, holder).filter(
    ({ metadata, spec }) =>
      failed.nodes.includes(spec.nodeName ?? '') && Date.parse(metadata.creationTimestamp ?? '') <= before,
  );
}

function consumersOf(view: ClusterView, holder: Holder): Pod[] {
  const daemonSet = daemonSetOf(view, holder);
  if (!daemonSet) return [];
  return view
    .list('Pod', daemonSet.metadata.namespace)
    .filter((pod) => isOnNode(pod) && selects(daemonSet.spec.selector, pod.metadata.labels));
}

/** The address that the holder's stale consumers use, where that is known. */
export function formerUrl(view: ClusterView, holder: Holder): string | undefined {
  const record = recordOn(holder.object);
  const inPod = holder.role === 'cilium' && staleConsumers(view, holder)[0]?.spec.containers;
  return [
    inPod ? addressInEnvironment(inPod)?.address?.url : undefined,
    view.evidence.addresses?.formerly?.[nameOf(holder.object)],
    record?.to === holder.address?.url ? record?.from : undefined,
  ].find((url) => url !== undefined && url !== holder.address?.url);
}
