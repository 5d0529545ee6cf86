import { isIP } from 'node:net';
import { hostnameOf, isLoopback, portOf } from '../../base/urls.ts';
import { flagOf } from '../../kube/objects/containers.ts';
import type { Host } from '../../topology/host.ts';
import { mainContainer } from '../../topology/static-pods.ts';

/**
 * etcd reads --initial-advertise-peer-urls only when a member is created, so the member list keeps the old URL after
 * the flag has changed. A listed name or address of the same Node may lead to the same place, and is not stale.
 */
export function stalePeerUrl({ member, node, etcdPod }: Host): { listed: string[]; wanted: string[] } | undefined {
  const container = mainContainer(etcdPod, 'etcd');
  const wanted = (container && flagOf(container, 'initial-advertise-peer-urls')?.split(',')) ?? [];
  const listed = member?.peerUrls ?? [];
  if (listed.length === 0 || wanted.length === 0 || !wanted.every((url) => /^https?:\/\/[\w.:[\]-]+\/?$/.test(url))) {
    return undefined;
  }
  const own = node?.status.addresses.map(({ address }) => address) ?? [];
  const mayReach = (url: string, target: string): boolean => {
    const [from, to] = [hostnameOf(url), hostnameOf(target)];
    if (url.startsWith('https') !== target.startsWith('https') || portOf(url) !== portOf(target)) return false;
    return isLoopback(from) ? isLoopback(to) : from === to || own.includes(from) || !isIP(from) || !isIP(to);
  };
  return listed.some((url) => wanted.some((target) => mayReach(url, target))) ? undefined : { listed, wanted };
}
