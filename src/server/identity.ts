import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  coversHost,
  expiryOf,
  isPair,
  isSignedBy,
  type ServingCertificate,
  splitBundle,
} from '../base/certificates.ts';
import { IDENTITY_SECRET, secretPath } from '../engine/installation/installation.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { ignoring } from '../kube/api/errors.ts';
import { OWN_LABELS } from '../kube/marks.ts';
import { type Address, addressIn } from './address.ts';

/** What all replicas must agree on. */
export interface Identity {
  /** The secret first segment of every webhook's path. */
  path: string;
  address: Address;
  /** The CA bundle to register: every authority whose certificate a replica may still be serving. */
  trusted: string[];
  serving: ServingCertificate;
}

/** What one replica needs of it. */
export interface Needs {
  address: Address;
  /** Replace the stored address with this replica's. */
  claim: boolean;
  host: string;
  supplied: ServingCertificate | undefined;
  now: number;
  lifetime: number;
}

/** The Secret's entries, decoded. */
export type Entries = Record<string, string>;

interface Secret {
  metadata: object;
  data?: Entries;
}

const VERSION = '1';
const PATH = /hook-[0-9a-f]{48}/g;
const MOST_HOSTS = 32;
const MOST_RETIRED_AUTHORITIES = 8;

/** The API server quotes a webhook's URL in its errors. */
export function withoutSecretPath(text: string): string {
  return text.replace(PATH, 'REDACTED');
}

export function isDueForRenewal(cert: string, now: number, lifetime: number): boolean {
  return expiryOf(cert) - now < lifetime / 3;
}

/** Reads the shared Secret, and adds what this replica needs by compare-and-swap. */
export async function shareIdentity(
  client: KubeClient,
  namespace: string,
  needs: Needs,
  signal: AbortSignal,
): Promise<Identity> {
  const path = secretPath(namespace, IDENTITY_SECRET);
  for (;;) {
    const found = await client.get<Secret>(path, { signal }).catch(ignoring(404));
    const stored = recode(found?.data ?? {}, 'base64', 'utf8');
    const { entries, identity } = await complete(stored, needs);
    if (isDeepStrictEqual(entries, stored)) return identity;
    const data = recode(entries, 'utf8', 'base64');
    const fresh = { metadata: { name: IDENTITY_SECRET, labels: OWN_LABELS }, data };
    const written = await (found
      ? client.replace(path, { ...found, data }, { signal }).catch(ignoring(404, 409))
      : client.create(secretPath(namespace), fresh, { signal }).catch(ignoring(409)));
    if (written) return identity;
  }
}

/** Adds what `needs` lacks and takes away nothing that another replica needs, so that replicas converge. */
export async function complete(stored: Entries, needs: Needs): Promise<{ entries: Entries; identity: Identity }> {
  if ((stored.version ?? VERSION) !== VERSION) {
    throw new Error(`secret ${IDENTITY_SECRET} was written by a newer release. Upgrade, or delete it to start afresh`);
  }
  const path = stored.path?.match(PATH)?.[0] ?? `hook-${randomBytes(24).toString('hex')}`;
  const storedAddress = addressIn(stored.address ?? '');
  const address = storedAddress === undefined || needs.claim ? needs.address : storedAddress;
  const { serving, own } = needs.supplied ? { serving: needs.supplied, own: {} } : await selfManaged(stored, needs);

  const known = [...new Set([...splitBundle(stored['trusted.crt'] ?? ''), ...serving.authorities])];
  const inUse = [...serving.authorities, ...splitBundle(stored['ca.crt'] ?? '')];
  const retired = known.filter((cert) => expiryOf(cert) > needs.now && !serving.authorities.includes(cert));
  const kept = [...inUse, ...retired.slice(-MOST_RETIRED_AUTHORITIES)];
  const trusted = known.filter((cert) => kept.includes(cert));

  const entries = { ...stored, ...own, version: VERSION, path, address, 'trusted.crt': trusted.join('') };
  return { entries, identity: { path, address, trusted, serving } };
}

async function selfManaged(stored: Entries, needs: Needs): Promise<{ serving: ServingCertificate; own: Entries }> {
  const { host, now, lifetime } = needs;
  let authority = { cert: stored['ca.crt'] ?? '', key: stored['ca.key'] ?? '' };
  let leaf = { cert: stored['tls.crt'] ?? '', key: stored['tls.key'] ?? '' };
  let hosts = stored.hosts?.split('\n').filter(Boolean) ?? [];
  if (!isPair(authority) || isDueForRenewal(authority.cert, now, lifetime)) {
    authority = await (await import('./issue.ts')).makeAuthority(now, lifetime);
  }
  if (!isPair(leaf) || !isSignedBy(leaf.cert, authority.cert) || !coversHost(leaf.cert, host)) {
    hosts = [...hosts.filter((other) => other !== host), host].slice(-MOST_HOSTS);
    leaf = await (await import('./issue.ts')).issue(authority, hosts);
  }
  return {
    serving: { ...leaf, authorities: splitBundle(authority.cert) },
    own: {
      'ca.crt': authority.cert,
      'ca.key': authority.key,
      'tls.crt': leaf.cert,
      'tls.key': leaf.key,
      hosts: hosts.join('\n'),
    },
  };
}

function recode(entries: Entries, from: BufferEncoding, to: BufferEncoding): Entries {
  return Object.fromEntries(
    Object.entries(entries).map(([key, value]) => [key, Buffer.from(value, from).toString(to)]),
  );
}
