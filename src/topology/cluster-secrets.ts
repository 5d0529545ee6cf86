import type { KubeClient } from '../kube/api/client.ts';
import { ApiError, hasStatus } from '../kube/api/errors.ts';
import { apiPath } from '../kube/api/paths.ts';
import type { ClusterRef } from './locate.ts';

/** RBAC does not let this client read a Cluster's Secret. */
export class SecretWithheld extends ApiError {}

/** The decoded data of one of the Secrets that Cluster API keeps beside a Cluster, such as `NAME-kubeconfig`. */
export async function readClusterSecret(
  management: KubeClient,
  { namespace, name }: ClusterRef,
  purpose: 'kubeconfig' | 'etcd',
  signal?: AbortSignal,
): Promise<Record<string, string | undefined>> {
  const path = apiPath('v1', 'secrets', namespace, `${name}-${purpose}`);
  const { data } = await management.get<{ data?: Record<string, string> }>(path, { signal }).catch((error: unknown) => {
    throw hasStatus(error, 403) ? new SecretWithheld(403, error.message) : error;
  });
  return Object.fromEntries(
    Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]),
  );
}
