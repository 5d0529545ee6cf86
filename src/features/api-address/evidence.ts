import * as z from 'zod';
import { expectedName } from '../../base/address.ts';
import { listOf } from '../../base/text.ts';
import { hostnameOf } from '../../base/urls.ts';
import { evidencePart } from '../../kube/view.ts';

const PROBE_RESULTS = ['good', 'no-such-host', 'refused', 'timeout', 'wrong-ca', 'wrong-name'] as const;

const address = z.object({ url: z.url(), serverName: z.string().optional() });

const probe = address.extend({
  result: z.enum(PROBE_RESULTS),
  /** The system's or TLS's error code. */
  code: z.string().optional(),
  /** The names in the certificate, where they do not cover the address. */
  names: z.array(z.string()).optional(),
  /** The IP addresses that its host has. */
  resolved: z.array(z.string()).optional(),
});
export type Probe = z.output<typeof probe>;

export const addressEvidence = z.object({
  probes: z.array(probe).default([]),
  /** What Cluster API's kubeconfig Secret points at, and nothing else of it. */
  kubeconfigSecret: z
    .object({
      address: address.optional(),
      problem: z.string().optional(),
      proxied: z.boolean().optional(),
      annotations: z.record(z.string(), z.string()),
    })
    .optional(),
  /** By copy: the address that it had before, which its older consumers still use. */
  formerly: z.record(z.string(), z.url()).optional(),
  /** By URL, for those that fail the probe: whether a pod that uses it, or a host, is failing too. */
  corroborated: z.record(z.string(), z.boolean()).optional(),
  /** Whether cluster-info is signed with every bootstrap token. */
  signatures: z.enum(['valid', 'invalid', 'forbidden']).optional(),
});
export type AddressEvidence = z.output<typeof addressEvidence>;

/** Why an address does not work, to follow a colon. */
export function explainProbe(probe: Probe): string | undefined {
  const code = probe.code ? ` (${probe.code})` : '';
  switch (probe.result) {
    case 'good':
      return undefined;
    case 'no-such-host':
      return `no such host as ${hostnameOf(probe.url)}${code}`;
    case 'refused':
      return `the connection was refused${code}`;
    case 'timeout':
      return 'the connection timed out';
    case 'wrong-ca':
      return `its certificate does not verify against the cluster's CA${code}`;
    case 'wrong-name':
      return `its certificate does not cover ${expectedName(probe)}, only ${listOf(probe.names ?? [], 20) || 'no name'}`;
  }
}

export const ADDRESSES = evidencePart<AddressEvidence>('addresses');
