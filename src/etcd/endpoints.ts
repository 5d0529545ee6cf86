import { hostnameOf, httpsUrl, isLoopback } from '../base/urls.ts';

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
  return clientUrlOf(clientUrls) ?? (peer ? httpsUrl(peer, CLIENT_PORT) : undefined);
}

/** etcd sorts a member's client URLs, so one that only its own host can use may come first. */
export function clientUrlOf(clientUrls: readonly string[]): string | undefined {
  const usable = clientUrls.filter((url) => !isPlaceholder(url));
  return usable.find((url) => !isLoopback(hostnameOf(url))) ?? usable[0];
}

/** Some operators list `unixs://ADDRESS:0` beside each member's real URL, and nothing answers there. */
export function isPlaceholder(url: string): boolean {
  return /:0\/?$/.test(url);
}
