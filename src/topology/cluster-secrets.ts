import type { KubeClient } from '../kube/api/client.ts';
import { apiPath } from '../kube/api/paths.ts';
import type { ClusterRef } from './locate.ts';

/** The decoded data of one of the Secrets that Cluster API keeps beside a Cluster, such as `NAME-kubeconfig`. */
export async function readClusterSecret(
  management: KubeClient,
  { namespace, name }: ClusterRef,
  purpose: 'kubeconfig' | 'etcd',
  signal?: AbortSignal,
): Promise<Record<string, string | undefined>> {
  const path = apiPath('v1', 'secrets', namespace, `${name}-${purpose}`);
  const { data } = await management.get<{ data?: Record<string, string> }>(path, { signal });
  return Object.fromEntries(
    Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]),
  );
}
