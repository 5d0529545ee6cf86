import { isIP } from 'node:net';
import { bracketed, hostnameOf, isLoopback } from './urls.ts';

/** Where a client connects, and the name that it expects in the certificate if that is not the host's. */
export interface Address {
  /** In one spelling, so that equal addresses are equal strings. */
  url: string;
  serverName?: string;
}

/** An address, or why there is none. The reason quotes nothing that could be a credential. */
export type Reading = { address: Address; problem?: undefined } | { address?: undefined; problem: string };

/** A URL, or a `HOST[:PORT]`, with case, default port, trailing slash and IPv6 spelling evened out. */
export function normalUrl(text: string, defaultPort = 443): string | undefined {
  const bare = bracketed(text);
  const whole = bare.includes('://') ? bare : `https://${withPort(bare, defaultPort)}`;
  // Browsers, and so `URL`, forgive more than Go does.
  if (/[\s\\]|:\/\/\//.test(whole) || !URL.canParse(whole)) return undefined;
  const { protocol, hostname, port, pathname } = new URL(whole);
  if (!/^https?:$/.test(protocol) || /^\.|\.\./.test(hostname)) return undefined;
  return `${protocol}//${hostname.replace(/\.$/, '')}${port && `:${port}`}${pathname.replace(/\/+$/, '')}`;
}

function withPort(text: string, defaultPort: number): string {
  const hasPort = /:\d+(\/|$)/.test(text);
  return hasPort ? text : text.replace(/^[^/]*/, (host) => `${host}:${defaultPort}`);
}

export function readAddress(text: string, defaultPort?: number, serverName?: string): Reading {
  const url = normalUrl(text, defaultPort);
  if (url === undefined) return { problem: 'its address is not a URL' };
  return { address: serverName ? { url, serverName: serverName.toLowerCase() } : { url } };
}

/** A host name or IP address, spelled as `hostnameOf` would. */
export function normalHost(host: string): string {
  const url = normalUrl(host);
  return url === undefined ? host : hostnameOf(url);
}

/** The name that the server's certificate must cover. */
export function expectedName({ url, serverName }: Address): string {
  return serverName ?? hostnameOf(url);
}

export function sameAddress(a: Address | undefined, b: Address | undefined): boolean {
  return a?.url === b?.url && a?.serverName === b?.serverName;
}

/** A loopback address is a proxy on each node. */
export function isNodeLocal(url: string): boolean {
  return isLoopback(hostnameOf(url));
}

/** Whether a certificate for `names` covers `name`. As in Go, a wildcard stands for one whole label. */
export function coversName(names: readonly string[], name: string): boolean {
  const wildcard = isIP(name) ? undefined : name.replace(/^[^.]+/, '*');
  return names.map(normalHost).some((one) => one === name || one === wildcard);
}

/** Why no client could use this address, where that shows without a probe. */
export function unusable(url: string): string | undefined {
  if (!url.startsWith('https:')) return 'an API server speaks only HTTPS';
  return new URL(url).port === '0' ? 'nothing listens on port 0' : undefined;
}
