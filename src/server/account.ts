import type { KubeClient } from '../kube/api/client.ts';
import { ignoring } from '../kube/api/errors.ts';
import { getUsername } from '../kube/api/get.ts';
import { pathTo } from '../kube/api/paths.ts';
import { GUARD_NAME, OWN_LABELS } from '../kube/marks.ts';

export interface Account {
  namespace: string;
  /** The ServiceAccount that no webhook matches. */
  username: string;
  /** The guard runs with someone else's credentials, which stay subject to review. */
  borrowed: boolean;
}

/** Only a ServiceAccount of the guard's own namespace counts as the guard. */
export async function findAccount(client: KubeClient, namespace: string, signal: AbortSignal): Promise<Account> {
  const username = await getUsername(client, { signal });
  const prefix = `system:serviceaccount:${namespace}:`;
  return username?.startsWith(prefix)
    ? { namespace, username, borrowed: false }
    : { namespace, username: prefix + GUARD_NAME, borrowed: true };
}

export async function ensureNamespace(client: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  if (await client.get(pathTo('Namespace', undefined, name), { signal }).catch(ignoring(403, 404))) return;
  const namespace = { metadata: { name, labels: OWN_LABELS } };
  // If it is missing and may not be created, the first write into it says so.
  await client.create(pathTo('Namespace'), namespace, { signal }).catch(ignoring(403, 409));
}
