// A ResourceQuota refuses a pod that does not state what it counts, and a LimitRange one that states too much or too little.
import type { V1LimitRangeItem, V1LimitRangeList, V1ResourceRequirements } from '@kubernetes/client-node';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { apiPath } from '../../../kube/api/paths.ts';
import { parseQuantity } from '../../../kube/quantity.ts';

const MEBIBYTE = 2 ** 20;
/** In cores and bytes. The requests are small, so that a full host has room. */
const WANTED = {
  cpu: { request: 0.01, limit: 0.25 },
  memory: { request: 32 * MEBIBYTE, limit: 128 * MEBIBYTE },
};

export async function readResources(client: KubeClient, namespace: string): Promise<V1ResourceRequirements> {
  const ranges = await client.get<V1LimitRangeList>(apiPath('v1', 'limitranges', namespace)).catch(ignoring(403));
  return resourcesWithin(ranges?.items.flatMap(({ spec }) => spec?.limits ?? []) ?? []);
}

/** A guard pod has one container, so a pod's bounds are the container's too. */
function resourcesWithin(items: readonly V1LimitRangeItem[]): V1ResourceRequirements {
  const bounds = items.filter(({ type }) => type === 'Container' || type === 'Pod');
  const [cpu, memory] = [fit('cpu', bounds), fit('memory', bounds)];
  const millicores = (cores: number): string => `${Math.round(cores * 1000)}m`;
  const bytes = (amount: number): string => (amount % MEBIBYTE === 0 ? `${amount / MEBIBYTE}Mi` : `${amount}`);
  return {
    requests: { cpu: millicores(cpu.request), memory: bytes(memory.request) },
    limits: { cpu: millicores(cpu.limit), memory: bytes(memory.limit) },
  };
}

function fit(resource: keyof typeof WANTED, bounds: V1LimitRangeItem[]): { request: number; limit: number } {
  const stated = (field: 'min' | 'max' | 'maxLimitRequestRatio'): number[] =>
    bounds.flatMap((item) => parseQuantity(item[field]?.[resource]) ?? []);
  const [least, most] = [Math.max(0, ...stated('min')), Math.min(...stated('max'))];
  const clamp = (amount: number): number => Math.min(most, Math.max(least, amount));
  const limit = clamp(WANTED[resource].limit);
  const request = clamp(WANTED[resource].request);
  const isTooFarApart = stated('maxLimitRequestRatio').some((ratio) => limit / request > ratio);
  return { request: isTooFarApart ? limit : request, limit };
}
