// Whether the other Nodes have the CPU and memory that a wave's pods request.
import type { Node } from '../../../kube/objects/hosts.ts';
import { isFinished, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { parseQuantity } from '../../../kube/quantity.ts';
import { isOpen, ownTaintsOf } from '../../../kube/scheduling.ts';
import type { ClusterView, Derivation } from '../../../kube/view.ts';
import { isEvicted, podsOn } from '../../../topology/drained-pods.ts';

const RESOURCES = ['cpu', 'memory'] as const;
type Resource = (typeof RESOURCES)[number];

const WORDS: Record<Resource, (amount: number) => string> = {
  cpu: (cores) => `${Number(cores.toFixed(3))} CPU`,
  memory: (bytes) => `${Math.round(bytes / 2 ** 20)} MiB of memory`,
};

/** What is not yet requested on each Node that takes pods. One that does not say what it has may have anything. */
const FREE: Derivation<({ node: Node } & Record<Resource, number>)[]> = {
  kinds: ['Node', 'Pod'],
  compute: (view) =>
    view
      .list('Node')
      .filter(isOpen)
      .map((node) => {
        const pods = podsOn(view, node).filter((pod) => !isFinished(pod));
        const free = (resource: Resource): number =>
          Math.max(0, (parseQuantity(node.status.allocatable[resource]) ?? Infinity) - requestOf(pods, resource));
        return { node, cpu: free('cpu'), memory: free('memory') };
      }),
};

/** A sentence for each shortage. Affinity is not looked at, and a pod is taken to tolerate its own wave's taints only. */
export function shortagesOf(view: ClusterView, wave: readonly Node[]): string[] {
  const moving = wave.flatMap((node) => podsOn(view, node)).filter((pod) => isEvicted(pod) && isLive(pod));
  if (moving.length === 0) return [];
  const down = new Set(wave);
  const tolerated = new Set(wave.flatMap(({ spec }) => spec.taints.map(({ key }) => key)));
  const others = view
    .derive(FREE)
    .filter(({ node }) => !down.has(node) && ownTaintsOf(node).every(({ key }) => tolerated.has(key)));
  if (others.length === 0)
    return ['No other Node takes pods, so the evicted ones stay Pending until this wave is back.'];
  return RESOURCES.flatMap((resource) => {
    const words = WORDS[resource];
    const [needed, free] = [requestOf(moving, resource), others.reduce((sum, one) => sum + one[resource], 0)];
    if (exceeds(needed, free)) {
      return `The evicted pods request ${words(needed)}, and the other Nodes have ${words(free)} free.`;
    }
    const most = others.reduce((largest, one) => Math.max(largest, one[resource]), 0);
    const large = moving.find((pod) => exceeds(requestOf([pod], resource), most));
    if (!large) return [];
    const { namespace, name } = large.metadata;
    return `Pod ${namespace}/${name} requests ${words(requestOf([large], resource))}, and no other Node has more than ${words(most)} free.`;
  });
}

/** By half a millicore or more, so that rounding in the sums does not count. */
function exceeds(needed: number, free: number): boolean {
  return needed - free >= 0.0005;
}

function requestOf(pods: readonly Pod[], resource: Resource): number {
  return pods
    .flatMap(({ spec }) => spec.containers)
    .reduce((sum, { resources }) => sum + (parseQuantity(resources?.requests?.[resource]) ?? 0), 0);
}
