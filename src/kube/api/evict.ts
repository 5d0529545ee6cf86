import type { Pod } from '../objects/workloads.ts';
import type { KubeClient, RequestSettings } from './client.ts';
import { pathOf } from './paths.ts';

export interface EvictionSettings extends Omit<RequestSettings, 'query'> {
  dryRun?: boolean;
}

/** Evicts this very pod: one that has taken its name since gets a 409. */
export async function createEviction(
  client: KubeClient,
  pod: Pod,
  { dryRun, ...settings }: EvictionSettings,
): Promise<void> {
  const { namespace, name, uid } = pod.metadata;
  const deleteOptions = { preconditions: { uid }, dryRun: dryRun ? ['All'] : undefined };
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
  const query = dryRun ? { dryRun: 'All' } : undefined;
  await client.create(`${pathOf('Pod', pod)}/eviction`, eviction, { ...settings, query });
}
