// What a drain, and the controllers that answer it, ask of the API server.
import type { Drain } from '../../kube/change.ts';
import { controllerOf } from '../../kube/objects/fields.ts';
import { isLive } from '../../kube/objects/workloads.ts';
import type { ClusterView } from '../../kube/view.ts';
import { evictedBy, podNames } from '../../topology/drained-pods.ts';
import { type DeadWebhook, intercepts, type Request } from './webhooks.ts';

const CORDON: Request = { operation: 'UPDATE', resource: 'nodes' };
const EVICTION: Request = { operation: 'CREATE', resource: 'pods', subresource: 'eviction' };
const REPLACEMENT: Request[] = [
  { operation: 'CREATE', resource: 'pods' },
  { operation: 'CREATE', resource: 'pods', subresource: 'binding' },
];
export const POD_REQUESTS = [EVICTION, ...REPLACEMENT];

/** The first step of the drain that the webhook would refuse, in words. */
export function refusedStep(view: ClusterView, drain: Drain, { webhook }: DeadWebhook): string | undefined {
  const { node } = drain;
  if (!node.spec.unschedulable && intercepts(view, webhook, CORDON, node)) return `the cordon of ${node.metadata.name}`;
  const pods = evictedBy(view, drain);
  const held = pods.filter((pod) => intercepts(view, webhook, EVICTION, pod));
  if (held.length > 0) return `the eviction of ${podNames(held)}`;
  const lost = pods.filter(
    (pod) => isLive(pod) && controllerOf(pod) && REPLACEMENT.some((request) => intercepts(view, webhook, request, pod)),
  );
  return lost.length > 0 ? `the replacement of ${podNames(lost)}` : undefined;
}
