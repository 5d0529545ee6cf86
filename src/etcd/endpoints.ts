import { hostnameOf, httpsUrl } from '../base/urls.ts';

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
