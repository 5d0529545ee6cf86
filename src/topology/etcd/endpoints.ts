import { distinct } from '../../base/text.ts';
import { hostnameOf, httpsUrl } from '../../base/urls.ts';
import type { ControlPlane } from '../hosts.ts';
import { clientUrlsOf } from '../static-pods.ts';

const CLIENT_PORT = 2379;

/**
 * Where to ask a member. One that has not started has no client URL, yet something may answer on its host: a member
 * that was wiped, and has founded a cluster of its own.
 */
export function endpointOf({
  clientUrls,
  peerUrls,
}: {
  clientUrls: string[];
  peerUrls?: string[];
}): string | undefined {
  const peer = hostnameOf(peerUrls?.[0] ?? '');
  return clientUrls[0] ?? (peer ? httpsUrl(peer, CLIENT_PORT) : undefined);
}

/** One for each member that is known, and for each etcd pod that is none's. */
export function knownEndpoints({ members, hosts }: ControlPlane): string[] {
  const ofPods = hosts.map(({ member, etcdPod }) => (etcdPod && !member ? clientUrlsOf(etcdPod)[0] : undefined));
  return distinct([...members.map(endpointOf), ...ofPods].filter((url) => url !== undefined));
}
