import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { connect, type TLSSocket } from 'node:tls';
import { type Address, coversName, expectedName, normalHost } from '../../base/address.ts';
import { codeOf } from '../../base/errors.ts';
import { hostnameOf, portOf } from '../../base/urls.ts';
import { within } from '../../base/waiting.ts';
import type { Probe } from './evidence.ts';

type ProbeResult = Omit<Probe, keyof Address>;

/** Within the time that admission gives to gathering. */
export const PROBE_TIMEOUT_MS = 2000;

/** A TLS handshake and nothing more: no request and no credential is ever sent. `authority` is PEM. */
export function probe(address: Address, authority: string, timeoutMs = PROBE_TIMEOUT_MS): Promise<Probe> {
  return within(timeoutMs, undefined, async (signal): Promise<Probe> => {
    const resolved = await Promise.race([
      resolve(hostnameOf(address.url)),
      once(signal, 'abort').then(() => 'ETIMEDOUT'),
    ]);
    if (typeof resolved === 'string') return { ...address, result: 'no-such-host', code: resolved };
    return { ...address, ...(await shakeHands(address, authority, signal)), resolved };
  });
}

/** The host's IP addresses, or the resolver's error code. */
async function resolve(host: string): Promise<string[] | string> {
  try {
    return (await lookup(host, { all: true })).map(({ address }) => normalHost(address)).sort();
  } catch (error) {
    return codeOf(error) ?? 'ENOTFOUND';
  }
}

async function shakeHands(address: Address, authority: string, signal: AbortSignal): Promise<ProbeResult> {
  const name = expectedName(address);
  const socket = connect({
    host: hostnameOf(address.url),
    port: portOf(address.url),
    servername: isIP(name) ? '' : name,
    ca: authority,
    // Both checks are made below, where each can say what it found.
    rejectUnauthorized: false,
    checkServerIdentity: () => undefined,
  }).on('error', () => undefined);
  try {
    await once(socket, 'secureConnect', { signal });
    if (!socket.authorized) return { result: 'wrong-ca', code: String(socket.authorizationError) };
    const names = namesOf(socket);
    return coversName(names, name) ? { result: 'good' } : { result: 'wrong-name', names };
  } catch (error) {
    const code = codeOf(error);
    if (signal.aborted || code === 'ETIMEDOUT') return { result: 'timeout' };
    return { result: 'refused', code: code === 'ECONNREFUSED' ? undefined : code };
  } finally {
    socket.destroy();
  }
}

/** Only the alternative names: Go ignores the common name. */
function namesOf(socket: TLSSocket): string[] {
  const entries = socket.getPeerCertificate().subjectaltname?.split(', ') ?? [];
  return entries.flatMap((entry) => /^(?:DNS|IP Address):(.+)$/.exec(entry)?.[1] ?? []).map(normalHost);
}
