import type { KubeClient } from '../../kube/api/client.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { apiPath, pathTo } from '../../kube/api/paths.ts';
import type { AddressEvidence } from './evidence.ts';

interface Data {
  data?: Record<string, string>;
}

const SIGNATURE_PREFIX = 'jws-kubeconfig-';

/** Checks cluster-info as `kubeadm join` would, with each bootstrap token that is meant to sign it. */
export async function checkSignatures(
  client: KubeClient,
  now: number,
  signal: AbortSignal,
): Promise<AddressEvidence['signatures']> {
  const { data = {} } = await client.get<Data>(pathTo('ConfigMap', 'kube-public', 'cluster-info'), { signal });
  const query = { fieldSelector: 'type=bootstrap.kubernetes.io/token' };
  const tokens = await client
    .get<{ items: Data[] }>(apiPath('v1', 'secrets', 'kube-system'), { query, signal })
    .catch(ignoring(403));
  if (!tokens) return Object.keys(data).some((key) => key.startsWith(SIGNATURE_PREFIX)) ? 'forbidden' : undefined;

  const { flattenedVerify } = await import('jose/jws/flattened/verify');
  const payload = Buffer.from(data.kubeconfig ?? '').toString('base64url');
  for (const token of tokens.items) {
    const field = (key: string): Buffer => Buffer.from(token.data?.[key] ?? '', 'base64');
    if (String(field('usage-bootstrap-signing')) !== 'true' || Date.parse(String(field('expiration'))) < now) continue;
    // A detached signature: HEADER..SIGNATURE.
    const [header, , signature = ''] = (data[SIGNATURE_PREFIX + String(field('token-id'))] ?? '').split('.');
    try {
      await flattenedVerify({ protected: header, payload, signature }, field('token-secret'), {
        algorithms: ['HS256'],
      });
    } catch {
      return 'invalid';
    }
  }
  return 'valid';
}
