// A roll's state, all of it in the cluster. One ConfigMap names its Nodes and never changes, and each Node that it has
// reached says how far it got. So a step costs one small write, however large the cluster.
import type { V1ConfigMap } from '@kubernetes/client-node';
import * as z from 'zod';
import { InputError } from '../../../base/errors.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { list } from '../../../kube/api/list.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { isKind } from '../../../kube/kinds.ts';
import { OWN_LABELS } from '../../../kube/marks.ts';
import { jsonAnnotation } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';

/** Of the ConfigMap, and of the Lease that lets one process work on it. */
export const ROLL = { namespace: 'kube-system', name: 'kube-interlock-roll' };
const KEY = 'roll.json';
const NODE_STATE = 'kube-interlock.dev/roll';

const rollSchema = z.object({
  version: z.literal(1),
  /** Also what tells it from other rolls. */
  startedAt: z.iso.datetime(),
  kind: z.enum(['reboot', 'in-place', 'prepare']),
  selector: z.string(),
  nodes: z.array(z.string()),
});
export type RollRecord = z.output<typeof rollSchema>;

const stateSchema = z.object({
  version: z.literal(1),
  /** The `startedAt` of its roll. */
  roll: z.string(),
  /** `begun`: it may be out of service. `changed`: its command has succeeded. */
  step: z.enum(['begun', 'changed', 'done']),
  /** Someone else's cordon stays. */
  wasCordoned: z.boolean(),
  /** From just before its command. */
  bootId: z.string().optional(),
  kubeletVersion: z.string().optional(),
});
export type NodeState = z.output<typeof stateSchema>;

const PATH = pathTo('ConfigMap', ROLL.namespace, ROLL.name);

export async function readRecord(client: KubeClient): Promise<RollRecord | undefined> {
  const found = await client.get<V1ConfigMap>(PATH).catch(ignoring(404));
  if (!found) return undefined;
  try {
    return rollSchema.parse(JSON.parse(found.data?.[KEY] ?? ''));
  } catch {
    const name = `${ROLL.namespace}/${ROLL.name}`;
    throw new InputError(`this release cannot read the ConfigMap ${name}. "interlock roll --abandon" removes it`);
  }
}

export async function createRecord(client: KubeClient, record: RollRecord): Promise<void> {
  const configMap = { metadata: { name: ROLL.name, labels: OWN_LABELS }, data: { [KEY]: JSON.stringify(record) } };
  // Only the holder of the Lease writes it, so one that exists is from a request whose answer was lost.
  await client.create(pathTo('ConfigMap', ROLL.namespace), configMap).catch(ignoring(409));
}

/** The ConfigMap goes first: without it, what is left on the Nodes means nothing. */
export async function deleteRecord(client: KubeClient, nodes: readonly Node[]): Promise<void> {
  await client.delete(PATH).catch(ignoring(404));
  for (const { metadata } of nodes.filter((node) => NODE_STATE in node.metadata.annotations)) {
    await writeState(client, metadata.name, undefined).catch(ignoring(404));
  }
}

export async function listNodes(client: KubeClient): Promise<Node[]> {
  const { objects } = await list(client, { kind: 'Node' });
  return objects.filter((object) => isKind(object, 'Node'));
}

/** Of whichever roll last reached it. */
export function stateOf(node: Node): NodeState | undefined {
  return jsonAnnotation(node, NODE_STATE, stateSchema);
}

export function stateIn({ startedAt }: RollRecord, node: Node): NodeState | undefined {
  const state = stateOf(node);
  return state?.roll === startedAt ? state : undefined;
}

export async function writeState(client: KubeClient, node: string, state: NodeState | undefined): Promise<void> {
  const annotations = { [NODE_STATE]: state ? JSON.stringify(state) : null };
  await client.patch(pathTo('Node', '', node), 'merge', { metadata: { annotations } });
}
