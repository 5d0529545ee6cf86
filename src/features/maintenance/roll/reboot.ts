// The plain roll: each Node is drained and retired, and its command restarts the host or its kubelet.
import { formatDuration } from '../../../base/duration.ts';
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isControlPlaneNode } from '../../../topology/roles.ts';
import { markRetired, retiredOf } from '../../control-plane/index.ts';
import { drainNode } from '../node/drain.ts';
import { helperSettings } from '../node/helper.ts';
import type { NodeJob } from '../node/job.ts';
import { makeWhole } from '../node/restore.ts';
import { retireNode } from '../node/retire.ts';
import { cordonToGoDown } from '../node/turn.ts';
import { DONE, insist } from '../node/waiting.ts';
import { planOf } from '../plan/plan.ts';
import { unpreparedWarnings } from '../prepare/lacks.ts';
import { type Command, extending, type Procedure } from './procedure.ts';
import type { NodeState } from './record.ts';

export interface RebootOptions {
  command: Command;
  isWanted: (node: Node) => boolean;
  maxParallel: number;
  /** How long after its command a host may take to begin its restart. */
  rebootWaitMs: number;
  image?: string;
}

/** If the roll dies, a retired API server starts again this much later, besides the wait for a reboot. */
const ABANDONED_MS = 10 * 60_000;

export function rebootProcedure(cluster: LiveCluster, options: RebootOptions): Procedure {
  const { command, isWanted, maxParallel, rebootWaitMs, image } = options;
  const forMs = rebootWaitMs + ABANDONED_MS;
  const first = ['cordon and drain it', 'evict the pods of protected DaemonSets'];
  const last = [
    'run the command',
    `wait for a new boot id or kubelet version, or for ${formatDuration(rebootWaitMs)}`,
    'wait until it is whole, and uncordon it',
  ];
  const nodesIn = (view: ClusterView): Node[] => view.list('Node').filter(isWanted);
  return {
    kind: 'reboot',
    steps: { host: [...first, 'move etcd leadership, and stop its API server', ...last], worker: [...first, ...last] },
    nodesIn(view) {
      const nodes = nodesIn(view);
      if (nodes.some(isControlPlaneNode)) helperSettings(cluster, view, image);
      return nodes;
    },
    warnings: (view) => (nodesIn(view).some(isControlPlaneNode) ? unpreparedWarnings(view) : []),
    plan: (names) => planOf(cluster, { maxParallel, isWanted: ({ metadata }) => names.has(metadata.name) }),
    async takeOut(job, say) {
      say('draining');
      const isHost = (await insist(job.patience, () => job.host())) !== undefined;
      await cordonToGoDown(job, isHost);
      await drainNode(job);
      say('retiring');
      // It asks again whether the Node may go down, since a drain can take minutes.
      const { message, until, staying } = await retireNode(job, { forMs, image });
      if (isHost && until === undefined) say(message);
      staying.forEach(say);
    },
    change: (job) =>
      extending(
        () => extendRetirement(job, forMs),
        () => command(job.name, job.patience.signal),
      ),
    async bringBack(job, state, say) {
      await untilRestarted(job, state, rebootWaitMs);
      say('restoring');
      await makeWhole(job);
      const node = await insist(job.patience, () => job.currentNode());
      if (!hasRestarted(node, state)) say('it has not restarted, and its kubelet has the same version');
    },
  };
}

async function extendRetirement(job: NodeJob, forMs: number): Promise<void> {
  const { client, now } = job.cluster;
  const retired = retiredOf(await job.currentNode());
  if (retired) await markRetired(client, job.name, { ...retired, until: new Date(now() + forMs).toISOString() });
}

/** `reboot` returns before the host goes down, and until then it looks as whole as ever. */
function untilRestarted(job: NodeJob, before: NodeState, waitMs: number): Promise<void> {
  const deadline = performance.now() + waitMs;
  return job.waitFor(async () => {
    if (performance.now() >= deadline || hasRestarted(await job.currentNode(), before)) return DONE;
    return { waitingFor: `${job.name} to restart` };
  }, waitMs + job.patience.limitMs);
}

function hasRestarted({ status: { nodeInfo } }: Node, before: NodeState): boolean {
  return nodeInfo.bootID !== before.bootId || nodeInfo.kubeletVersion !== before.kubeletVersion;
}
