// Each `address` here is a URL or a `host:port`.
import { isIPv6 } from 'node:net';

const LOOPBACK = /^(localhost|.+\.localhost|127(\.\d+){3}|::1|::ffff:7f[\da-f]{2}:[\da-f]+|::|0\.0\.0\.0)$/;

/** In lower case, and without an IPv6 address's brackets. Empty if the address has none. */
export function hostnameOf(address: string): string {
  return urlOf(address)?.hostname.replace(/^\[|\]$/g, '') ?? '';
}

export function portOf(address: string): number {
  const url = urlOf(address);
  return Number(url?.port) || (url?.protocol === 'http:' ? 80 : 443);
}

/** Such a name means another host to everyone who uses it, so it identifies none. */
export function isLoopback(hostname: string): boolean {
  return LOOPBACK.test(hostname);
}

/** The hosts that these addresses identify. */
export function hostnamesOf(addresses: readonly string[]): string[] {
  return addresses.map(hostnameOf).filter((hostname) => hostname && !isLoopback(hostname));
}

export function joinHostPort(hostname: string, port: string | number): string {
  return `${bracketed(hostname)}:${port}`;
}

export function httpsUrl(hostname: string, port: number): string {
  return `https://${joinHostPort(hostname, port)}`;
}

/** Node's own test takes milliseconds to compile, so it is spared what is plainly no IPv6 address. */
export function bracketed(hostname: string): string {
  return /^[\da-f]*:[\da-f]*:/i.test(hostname) && isIPv6(hostname) ? `[${hostname}]` : hostname;
}

function urlOf(address: string): URL | undefined {
  const absolute = address.includes('://') ? address : `https://${address}`;
  return URL.canParse(absolute) ? new URL(absolute) : undefined;
}
