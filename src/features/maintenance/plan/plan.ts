import { InputError } from '../../../base/errors.ts';
import { listOf } from '../../../base/text.ts';
import type { Settings } from '../../../config/config.ts';
import type { OpenCluster } from '../../../engine/cluster/cluster.ts';
import { type Verdict, worstOf } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { isOpen } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { isControlPlaneNode } from '../../../topology/roles.ts';
import { isExpendable, restoreCommand, retiredOf } from '../../control-plane/index.ts';
import { allProtected, sleeplessWorkloads } from '../../pods/index.ts';
import { answer, judgeDrain, powerOff, type RemovalAnswer, worstFirst } from '../can-remove.ts';
import { DRAINS } from '../drains/evidence.ts';
import { candidatesOf } from './limits.ts';
import { shortagesOf } from './room.ts';
import { packWaves } from './waves.ts';

export interface Plan {
  waves: { nodes: string[]; controlPlane: boolean; warnings: string[] }[];
  blocked: { node: string; verdict: Verdict; findings: RemovalAnswer['findings'] }[];
  /** Each Node's kubelet version, by its name. */
  kubeletVersions: Record<string, string>;
  /** The hosts that are retired, whatever the selector. Each holds up the others until it is restored. */
  retired: { node: string; remedy: string }[];
  /** What the plan could not take into account. */
  notes: string[];
}

export interface PlanOptions {
  maxParallel: number;
  isWanted: (node: Node) => boolean;
}

const DRAINED_KINDS = ['Pod', 'PodDisruptionBudget'] as const;
const NAMES = new Intl.Collator('en', { numeric: true });

/** A Node is blocked unless `can-remove` would allow it now. Each wave is judged with the earlier ones back. */
export async function planOf(cluster: OpenCluster, { maxParallel, isWanted }: PlanOptions): Promise<Plan> {
  // A large cluster takes long enough to read for its first lists to look stale at the end.
  const started = cluster.now();
  const objects = await cluster.look({ type: 'plan' }, await cluster.lookAtGuard(DRAINED_KINDS));
  const nodes = nodesIn(objects, cluster.name).filter(isWanted);
  const hostNames = new Set(controlPlaneIn(objects).hosts.map(({ name }) => name));
  const isHost = (node: Node): boolean => hostNames.has(node.metadata.name) || isControlPlaneNode(node);

  // What is probed for one host's removal serves for every host's.
  const someHost = nodes.find(isHost);
  const probed = someHost ? await cluster.look(powerOff(someHost), objects) : objects;
  const ofHosts = new Map(
    nodes.filter(isHost).map((node) => [node, answer(cluster, probed, powerOff(node), nameOf(node))]),
  );
  const judge = { ...cluster, now: () => started };
  const blocked: Plan['blocked'] = [];
  const remarks = new Map<Node, string[]>();
  for (const node of nodes) {
    const findings = worstFirst([...judgeDrain(judge, objects, node), ...(ofHosts.get(node) ?? [])]);
    const verdict = worstOf(findings);
    if (verdict !== 'allow') blocked.push({ node: node.metadata.name, verdict, findings });
    else
      remarks.set(
        node,
        findings.filter(({ warning }) => warning).map(({ message }) => `${node.metadata.name}: ${message}`),
      );
  }

  const free = [...remarks.keys()];
  const waves = [
    ...hostWaves(controlPlaneIn(probed), free.filter(isHost)),
    ...workerWaves(
      objects,
      cluster,
      free.filter((node) => !isHost(node)),
      maxParallel,
    ),
  ];
  const isDump = objects.saved && DRAINS.in(objects) !== undefined;
  return {
    waves: waves.map((wave) => ({
      nodes: wave.map(({ metadata }) => metadata.name),
      controlPlane: wave.some(isHost),
      warnings: [...wave.flatMap((node) => remarks.get(node) ?? []), ...(isDump ? [] : shortagesOf(objects, wave))],
    })),
    blocked,
    ...stateOfNodes(objects, nodes),
    notes: [
      ...(isDump ? ['A dump holds only some of the pods, so room for the evicted ones was not checked.'] : []),
      ...restartNotes(objects, cluster.config),
    ],
  };
}

export function stateOfNodes(view: ClusterView, planned: readonly Node[]): Pick<Plan, 'kubeletVersions' | 'retired'> {
  const versions = planned.map(
    ({ metadata, status }) => [metadata.name, status.nodeInfo.kubeletVersion ?? 'unknown'] as const,
  );
  const retired = view
    .list('Node')
    .filter(retiredOf)
    .map(({ metadata }) => metadata.name);
  return {
    kubeletVersions: Object.fromEntries(versions),
    retired: retired.map((node) => ({ node, remedy: restoreCommand(node) })),
  };
}

/** By name. With none in view, an empty plan would read as if nothing were blocked. */
function nodesIn(view: ClusterView, source: string): Node[] {
  const nodes = view.list('Node');
  if (nodes.length === 0 && view.saved) {
    throw new InputError(`${source} holds no Nodes. Save them too: kubectl get nodes -o yaml > nodes.yaml`);
  }
  if (!view.covers('Node')) throw new InputError('the Nodes could not be read. Grant "list" on nodes');
  return nodes.sort((a, b) => NAMES.compare(a.metadata.name, b.metadata.name));
}

function restartNotes(view: ClusterView, settings: Settings): string[] {
  const names = allProtected(view, settings).flatMap(({ service }) =>
    sleeplessWorkloads(view, service, settings)
      .filter(({ needsRestart }) => needsRestart)
      .map(({ workload }) => `${workload} in ${service.metadata.namespace}`),
  );
  if (names.length === 0) return [];
  return [`These need a restart to get their sleep: ${listOf(names)}. "interlock status" has the commands.`];
}

/** The leader goes last, so that leadership moves only once. */
function hostWaves(plane: ControlPlane, nodes: readonly Node[]): Node[][] {
  const rank = (node: Node): number => {
    const host = plane.hosts.find(({ name }) => name === node.metadata.name);
    const broken = host && (isExpendable(plane, host) || host.apiServer?.ready === false);
    if (broken || !isOpen(node)) return 0;
    return host?.member?.leader ? 2 : 1;
  };
  return nodes.toSorted((a, b) => rank(a) - rank(b)).map((node) => [node]);
}

/** Nodes that are out of service already go first, which gives the later waves more room. */
function workerWaves(view: ClusterView, { config }: OpenCluster, nodes: readonly Node[], most: number): Node[][] {
  const firstName = (wave: Node[]): string => wave[0]?.metadata.name ?? '';
  return packWaves(candidatesOf(view, nodes, config, most), most)
    .map((wave) => wave.map(({ name }) => name).sort(NAMES.compare))
    .map((names) => names.flatMap((name) => view.get('Node', '', name) ?? []))
    .sort((a, b) => Number(a.every(isOpen)) - Number(b.every(isOpen)) || NAMES.compare(firstName(a), firstName(b)));
}
