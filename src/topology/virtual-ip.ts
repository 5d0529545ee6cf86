// The pods that move the cluster's address from host to host.
import type { KubeObject } from '../kube/objects/fields.ts';

export const VIP_NAMESPACE = 'kube-system';

/** `kube-vip` or `keepalived`. Their static pods have no labels, so only the name tells. */
export function vipProgramOf({ metadata }: KubeObject): string | undefined {
  if (metadata.namespace !== VIP_NAMESPACE) return undefined;
  return /^(kube-vip(?!-cloud-provider)|keepalived)-/.exec(metadata.name)?.[1];
}
