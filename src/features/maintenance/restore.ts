import { getObject } from '../../kube/api/get.ts';
import { pathOf } from '../../kube/api/paths.ts';
import { isTrue } from '../../kube/objects/fields.ts';
import { divergenceOf } from '../../topology/agreement.ts';
import { NODE_LEASES } from '../../topology/inference.ts';
import type { Removal } from '../../topology/removal.ts';
import { runsApiServer } from '../../topology/roles.ts';
import { deleteInstaller, isServing, RETIRED, unmarkRetired } from '../control-plane/index.ts';
import { DONE, type JobResult, type NodeJob } from './node-job.ts';

export async function restoreNode(job: NodeJob): Promise<JobResult> {
  const { cluster, node } = job;
  const { client } = cluster;
  const { name, annotations } = node.metadata;
  if (RETIRED in annotations) {
    await job.waitFor(async () => {
      await deleteInstaller(client, name);
      await unmarkRetired(client, name);
      return DONE;
    });
  }
  // A Node stays Ready for most of a minute after its host has gone down.
  let firstHeartbeat: string | undefined;
  await job.waitFor(async () => {
    const lease = await getObject(client, 'Lease', { namespace: NODE_LEASES, name });
    firstHeartbeat ??= lease?.metadata.resourceVersion;
    const removal = await job.host();
    const lack = removal && lackOf(removal);
    if (lack) return { waitingFor: lack };
    if (lease && lease.metadata.resourceVersion === firstHeartbeat)
      return { waitingFor: `the kubelet of ${name} has not reported yet` };
    const now = await getObject(client, 'Node', node.metadata);
    if (!isTrue(now?.status.conditions ?? [], 'Ready')) return { waitingFor: `${name} is not Ready` };
    await client.patch(pathOf('Node', node), 'merge', { spec: { unschedulable: null } });
    return DONE;
  });
  return { message: `${name} is whole, and uncordoned.` };
}

/** A member counts as up only if a linearizable read has gone through it, so one that is behind does not. */
function lackOf({ plane, host }: Removal): string | undefined {
  const { name, member, node } = host;
  if (
    runsApiServer(node) &&
    !host.apiServer?.inRotation &&
    plane.hosts.some((one) => one.apiServer?.inRotation && one.node)
  )
    return `the API server of ${name} is not in rotation`;
  if (host.apiServer?.inRotation && !isServing(plane, host)) return `the API server of ${name} is not ready`;
  if (!member) return undefined;
  if (member.down) return `the etcd member of ${name} ${member.down}`;
  if (member.unknown) return `the etcd member of ${name} may be down: ${member.unknown}`;
  return divergenceOf(plane)?.odd.includes(member) ? `the etcd member of ${name} holds different data` : undefined;
}
