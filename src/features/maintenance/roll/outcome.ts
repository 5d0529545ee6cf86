// How a roll ended: which Node is in what state, and how to go on or give up.
import { count, listOf, shellWord } from '../../../base/text.ts';
import type { LiveCluster } from '../../../engine/cluster/live.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { borrowingOf, restoreCommand, retiredOf } from '../../control-plane/index.ts';
import type { Patience } from '../node/waiting.ts';
import { RollLock } from './lock.ts';
import { deleteRecord, listNodes, type NodeState, type RollRecord, stateIn, stateOf } from './record.ts';

export interface RollOutcome {
  done: boolean;
  message: string;
  /** `begun`: it may be out of service. `changed`: its command has succeeded, and it is not back yet. */
  nodes: { node: string; step: NodeState['step'] | 'waiting' }[];
}

const COMMANDS = { reboot: 'roll', 'in-place': 'roll --in-place', prepare: 'prepare --yes' };

export function commandOf({ kind, selector }: RollRecord): string {
  return COMMANDS[kind] + (selector ? ` --selector ${shellWord(selector)}` : '');
}

/** `all` is undefined if the Nodes could not be read. */
export function outcomeOf(record: RollRecord, all: readonly Node[] | undefined, failure?: string): RollOutcome {
  const names = new Set(record.nodes);
  const found = (all ?? []).filter(({ metadata }) => names.has(metadata.name));
  const nodes: RollOutcome['nodes'] = found.map((node) => ({
    node: node.metadata.name,
    step: stateIn(record, node)?.step ?? 'waiting',
  }));
  const at = (wanted: string): string[] => nodes.filter(({ step }) => step === wanted).map(({ node }) => node);
  if (failure === undefined) {
    const gone = record.nodes.length - nodes.length;
    const deleted = gone > 0 ? ` ${count(gone, 'other')} left the cluster meanwhile.` : '';
    return { done: true, nodes, message: `Done: ${count(nodes.length, 'Node')}.${deleted}` };
  }

  const lines = [`Stopped: ${failure}`];
  if (!all) lines.push("The Nodes' states could not be read.");
  if (at('done').length > 0) lines.push(`Done: ${listOf(at('done'))}.`);
  const unfinished = found.filter((node) => isUnfinished(stateIn(record, node)));
  lines.push(...unfinished.map(describeUnfinished));
  if (at('waiting').length > 0) lines.push(`Not begun: ${listOf(at('waiting'))}.`);
  lines.push('To go on, run the same command again, from any machine. To give up:', 'kubectl interlock roll --abandon');
  lines.push(...unfinished.map(({ metadata }) => restoreCommand(metadata.name)));
  return { done: false, nodes, message: lines.join('\n') };
}

/** Forgets an unfinished roll. What it has left out of service stays so, since the host may be half patched. */
export async function abandonRoll(cluster: LiveCluster, patience: Patience): Promise<RollOutcome> {
  const lock = new RollLock(cluster);
  await lock.take(patience);
  try {
    const nodes = await listNodes(cluster.client);
    await deleteRecord(cluster.client, nodes);
    const unfinished = nodes.filter((node) => isUnfinished(stateOf(node)));
    const next = unfinished.length > 0 ? ['To put back what it left out of service:'] : [];
    const lines = [
      'No roll is under way now.',
      ...next,
      ...unfinished.map(({ metadata }) => restoreCommand(metadata.name)),
    ];
    return { done: true, nodes: [], message: lines.join('\n') };
  } finally {
    await lock.release();
  }
}

function isUnfinished(state: NodeState | undefined): boolean {
  return state !== undefined && state.step !== 'done';
}

function describeUnfinished(node: Node): string {
  const { name } = node.metadata;
  const isChanged = stateOf(node)?.step === 'changed';
  const sentences = [
    `${name} is ${node.spec.unschedulable ? 'cordoned' : 'not cordoned'}.`,
    isChanged ? 'Its change is made, and it has not been seen whole since.' : 'Its change is still to be made.',
  ];
  const retired = retiredOf(node);
  if (retired) sentences.push(`It is retired: its API server starts again after a reboot, or at ${retired.until}.`);
  if (borrowingOf(node)) sentences.push('Its API server goes back to its own member by itself.');
  return sentences.join(' ');
}
