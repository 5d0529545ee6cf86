// What the rolls that restart a host's components, and leave its pods, share.
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import { worstOf } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { answer, powerOff, worstFirst } from '../can-remove.ts';
import { evictAll } from '../node/drain.ts';
import type { NodeJob } from '../node/job.ts';
import { cordonInTurn, mayRestartComponents } from '../node/turn.ts';
import { type Plan, stateOfNodes } from '../plan/plan.ts';

/** One at a time, and the leader last, so that leadership moves once. No drain is judged. */
export async function planHosts(cluster: LiveCluster, names: ReadonlySet<string>): Promise<Plan> {
  const objects = await cluster.read();
  const nodes = objects.list('Node').filter(({ metadata }) => names.has(metadata.name));
  const plan: Plan = { waves: [], blocked: [], notes: [], ...stateOfNodes(objects, nodes) };
  if (!nodes[0]) return plan;
  const view = await cluster.look(powerOff(nodes[0]), objects);
  const leader = controlPlaneIn(view).hosts.find(({ member }) => member?.leader)?.name;
  const isLeader = ({ metadata }: Node): number => Number(metadata.name === leader);
  for (const node of nodes.toSorted((a, b) => isLeader(a) - isLeader(b))) {
    const findings = worstFirst(answer(cluster, view, powerOff(node), nameOf(node)));
    const verdict = worstOf(findings);
    if (verdict === 'allow') plan.waves.push({ nodes: [node.metadata.name], controlPlane: true, warnings: [] });
    else plan.blocked.push({ node: node.metadata.name, verdict, findings });
  }
  return plan;
}

/** With its guard pod gone, the budget holds up the other hosts' drains even if the guard dies. */
export async function holdTurn(job: NodeJob): Promise<void> {
  await cordonInTurn(job, mayRestartComponents);
  await evictAll(job, isGuardObject);
}
