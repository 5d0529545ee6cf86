import type { KubeClient, RequestSettings } from '../../../kube/api/client.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { createEviction } from '../../../kube/api/evict.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';

/** The guard's own requests skip its webhook, so only the budget judges this. */
export async function evict(
  client: KubeClient,
  pod: Pod,
  settings: RequestSettings,
): Promise<'evicted' | 'refused' | 'gone'> {
  try {
    await createEviction(client, pod, settings);
    return 'evicted';
  } catch (error) {
    if (hasStatus(error, 429)) return 'refused';
    if (hasStatus(error, 404, 409)) return 'gone';
    throw error;
  }
}
