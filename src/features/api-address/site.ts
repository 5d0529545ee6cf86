import { type Address, isNodeLocal, normalUrl, sameAddress, unusable } from '../../base/address.ts';
import { compare } from '../../base/text.ts';
import type { Settings } from '../../config/config.ts';
import { CLUSTER_API_ADDRESS } from '../../kube/marks.ts';
import { kubeObject, nameOf } from '../../kube/objects/fields.ts';
import type { Cluster } from '../../kube/objects/hosts.ts';
import { Store } from '../../kube/store.ts';
import type { ClusterView } from '../../kube/view.ts';
import { type ClusterRef, kcpOf, ownCluster, viewOfCluster } from '../../topology/locate.ts';
import { ADDRESS_CONFIG_MAPS, type AddressCopy, copyIn, KUBECONFIG_SUFFIX, type Role } from './copies.ts';
import { explainProbe, type Probe, ADDRESSES } from './evidence.ts';
import { addressSettingsIn } from './settings.ts';

/** One cluster, as far as its address goes. */
export interface Site {
  view: ClusterView;
  cluster?: Cluster;
  /** Seen from its management cluster, whose probes say little about what its nodes can reach. */
  remote: boolean;
  copies: AddressCopy[];
  /** Without `url` if what the user wrote is not one. */
  declared?: { url?: string; source: string };
}

export interface Vantage {
  settings: Settings;
  workload?: ClusterRef & { management: ClusterView };
  /** `repair --to`, which stands in for any declared address. */
  to?: string;
}

export interface Wanted {
  url: string;
  source: string;
  declared: boolean;
}

/** Who is believed, in this order, when no address is declared. */
const AUTHORITIES: readonly Role[] = ['cluster', 'kubeadm-config', 'cluster-info'];

/** The prober has no route to the address, or a firewall on the way stopped it. */
const NEVER_ARRIVED = ['ENETUNREACH', 'EHOSTUNREACH', 'EACCES', 'EPERM'];

export function siteOf(view: ClusterView, { settings, workload, to }: Vantage): Site {
  const management = workload?.management ?? view;
  const ref = workload ?? ownCluster(view);
  const cluster = ref && management.get('Cluster', ref.namespace, ref.name);
  const objects = [
    ...view.list('DaemonSet').sort((a, b) => compare(nameOf(a), nameOf(b))),
    ...ADDRESS_CONFIG_MAPS.map(({ namespace, name }) => view.get('ConfigMap', namespace, name)),
    cluster,
    ref && kcpOf(management, ref),
  ];
  const copies = [...objects.map((object) => object && copyIn(object)), cluster && secretCopy(view, cluster)];
  return {
    view,
    cluster,
    remote: workload !== undefined,
    copies: copies.filter((copy) => copy !== undefined),
    declared: to
      ? { url: to, source: '--to' }
      : declaredFor(cluster, workload ? undefined : addressSettingsIn(settings).server),
  };
}

/** The cluster that a Cluster describes. If it was not read, only its copies in the management cluster are known. */
export function siteFor(management: ClusterView, cluster: ClusterRef, settings: Settings): Site {
  const view = viewOfCluster(management, cluster) ?? new Store();
  return siteOf(view, { settings, workload: view === management ? undefined : { ...cluster, management } });
}

function declaredFor(cluster: Cluster | undefined, configured: string | undefined): Site['declared'] {
  if (configured) return { url: normalUrl(configured), source: 'the setting apiAddress.server' };
  const text = cluster?.metadata.annotations[CLUSTER_API_ADDRESS]?.trim();
  if (!cluster || !text) return undefined;
  return { url: normalUrl(text, 6443), source: `${CLUSTER_API_ADDRESS} on ${nameOf(cluster)}` };
}

function secretCopy(view: ClusterView, { metadata: { namespace, name } }: Cluster): AddressCopy | undefined {
  const known = ADDRESSES.in(view)?.kubeconfigSecret;
  if (!known) return undefined;
  const { address, problem = '', proxied, annotations } = known;
  const metadata = { namespace, name: name + KUBECONFIG_SUFFIX, annotations };
  return {
    ...(address ? { address, indirect: proxied || isNodeLocal(address.url) } : { problem }),
    role: 'secret',
    object: kubeObject.parse({ apiVersion: 'v1', kind: 'Secret', metadata }),
    field: 'value',
  };
}

export function probeOf(view: ClusterView, address: Address): Probe | undefined {
  return ADDRESSES.in(view)?.probes.find((probe) => sameAddress(probe, address));
}

export function isGood(view: ClusterView, address: Address): boolean {
  return probeOf(view, address)?.result === 'good';
}

/** Why an address does not work. One that was not probed is neither good nor failing. */
export function failureOf(view: ClusterView, address: Address): string | undefined {
  const probe = probeOf(view, address);
  return unusable(address.url) ?? (probe && explainProbe(probe));
}

/** Nothing answered the probe, not even to say no. That may be down to the prober's own resolver or network. */
export function isSilent(view: ClusterView, address: Address): boolean {
  const { result, code = '' } = probeOf(view, address) ?? {};
  return result === 'no-such-host' || result === 'timeout' || NEVER_ARRIVED.includes(code);
}

/** The address that an operator chose: the first that is set, whether or not it works. */
export function chosenAt({ copies, declared }: Site): Wanted | undefined {
  if (declared) return declared.url === undefined ? undefined : { ...declared, url: declared.url, declared: true };
  const [first] = AUTHORITIES.flatMap((role) => copies.filter((one) => one.role === role && !one.indirect));
  return first?.address && { url: first.address.url, source: nameOf(first.object), declared: false };
}

/** The address that every copy should have, unless it fails: no other takes its place. It may be unprobed. */
export function wantedAt(site: Site): Wanted | undefined {
  const chosen = chosenAt(site);
  return chosen && failureOf(site.view, { url: chosen.url }) ? undefined : chosen;
}
