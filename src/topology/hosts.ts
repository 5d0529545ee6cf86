import { compare } from '../base/text.ts';
import { hostnameOf, hostnamesOf, isLoopback } from '../base/urls.ts';
import { quorumOf } from '../etcd/quorum.ts';
import { isTrue } from '../kube/objects/fields.ts';
import { type AnyMachine, hasExternalEtcd, type KubeadmControlPlane } from '../kube/objects/hosts.ts';
import type { Pod } from '../kube/objects/workloads.ts';
import { apiServerUrl, apiServerUrls } from '../kube/routing.ts';
import type { ClusterView } from '../kube/view.ts';
import { votersAmong } from './answers.ts';
import type { Distribution } from './distributions/distribution.ts';
import { externalEtcdOf, KUBEADM_PODS } from './distributions/kubeadm.ts';
import type { ApiServerProbe } from './evidence.ts';
import type { ControlPlane, Host } from './host.ts';
import { inferHealth } from './inference.ts';
import type { Member } from './member.ts';
import { hexId, membershipOf } from './members.ts';
import { isContested, isMinorityList } from './other-clusters.ts';
import { CONTROL_PLANE_NODES, distributionOf } from './roles.ts';
import { apiServerFlag } from './static-pods.ts';

/** Joins Machines, Nodes, members and API servers: by name where they have one in common, else by address. */
export function joinHosts(view: ClusterView, machines: readonly AnyMachine[], kcp?: KubeadmControlPlane): ControlPlane {
  const distribution = distributionOf(view);
  const marks = distribution.pods ?? KUBEADM_PODS;
  // A bundle may also hold the static pods' manifests, which are on no Node.
  const pods = marks.namespaces
    .flatMap(({ namespace }) => view.list('Pod', namespace))
    .filter(({ spec, status }) => spec.nodeName ?? status.phase ?? status.conditions[0]);
  const [etcdPods, apiServerPods] = [pods.filter(marks.isEtcd), pods.filter(marks.isApiServer)];
  const declared = distribution.members?.(view, view.derive(CONTROL_PLANE_NODES)) ?? [];
  const evidence = view.evidence.controlPlane;
  const names = new Set([
    ...view.derive(CONTROL_PLANE_NODES).map(({ metadata }) => metadata.name),
    ...[...etcdPods, ...apiServerPods].flatMap(({ spec }) => spec.nodeName ?? []),
    ...[...(evidence?.etcd?.members ?? []), ...declared]
      .map(({ name }) => name)
      .filter((name) => view.get('Node', '', name)),
    ...machines.flatMap(({ status }) => status.nodeRef?.name ?? []),
  ]);
  const hosts = [...names].map((name) => hostNamed(name, view, etcdPods, apiServerPods));
  for (const machine of machines) placeMachine(hosts, machine);

  const membership = membershipOf(view, etcdPods, declared);
  const placeable = membership.members.filter(({ unplaced }) => !unplaced);
  const seemsExternal = isExternal(view, distribution, hosts, placeable, kcp);
  const isListed = (host: Host): boolean => placeable.some((member) => isOn(distribution, host, member));
  const isOnHosts = hosts.length === 0 || hosts.some(isListed);
  const unlisted = hosts.filter((host) => !isListed(host));
  const contested = isContested(evidence?.etcd, placeable, isOnHosts) || isMinorityList(evidence?.etcd, unlisted);
  const external = seemsExternal && !contested;
  if (!external) placeMembers(distribution, hosts, placeable);
  placeApiServers(hosts, apiServerUrls(view), evidence?.apiServers ?? []);
  if (membership.source !== 'etcd') inferHealth({ view, distribution, hosts });

  const voters = votersAmong(membership.members);
  const [surely, atBest] = [voters.filter((one) => !one.down && !one.unknown), voters.filter((one) => !one.down)];
  const quorum = quorumOf(voters.length);
  const spare = Math.max(surely.length - quorum, Math.min(0, atBest.length - quorum));
  return {
    ...membership,
    view,
    distribution,
    kcp,
    hosts: hosts.sort((a, b) => a.name.length - b.name.length || compare(a.name, b.name)),
    external,
    contested,
    voters,
    spare: membership.source === 'none' || contested || evidence?.etcdFailure ? undefined : spare,
  };
}

/** A member as people know it: by its host. */
export function memberName({ hosts }: ControlPlane, member: Member): string {
  return hosts.find((host) => host.member === member)?.name ?? ownName(member);
}

function ownName({ name, addresses, id }: Member): string {
  return name || (addresses[0] ?? hexId(id ?? 0n));
}

function hostNamed(name: string, view: ClusterView, etcdPods: Pod[], apiServerPods: Pod[]): Host {
  const node = view.get('Node', '', name);
  const etcdPod = etcdPods.find(({ spec }) => spec.nodeName === name);
  const pod = apiServerPods.find(({ spec }) => spec.nodeName === name);
  const host: Host = { name, addresses: [], node, etcdPod };
  const advertised = advertisedBy(pod);
  // An address that several servers advertise is a balancer's.
  const own = apiServerPods.some((other) => other.spec.nodeName !== name && advertisedBy(other) === advertised)
    ? undefined
    : advertised;
  if (pod) {
    const address = own ?? pod.status.hostIP;
    const url = address && apiServerUrl(address, Number(apiServerFlag(pod, 'secure-port')) || undefined);
    host.apiServer = { url, pod, inRotation: false, ready: isTrue(pod.status.conditions, 'Ready') };
  }
  learn(host, [
    ...(node?.status.addresses ?? []).map(({ address }) => address),
    etcdPod?.status.hostIP,
    pod?.status.hostIP,
    own,
  ]);
  return host;
}

