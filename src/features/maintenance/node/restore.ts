import { getObject } from '../../../kube/api/get.ts';
import { isTrue } from '../../../kube/objects/fields.ts';
import { divergenceOf } from '../../../topology/agreement.ts';
import { NODE_LEASES } from '../../../topology/inference.ts';
import type { Removal } from '../../../topology/removal.ts';
import { runsApiServer } from '../../../topology/roles.ts';
import {
  BORROWING,
  borrowingOf,
  deleteInstaller,
  endBorrowing,
  isBorrowing,
  isHelperOn,
  isServing,
  RETIRED,
  unmarkRetired,
} from '../../control-plane/index.ts';
import { daemonSetsBack } from './daemon-sets.ts';
import type { JobResult, NodeJob } from './job.ts';
import { removeTaint } from './taint.ts';
import { DONE, insist } from './waiting.ts';

export async function restoreNode(job: NodeJob): Promise<JobResult> {
  await makeWhole(job);
  await uncordon(job);
  return { message: `${job.name} is whole, and uncordoned.` };
}

/** Takes back all but the cordon, and waits until the Node serves as it did. */
export async function makeWhole(job: NodeJob): Promise<void> {
  await insist(job.patience, () => release(job));
  await untilWhole(job);
  await job.waitFor(() => daemonSetsBack(job));
  if (borrowingOf(await insist(job.patience, () => job.currentNode()))) {
    await insist(job.patience, () => job.patchNode({ metadata: { annotations: { [BORROWING]: null } } }));
  }
}

export function uncordon(job: NodeJob): Promise<void> {
  return insist(job.patience, () => job.patchNode({ spec: { unschedulable: null } }));
}

/** The host's helper and the DaemonSets' controller do the rest. */
export async function release(job: NodeJob): Promise<void> {
  const { client } = job.cluster;
  const node = await job.currentNode();
  if (RETIRED in node.metadata.annotations) {
    await deleteInstaller(client, job.name);
    await unmarkRetired(client, job.name);
  }
  const borrowing = borrowingOf(node);
  if (borrowing) await endBorrowing(client, job.name, borrowing);
  await removeTaint(client, job.name);
}

function untilWhole(job: NodeJob): Promise<void> {
  const { cluster, name } = job;
  // A Node stays Ready for most of a minute after its host has gone down.
  let firstHeartbeat: string | undefined;
  return job.waitFor(async () => {
    const lease = await getObject(cluster.client, 'Lease', { namespace: NODE_LEASES, name });
    firstHeartbeat ??= lease?.metadata.resourceVersion;
    // Before the host is looked at: a helper's last act may be to restart the API server.
    const hasHelper = await isHelperOn(cluster.client, name);
    const removal = await job.host();
    const lack = removal && lackOf(removal);
    if (lack) return { waitingFor: lack };
    if (hasHelper) return { waitingFor: `the helper on ${name} to end` };
    if (lease && lease.metadata.resourceVersion === firstHeartbeat) {
      return { waitingFor: `the kubelet of ${name} has not reported yet` };
    }
    const { status } = await job.currentNode();
    return isTrue(status.conditions, 'Ready') ? DONE : { waitingFor: `${name} is not Ready` };
  });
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
  if (isBorrowing(host)) return `the API server of ${name} still uses the other hosts' members`;
  if (!member) return undefined;
  if (member.down) return `the etcd member of ${name} ${member.down}`;
  if (member.unknown) return `the etcd member of ${name} may be down: ${member.unknown}`;
  return divergenceOf(plane)?.odd.includes(member) ? `the etcd member of ${name} holds different data` : undefined;
}
