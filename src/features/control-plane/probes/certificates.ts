import { once } from 'node:events';
import { isIP } from 'node:net';
import { checkServerIdentity, connect } from 'node:tls';
import * as z from 'zod';
import { hostnameOf, isLoopback, portOf } from '../../../base/urls.ts';
import { within } from '../../../base/waiting.ts';
import { evidencePart } from '../../../kube/view.ts';
import type { ControlPlane } from '../../../topology/host.ts';

export const certificateEvidence = z.array(z.object({ url: z.string(), notBefore: z.string(), notAfter: z.string() }));
type Served = z.output<typeof certificateEvidence>;

/** Those that API servers and members present. */
export const CERTIFICATES = evidencePart<Served>('certificates');

const HANDSHAKE_MS = 1500;

/** Of the hosts that the other probes have reached, so that a firewall costs no second wait. */
export async function readCertificates({ hosts }: ControlPlane, signal: AbortSignal): Promise<Served> {
  const urls: string[] = [];
  for (const { apiServer, member } of hosts) {
    const probe = apiServer?.probe;
    if (!probe) continue;
    const wasReached = probe.ready !== undefined || /\bcertificate\b/.test(probe.cause ?? '');
    if (!wasReached) continue;
    urls.push(probe.url);
    const memberUrl = member?.clientUrls.find((url) => url.startsWith('https://') && !isLoopback(hostnameOf(url)));
    if (memberUrl) urls.push(memberUrl);
  }
  const served = urls.map((url) => within(HANDSHAKE_MS, signal, (bounded) => servedAt(url, bounded)));
  return (await Promise.all(served)).flat();
}

/** A handshake and nothing more. It is not verified, since an expired certificate is what it looks for. */
async function servedAt(url: string, signal: AbortSignal): Promise<Served> {
  const host = hostnameOf(url);
  const socket = connect({ host, port: portOf(url), servername: isIP(host) ? '' : host, rejectUnauthorized: false });
  socket.on('error', () => undefined);
  try {
    await once(socket, 'secureConnect', { signal });
    const certificate = socket.getPeerCertificate();
    if (checkServerIdentity(host, certificate)) return [];
    const iso = (date: string): string => new Date(date).toISOString();
    return [{ url, notBefore: iso(certificate.valid_from), notAfter: iso(certificate.valid_to) }];
  } catch {
    return [];
  } finally {
    socket.destroy();
  }
}
