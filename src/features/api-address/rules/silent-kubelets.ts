import { formatDuration } from '../../../base/duration.ts';
import type { Diagnosis } from '../../../engine/rule.ts';
import { conditionOf, isTrue } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isControlPlaneNode } from '../../../topology/roles.ts';

/** The node controller notices each Node within a minute, and open connections may last a little longer. */
const TOGETHER_MS = 5 * 60_000;
/** Fewer workers than this may well have been shut down together. */
const FEWEST_WORKERS = 3;

/** The node controller has written their state, so the API works: it is the kubelets' way to it that does not. */
export function checkKubelets(view: ClusterView, now: number): Diagnosis[] {
  const nodes = view.list('Node');
  // A host's own kubelet may talk to the API server beside it.
  const workers = nodes.filter((node) => !isControlPlaneNode(node));
  const all = nodes.length > 1 ? silentSince(nodes) : undefined;
  const since = all ?? (workers.length >= FEWEST_WORKERS ? silentSince(workers) : undefined);
  if (since === undefined) return [];
  const who = all ? `all ${nodes.length} kubelets` : `the kubelets of all ${workers.length} workers`;
  return [
    {
      rule: 'api-address',
      severity: all ? 'error' : 'warning',
      object: 'service/default/kubernetes',
      message: `${who} stopped reporting together, ${formatDuration(now - since)} ago, while the API still recorded it. What they share has probably failed: the API's address, its balancer or DNS name, or their certificates.`,
      remedy:
        'Remove no host. On one of them, see what the kubelet dials and why that fails. Under kubeadm:\nkubectl --kubeconfig /etc/kubernetes/kubelet.conf get --raw /readyz',
    },
  ];
}

/** When they fell silent, if none works and most did so together. Some may have been off for long. */
function silentSince(nodes: readonly Node[]): number | undefined {
  if (nodes.some(({ status }) => isTrue(status.conditions, 'Ready'))) return undefined;
  const times = nodes
    .map(({ status }) => conditionOf(status.conditions, 'Ready'))
    .flatMap((ready) => (ready?.status === 'Unknown' && Date.parse(ready.lastTransitionTime ?? '')) || [])
    .sort((a, b) => b - a);
  const together = times.filter((time) => (times[0] ?? 0) - time <= TOGETHER_MS);
  return together.length > nodes.length / 2 ? together.at(-1) : undefined;
}
