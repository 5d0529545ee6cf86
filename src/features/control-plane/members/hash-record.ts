// Only the elected replica has members hashed. Hashes that differ are kept here, for every replica's reviews.
import * as z from 'zod';
import { memberHash, type MemberHash } from '../../../etcd/evidence.ts';
import { hasStatus } from '../../../kube/api/errors.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { GUARD_NAME, OWN_LABELS } from '../../../kube/marks.ts';
import type { ClusterRef } from '../../../topology/locate.ts';
import type { Sources } from '../../../topology/sources.ts';

type Home = Pick<Sources, 'client' | 'namespace' | 'now'>;

const CONFIG_MAP = `${GUARD_NAME}-divergence`;
/** A review waits for the record, and the members' health must still be fresh afterwards. */
const READ_MS = 1500;

/** It lapses at `until`, so that a guard that has stopped comparing does not go on refusing. */
const recordSchema = z.object({ until: z.number(), hashes: z.array(memberHash) });
type HashRecord = z.output<typeof recordSchema>;

/** Without `workload`, of the guard's own cluster. Without `record`, removes it. */
export async function recordHashes(
  { client, namespace }: Home,
  workload: ClusterRef | undefined,
  record: HashRecord | undefined,
  signal: AbortSignal,
): Promise<void> {
  const data = { [keyOf(workload)]: record ? JSON.stringify(recordSchema.encode(record)) : null };
  try {
    await client.patch(pathTo('ConfigMap', namespace, CONFIG_MAP), 'merge', { data }, { signal });
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    const metadata = { name: CONFIG_MAP, labels: OWN_LABELS };
    if (record) await client.create(pathTo('ConfigMap', namespace), { metadata, data }, { signal });
  }
}

/** Never rejects: if the record cannot be read, the members are compared without their hashes. */
export async function recordedHashes(
  { client, namespace, now }: Home,
  workload: ClusterRef | undefined,
  signal: AbortSignal,
): Promise<MemberHash[] | undefined> {
  try {
    const path = pathTo('ConfigMap', namespace, CONFIG_MAP);
    const { data } = await client.get<{ data?: Record<string, string> }>(path, { signal, timeoutMs: READ_MS });
    const { until, hashes } = recordSchema.parse(JSON.parse(data?.[keyOf(workload)] ?? ''));
    return now() < until ? hashes : undefined;
  } catch {
    return undefined;
  }
}

/** A ConfigMap's key cannot hold a slash, nor a namespace's name a dot. */
function keyOf(workload: ClusterRef | undefined): string {
  return workload ? `${workload.namespace}.${workload.name}` : 'own';
}
