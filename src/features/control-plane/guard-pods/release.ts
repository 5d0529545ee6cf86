import type { Release } from '../../../engine/feature.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { list } from '../../../kube/api/list.ts';
import { pathOf, pathTo } from '../../../kube/api/paths.ts';
import { type KubeObject, nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { isGuardObject } from '../../../topology/guard-pods.ts';
import { hasDrainMark, unmark } from './drain-marks.ts';
import { BUDGET_NAME } from './wanted.ts';

/** Resolves with whether there was one. */
export async function removeBudget(client: KubeClient, namespace: string): Promise<boolean> {
  const deleted = await client.delete(pathTo('PodDisruptionBudget', namespace, BUDGET_NAME)).catch(ignoring(404));
  return deleted !== undefined;
}

export async function removeObject(client: KubeClient, kind: 'Pod' | 'ReplicaSet', object: KubeObject): Promise<void> {
  const options = { gracePeriodSeconds: 0, preconditions: { uid: object.metadata.uid } };
  await client.delete(pathOf(kind, object), options).catch(ignoring(404, 409));
}

/** A Node that was drained stays cordoned: someone may be working on it. */
export const releaseGuardPods: Release = async ({ client, namespace }) => {
  const lines: string[] = [];
  if (await removeBudget(client, namespace)) lines.push(`deleted poddisruptionbudget/${namespace}/${BUDGET_NAME}`);
  for (const kind of ['ReplicaSet', 'Pod'] as const) {
    const { objects } = await list(client, { kind, namespace, keep: { id: 'guard pods', test: isGuardObject } });
    for (const object of objects) await removeObject(client, kind, object);
    lines.push(...objects.map((object) => `deleted ${nameOf(object)}`));
  }
  const nodes = await list(client, { kind: 'Node', keep: { id: 'drained', test: hasDrainMark } });
  for (const node of nodes.objects as Node[]) await unmark(client, node);
  return lines;
};