function advertisedBy(pod: Pod | undefined): string | undefined {
  const endpoint = pod?.metadata.annotations['kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint'];
  return apiServerFlag(pod, 'advertise-address') ?? (endpoint && hostnameOf(endpoint));
}

function placeMachine(hosts: Host[], machine: AnyMachine): void {
  const { nodeRef, addresses } = machine.status;
  const { providerID } = machine.spec;
  const known = addresses.map(({ address }) => address);
  const free = hosts.filter((host) => !host.machine);
  // A Machine gets its nodeRef some time after its Node and member have joined.
  const found = nodeRef
    ? hosts.find(({ name }) => name === nodeRef.name)
    : (free.find(({ node }) => providerID && node?.spec.providerID === providerID) ??
      free.find((host) => isAtAny(host, known) && !(providerID && host.node?.spec.providerID)));
  const host = found && !found.machine ? found : added(hosts, machine.metadata.name);
  host.machine = machine;
  learn(host, known);
}

/** A replaced host can leave a dead member of the same name or address behind, so the surest matches go first. */
function placeMembers(distribution: Distribution, hosts: Host[], members: readonly Member[]): void {
  const byName = (host: Host, member: Member): boolean => isNamedAfter(distribution, host, member);
  const byAddress = (host: Host, member: Member): boolean => isAtAny(host, member.addresses);
  const byBoth = (host: Host, member: Member): boolean => byName(host, member) && byAddress(host, member);
  const left = new Set(members.toSorted((a, b) => Number(Boolean(a.down)) - Number(Boolean(b.down))));
  for (const matches of [byBoth, byName, byAddress]) {
    for (const member of left) {
      const host = hosts.find((one) => !one.member && matches(one, member));
      if (!host) continue;
      host.member = member;
      learn(host, member.addresses);
      left.delete(member);
    }
  }
  for (const member of left) {
    const taken = hosts.some(({ name }) => name === member.name);
    const name = taken ? `${member.name} (${hexId(member.id ?? 0n)})` : ownName(member);
    hosts.push({ name, addresses: [...member.addresses], member });
  }
}

function isOn(distribution: Distribution, host: Host, member: Member): boolean {
  return isNamedAfter(distribution, host, member) || isAtAny(host, member.addresses);
}

function isNamedAfter(distribution: Distribution, host: Host, { name }: Member): boolean {
  return host.name === name || host.name === distribution.nodeNameOf?.(name);
}

function placeApiServers(hosts: Host[], rotation: string[], probes: readonly ApiServerProbe[]): void {
  if (hosts.length === 0) return;
  const shared = new Set<Host>();
  for (const url of rotation) {
    const address = hostnameOf(url) || url;
    const known = hosts.find((one) => isAtAny(one, [address]));
    const sharing = hosts.filter(({ apiServer }) => advertisedBy(apiServer?.pod) === address);
    if (sharing.length > 1) for (const host of sharing) shared.add(host);
    if (sharing.length > 1 || known?.apiServer?.inRotation) continue;
    const host = known ?? added(hosts, address);
    learn(host, [address]);
    host.apiServer = { ...host.apiServer, url, inRotation: true };
  }
  for (const host of hosts) {
    const probe =
      probes.find(({ url }) => url === host.apiServer?.url) ??
      probes.find(({ url }) => isAtAny(host, [hostnameOf(url)]));
    if (!host.apiServer && !probe) continue;
    const ready = probe?.ready ?? host.apiServer?.ready;
    // A balancer sends requests to those that are ready.
    const inRotation = shared.has(host) ? ready === true : host.apiServer?.inRotation === true;
    host.apiServer = { ...host.apiServer, inRotation, probe, ready };
  }
}

/** Members that run on the hosts are not external, whatever kubeadm-config says. */
function isExternal(
  view: ClusterView,
  distribution: Distribution,
  hosts: Host[],
  members: Member[],
  kcp?: KubeadmControlPlane,
): boolean {
  if (kcp && hasExternalEtcd(kcp)) return true;
  if (hosts.some(({ etcdPod }) => etcdPod)) return false;
  if (members.length > 0 && hosts.length > 0) {
    return !members.some((member) => hosts.some((host) => isOn(distribution, host, member)));
  }
  if (externalEtcdOf(view)) return true;
  if (distribution.otherStore && !hosts.some(({ node }) => distribution.expectsMember?.(node))) return true;
  const servers = hosts.flatMap(({ apiServer }) => apiServerFlag(apiServer?.pod, 'etcd-servers')?.split(',') ?? []);
  const remote = hostnamesOf(servers);
  return servers.length > 0 && remote.length === servers.length && !hosts.some((host) => isAtAny(host, remote));
}

function added(hosts: Host[], name: string): Host {
  const host = { name, addresses: [] };
  hosts.push(host);
  return host;
}

function learn(host: Host, addresses: readonly (string | undefined)[]): void {
  const usable = addresses.flatMap((address) => (address && !isLoopback(address) ? address.toLowerCase() : []));
  host.addresses = [...new Set([...host.addresses, ...usable])];
}

function isAtAny(host: Host, addresses: readonly string[]): boolean {
  return addresses.some((address) => host.addresses.includes(address.toLowerCase()));
}
