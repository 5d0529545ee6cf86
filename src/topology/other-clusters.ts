// Saved member lists that share no member. A host that was wiped founds an etcd cluster of its own, and so does a restore.
import { hostnamesOf } from '../base/urls.ts';
import type { EtcdEvidence, ListedMember } from '../etcd/evidence.ts';
import { isTrue } from '../kube/objects/fields.ts';
import type { Host } from './host.ts';
import type { Member } from './member.ts';

export function addressesOf({ peerUrls, clientUrls }: ListedMember): string[] {
  return hostnamesOf([...peerUrls, ...clientUrls]);
}

/** Whether a member of another cluster runs at one of these addresses. */
export function hasOtherClusterAt(etcd: EtcdEvidence | undefined, addresses: readonly string[]): boolean {
  const foreign = etcd?.otherClusters?.flat().flatMap(addressesOf) ?? [];
  return foreign.some((address) => addresses.includes(address));
}

/** Nothing shows that `members`, the longest list, is the cluster's own. */
export function isContested(etcd: EtcdEvidence | undefined, members: readonly Member[], onHosts: boolean): boolean {
  const [rival] = etcd?.otherClusters ?? [];
  if (!rival) return false;
  if (!onHosts || rival.length >= members.length) return true;
  // The longer list may be from before a restore.
  const isSuperseded = members.some(({ addresses }) => hasOtherClusterAt(etcd, addresses));
  return isSuperseded && !members.some(({ status }) => status);
}

/** The saved list leaves out more working etcd pods than it has members, as if etcdctl was run on the wiped host. */
export function isMinorityList(etcd: EtcdEvidence | undefined, unlisted: readonly Host[]): boolean {
  if (!etcd?.members?.length || etcd.at !== undefined) return false;
  return unlisted.filter(runsEtcd).length > etcd.members.length;
}

/** Its etcd pod is Ready, and nothing suggests that its kubelet has stopped reporting. */
export function runsEtcd({ etcdPod, node }: Host): boolean {
  if (node && !isTrue(node.status.conditions, 'Ready')) return false;
  return isTrue(etcdPod?.status.conditions ?? [], 'Ready');
}
