// The taint that keeps a DaemonSet from replacing its evicted pod. DaemonSets tolerate a cordon.
import type { V1Node, V1Taint } from '@kubernetes/client-node';
import type { Runtime } from '../../../engine/feature.ts';
import type { Diagnosis } from '../../../engine/rule.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { Controller } from '../../../kube/controller.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { restoreCommand } from '../../control-plane/index.ts';

export const RETIRED_TAINT = { key: 'kube-interlock.dev/retired', effect: 'NoSchedule' };

export function addTaint(client: KubeClient, node: string): Promise<void> {
  return setTaints(client, node, [RETIRED_TAINT]);
}

export function removeTaint(client: KubeClient, node: string): Promise<void> {
  return setTaints(client, node, []);
}

/** `kubectl uncordon` ends a retirement too, and knows nothing of the taint. */
export function taintController({ cluster, client }: Runtime): Controller {
  return new Controller({
    name: 'retired-taints',
    watch(enqueue, signal) {
      const add = (nodes: readonly Node[]): void => {
        for (const { metadata } of nodes.filter(isTaintLeftOver)) enqueue(metadata.name);
      };
      cluster.onChange(['Node'], (_, node) => add(node ? [node as Node] : cluster.view.list('Node')), signal);
      add(cluster.view.list('Node'));
    },
    async reconcile(name) {
      const node = cluster.view.get('Node', '', name);
      if (node && isTaintLeftOver(node)) await removeTaint(client, name);
      return undefined;
    },
  });
}

export function checkTaints(view: ClusterView): Diagnosis[] {
  return view
    .list('Node')
    .filter(isTaintLeftOver)
    .map((node) => ({
      rule: 'rollout-progress',
      severity: 'warning',
      object: nameOf(node),
      message: `${node.metadata.name} was uncordoned, but takes no pods: it still has the taint of its retirement.`,
      remedy: `Restore it:\n${restoreCommand(node.metadata.name)}`,
    }));
}

function isTaintLeftOver({ spec }: Node): boolean {
  return !spec.unschedulable && spec.taints.some(({ key }) => key === RETIRED_TAINT.key);
}

/** A patch replaces the whole list, so it holds only if nobody has changed the Node since it was read. */
async function setTaints(client: KubeClient, node: string, own: V1Taint[]): Promise<void> {
  const path = pathTo('Node', '', node);
  const { metadata, spec } = await client.get<V1Node>(path);
  const taints = spec?.taints ?? [];
  const others = taints.filter(({ key }) => key !== RETIRED_TAINT.key);
  if (others.length + own.length === taints.length) return;
  const patch = { metadata: { resourceVersion: metadata?.resourceVersion }, spec: { taints: [...others, ...own] } };
  await client.patch(path, 'merge', patch);
}
