import type { EtcdRoute } from './access.ts';

/** Asks the leader, at `endpoint`, to hand over. Only another member's word confirms that it has. */
export async function moveLeader(route: EtcdRoute, endpoint: string, heir: bigint, signal: AbortSignal): Promise<void> {
  const connection = await route.open(endpoint);
  try {
    await connection.moveLeader(heir, signal);
  } finally {
    connection.close();
  }
}
