import { type Kind, type ObjectOf, parseObject } from '../kinds.ts';
import type { KubeClient, RequestSettings } from './client.ts';
import { ignoring } from './errors.ts';
import { apiPath, pathTo } from './paths.ts';

/** Undefined if there is no such object. */
export async function getObject<K extends Kind>(
  client: KubeClient,
  kind: K,
  { namespace, name }: { namespace: string; name: string },
  settings?: RequestSettings,
): Promise<ObjectOf<K> | undefined> {
  const found = await client.get(pathTo(kind, namespace, name), settings).catch(ignoring(404));
  return found === undefined ? undefined : parseObject(kind, found);
}

/** The caller, as the API server knows it. Before Kubernetes 1.28 it does not say. */
export async function getUsername(client: KubeClient, settings?: RequestSettings): Promise<string | undefined> {
  const review = await client
    .create<{ status?: { userInfo?: { username?: string } } }>(
      apiPath('authentication.k8s.io/v1', 'selfsubjectreviews'),
      {},
      settings,
    )
    .catch(ignoring(403, 404));
  return review?.status?.userInfo?.username;
}
