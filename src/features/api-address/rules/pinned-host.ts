import { normalHost } from '../../../base/address.ts';
import { listOf } from '../../../base/text.ts';
import { hostnameOf } from '../../../base/urls.ts';
import type { Settings } from '../../../config/config.ts';
import type { Finding } from '../../../engine/rule.ts';
import type { Change } from '../../../kube/change.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { Host } from '../../../topology/host.ts';
import { clusterConcerned } from '../../../topology/locate.ts';
import { costsNothing, type Removal, removalOf } from '../../../topology/removal.ts';
import { daemonSetOf } from '../consumers.ts';
import type { AddressCopy, Role } from '../copies.ts';
import { failureOf, probeOf, type Site, siteFor, siteOf } from '../site.ts';
import { repairCommand, whereToDeclare } from './advice.ts';

/** Only kubeadm reads these, when it joins or upgrades a node. */
const READ_ON_DEMAND: readonly Role[] = ['kubeadm-config', 'cluster-info', 'control-plane'];

export function judgePinnedHost(view: ClusterView, change: Change, settings: Settings): Finding[] {
  const removal = removalOf(view, change);
  if (!removal) return [];
  const cluster = clusterConcerned(view, change);
  const site = cluster ? siteFor(view, cluster, settings) : siteOf(view, { settings });
  const own = namesOfAlone(removal, site);
  const pinned = site.copies.filter((copy) => pointsAt(own, copy, site.view));
  if (pinned.length === 0) return [];

  const { host, onlyWarn, step } = removal;
  const copies = pinned.map(({ object }) => nameOf(object));
  const urls = listOf(pinned.flatMap(({ address }) => address?.url ?? []));
  // Keeping a host that no longer serves helps no copy, and would block its replacement.
  const lost =
    host.apiServer?.ready === false ||
    costsNothing(removal) ||
    pinned.every(({ address }) => address && failureOf(site.view, address));
  // The host comes back, and until then only joins and upgrades are held up.
  const paused =
    ['cordon', 'drain', 'power-off'].includes(step) && pinned.every((copy) => isReadOnDemand(site.view, copy));
  const harm = paused
    ? 'which holds up only joins and upgrades while it is down'
    : 'and without it cannot reach the API';
  return [
    {
      rule: 'api-address',
      ...(onlyWarn || lost || paused ? { verdict: 'allow', warning: true } : { verdict: 'deny' }),
      message: `${listOf(copies)} ${copies.length > 1 ? 'point' : 'points'} at ${host.name} alone (${urls}), ${harm}.`,
      remedy: `First declare an address that outlives this host (${whereToDeclare(site)}), then run:\n${repairCommand(site)}`,
      evidence: { holders: copies },
    },
  ];
}

/** Where a network plugin has replaced kube-proxy, its ConfigMap is often left behind. */
function isReadOnDemand(view: ClusterView, copy: AddressCopy): boolean {
  const { role, object } = copy;
  if (role !== 'kube-proxy') return READ_ON_DEMAND.includes(role);
  return view.covers('DaemonSet', object.metadata.namespace) && !daemonSetOf(view, copy);
}

/** The names and addresses that go when this host does. */
function namesOfAlone({ host, plane }: Removal, site: Site): string[] {
  const namesOf = ({ name, addresses }: Host): string[] => [name, ...addresses].map(normalHost);
  const shared = plane.hosts.filter((other) => other !== host).flatMap(namesOf);
  // A provider lists a floating address (kube-vip's) on the Machine that happens to hold it, though its Node does not.
  const endpoint = site.cluster?.spec.controlPlaneEndpoint.host;
  const onNode = host.node?.status.addresses.map(({ address }) => address);
  if (endpoint && onNode && !onNode.includes(endpoint) && plane.hosts.length > 1) shared.push(normalHost(endpoint));
  return namesOf(host).filter((name) => !shared.includes(name));
}

function pointsAt(names: readonly string[], { address, indirect }: AddressCopy, view: ClusterView): boolean {
  if (!address || indirect) return false;
  const resolved = probeOf(view, address)?.resolved;
  return names.includes(hostnameOf(address.url)) || (resolved?.every((ip) => names.includes(ip)) ?? false);
}
