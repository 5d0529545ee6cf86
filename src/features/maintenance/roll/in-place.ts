// The roll for a command that restarts a control-plane host's components, such as `kubeadm upgrade`.
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import { policyFor } from '../../../engine/policy.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { hostNodes } from '../../../topology/guard-pods.ts';
import { Borrowing, borrowingOf, extendBorrowing, isBorrowing } from '../../control-plane/index.ts';
import { helperLogs, helperSettings } from '../node/helper.ts';
import type { NodeJob } from '../node/job.ts';
import { makeWhole, release } from '../node/restore.ts';
import { currentHost } from '../node/retire.ts';
import { mayRestartComponents } from '../node/turn.ts';
import { DONE, insist, JobFailure } from '../node/waiting.ts';
import { unpreparedWarnings } from '../prepare/lacks.ts';
import { driftIn, manifestDrift } from '../rules/manifest-drift.ts';
import { holdTurn, planHosts } from './hosts.ts';
import { type Command, extending, type Procedure } from './procedure.ts';

export interface InPlaceOptions {
  command: Command;
  isWanted: (node: Node) => boolean;
  image?: string;
}

/** If the roll dies, the API server uses its own member again this much later. */
const ABANDONED_MS = 90_000;

export function inPlaceProcedure(cluster: LiveCluster, { command, isWanted, image }: InPlaceOptions): Procedure {
  const host = [
    'cordon it, which makes the other hosts wait',
    "move etcd leadership, and point its API server at the other hosts' members",
    'run the command',
    'wait until it is whole and uses its own member again, and uncordon it',
  ];
  const extend = async (job: NodeJob): Promise<void> => extendBorrowing(cluster, await job.currentNode(), ABANDONED_MS);
  return {
    kind: 'in-place',
    steps: { host, worker: [] },
    nodesIn(view) {
      const isOff = policyFor(view, cluster.config, cluster.now()).modeOf(manifestDrift.id) === 'off';
      const drift = driftIn(view).find(({ severity }) => severity !== 'info');
      if (drift && !isOff) throw new JobFailure(`${manifestDrift.id}: ${drift.message}\n${drift.remedy}`);
      helperSettings(cluster, view, image);
      return hostNodes(view).filter(isWanted);
    },
    warnings: (view) => [...unpreparedWarnings(view), ...driftIn(view).map(({ message }) => message)],
    plan: (nodes) => planHosts(cluster, nodes),
    async takeOut(job, say) {
      await holdTurn(job);
      // After an interruption, its helper may be at any point of giving the API server its own member back.
      if (borrowingOf(job.node)) await untilOwnMember(job);
      const borrowing = Borrowing.prepare(helperSettings(cluster, job.objects, image), await currentHost(job));
      if (!borrowing) return say("its API server cannot use other hosts' members, and stays as it is");
      say("pointing its API server at the other hosts' members");
      await insist(job.patience, () => borrowing.mark(ABANDONED_MS));
      await extending(
        () => extend(job),
        () => untilBorrowing(job, borrowing),
      );
    },
    change: (job) =>
      extending(
        () => extend(job),
        () => command(job.name, job.patience.signal),
      ),
    async bringBack(job, _, say) {
      say('restoring');
      await untilMemberWorks(job);
      await makeWhole(job);
    },
    afterFailure: release,
  };
}

async function untilBorrowing(job: NodeJob, borrowing: Borrowing): Promise<void> {
  await job.waitFor(async () => {
    const progress = await borrowing.advance(await currentHost(job));
    if (progress.state === 'failed') throw new JobFailure(`${progress.message}.\n${helperLogs(job.name)}`);
    return progress.state === 'borrowing' ? DONE : { waitingFor: progress.message };
  });
  await job.waitFor(() => mayRestartComponents(job));
}

/** The member may be what the command is to repair, so only the API server's flags are waited for. */
async function untilOwnMember(job: NodeJob): Promise<void> {
  await insist(job.patience, () => release(job));
  await job.waitFor(async () => {
    const { host } = await currentHost(job);
    return isBorrowing(host) ? { waitingFor: `the API server of ${job.name} to use its own member` } : DONE;
  });
}

/** A command may return while the member is still starting. */
function untilMemberWorks(job: NodeJob): Promise<void> {
  return job.waitFor(async () => {
    const { member } = (await currentHost(job)).host;
    return member?.down ? { waitingFor: `the etcd member of ${job.name} ${member.down}` } : DONE;
  });
}
