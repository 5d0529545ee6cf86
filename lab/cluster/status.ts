import type { V1Node, V1Pod } from '@kubernetes/client-node';

/** Ready, and not on its way out. */
export function isReady({ metadata, status }: V1Node | V1Pod): boolean {
  const conditions: { type: string; status: string }[] = status?.conditions ?? [];
  return !metadata?.deletionTimestamp && conditions.some((one) => one.type === 'Ready' && one.status === 'True');
}
