import type { V1Pod, V1ReplicaSet } from '@kubernetes/client-node';
import type { Api } from './api.ts';
import { resourcePath } from './resources.ts';
import { until } from './wait.ts';

/** A pod with the label app=APP, for dry runs. It belongs to a ReplicaSet that this creates, and that wants no pods. */
export async function trialPod(api: Api, namespace: string, app: string): Promise<V1Pod> {
  const name = `trial-${app}`;
  const labels = { trial: app };
  const spec = { containers: [{ name: 'trial', image: 'idle' }] };
  const { metadata } = await api.create<V1ReplicaSet>({
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: { name, namespace },
    spec: { replicas: 0, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name, uid: metadata?.uid ?? '', controller: true };
  return { metadata: { name, labels: { app }, ownerReferences: [owner] }, spec };
}

/** Waits until, through each of these API servers, the guard gives a sleep to new pods with the label app=APP. */
export async function untilSleepsAdded(servers: Api[], namespace: string, app: string): Promise<void> {
  const [api] = servers;
  if (!api) return;
  const body = await trialPod(api, namespace, app);
  const addsSleep = async (server: Api): Promise<boolean> => {
    const answer = await server.request<V1Pod>('POST', `${resourcePath('Pod', namespace)}?dryRun=All`, { body });
    return answer.ok && answer.body.spec?.containers[0]?.lifecycle !== undefined;
  };
  const everywhere = async (): Promise<boolean> => (await Promise.all(servers.map(addsSleep))).every(Boolean);
  await until(`the guard to give sleeps to ${namespace}/${app}`, everywhere, 60_000);
  await api.delete('ReplicaSet', `${namespace}/${body.metadata?.name}`);
}
