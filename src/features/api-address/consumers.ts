import type { Address } from '../../base/address.ts';
import type { DaemonSet } from '../../kube/objects/configuration.ts';
import { conditionOf, nameOf } from '../../kube/objects/fields.ts';
import type { Node } from '../../kube/objects/hosts.ts';
import { isLive, type Pod } from '../../kube/objects/workloads.ts';
import { selects } from '../../kube/selectors.ts';
import type { ClusterView } from '../../kube/view.ts';
import { type AddressCopy, addressInEnvironment, lastWriteOf, type Role } from './copies.ts';
import { ADDRESSES } from './evidence.ts';
import { recordOn } from './repair-record.ts';
import { isSilent, probeOf, type Site } from './site.ts';

/** The DaemonSet, in the copy's namespace, whose pods read the address once, as they start. */
export const CONSUMERS: Partial<Record<Role, string>> = {
  'kube-proxy': 'kube-proxy',
  cilium: 'cilium',
  calico: 'calico-node',
};

export function daemonSetOf(view: ClusterView, { role, object }: AddressCopy): DaemonSet | undefined {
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

/** Whether this consumer still runs on what the copy said before `changedAt`. */
export function isStale(pod: Pod, copy: AddressCopy, changedAt: number): boolean {
  if (copy.role === 'cilium') return addressInEnvironment(pod.spec.containers)?.address?.url !== copy.address?.url;
  const { containerStatuses, startTime } = pod.status;
  const started = containerStatuses[0]?.state.running?.startedAt ?? startTime ?? pod.metadata.creationTimestamp;
  return Date.parse(started ?? '') < changedAt;
}

/** When the address last changed, as far as the copy shows. NaN if there is no change to catch up with. */
export function lastChange(view: ClusterView, copy: AddressCopy): number {
  const record = recordOn(copy.object);
  const url = copy.address?.url;
  if (record?.phase === 'rolled-back' && record.from === url) return NaN;
  if (record && record.phase !== 'rolled-back' && record.to === url) return Date.parse(record.at);
  // Both times are in whole seconds. A pod from the same second counts only if the address is known to have changed.
  const known = ADDRESSES.in(view)?.formerly?.[nameOf(copy.object)] !== undefined;
  return Date.parse(lastWriteOf(copy)?.time ?? '') + (known ? 1000 : 0);
}

/** The consumers in the view that started before the copy's last change. */
export function staleConsumers(view: ClusterView, copy: AddressCopy): Pod[] {
  const changedAt = lastChange(view, copy);
  return consumersOf(view, copy).filter((pod) => isStale(pod, copy, changedAt));
}

/** The consumers that a repair restarted and that did not reach the API, until they are replaced. */
export function failedConsumers(view: ClusterView, copy: AddressCopy): Pod[] {
  const { to, failed } = recordOn(copy.object) ?? {};
  if (!failed || to !== copy.address?.url) return [];
  // A pod's time is in whole seconds, and one from the second of the halt is a replacement.
  const before = Date.parse(failed.at) - 1000;
  return consumersOf(view, copy).filter(
    ({ metadata, spec }) =>
      failed.nodes.includes(spec.nodeName ?? '') && Date.parse(metadata.creationTimestamp ?? '') <= before,
  );
}

function consumersOf(view: ClusterView, copy: AddressCopy): Pod[] {
  const daemonSet = daemonSetOf(view, copy);
  if (!daemonSet) return [];
  return view
    .list('Pod', daemonSet.metadata.namespace)
    .filter((pod) => isOnNode(pod) && selects(daemonSet.spec.selector, pod.metadata.labels));
}

/** The address that the copy's stale consumers use, where that is known. */
export function formerUrl(view: ClusterView, copy: AddressCopy): string | undefined {
  const record = recordOn(copy.object);
  const inPod = copy.role === 'cilium' && staleConsumers(view, copy)[0]?.spec.containers;
  return [
    inPod ? addressInEnvironment(inPod)?.address?.url : undefined,
    ADDRESSES.in(view)?.formerly?.[nameOf(copy.object)],
    record?.to === copy.address?.url ? record?.from : undefined,
  ].find((url) => url !== undefined && url !== copy.address?.url);
}

/** Whether only the probe says that this address is dead. A copy that was repaired away from it had its witness then. */
export function lacksWitness({ view, copies }: Site, address: Address): boolean {
  const wasRepaired = copies.some(({ object }) => recordOn(object)?.from === address.url);
  return (
    probeOf(view, address) !== undefined && !wasRepaired && ADDRESSES.in(view)?.corroborated?.[address.url] !== true
  );
}

/** Nothing even answered that probe. The hosts may resolve a name that the prober cannot, from their own /etc/hosts. */
export function isDoubtful(site: Site, address: Address): boolean {
  return isSilent(site.view, address) && lacksWitness(site, address);
}
