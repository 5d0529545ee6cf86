// kubectl drains a host whose cordon was refused, finds only static and DaemonSet pods there, and exits 0. So each
// host carries a pod of the guard's, and evicting that pod is judged as the host's removal.
import { createHash } from 'node:crypto';
import type { Change } from '../kube/change.ts';
import { GUARD_NAME, nameAfter } from '../kube/marks.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import type { Node } from '../kube/objects/hosts.ts';
import { isLive, type Pod } from '../kube/objects/workloads.ts';
import type { ClusterView } from '../kube/view.ts';
import { homeIn } from './home.ts';
import { controlPlaneIn } from './locate.ts';

export const GUARD_POD_PREFIX = `${GUARD_NAME}-guard-`;
export const COMPONENT = 'app.kubernetes.io/component';
export const GUARD_POD = 'guard-pod';

/** A ReplicaSet names its pods after itself, with a dash and five characters, and shortens a name longer than this. */
const LONGEST_NAME = 57;
const POD_SUFFIX = /-[a-z0-9]{5}$/;

/** The name of a host's ReplicaSet. An Eviction holds only its pod's name, which must therefore show the host. */
export function guardSetName(host: string): string {
  const whole = GUARD_POD_PREFIX + host;
  if (whole.length <= LONGEST_NAME) return whole;
  const digest = createHash('sha256').update(host).digest('hex').slice(0, 8);
  return `${whole.slice(0, LONGEST_NAME - digest.length - 1).replaceAll('.', '-')}-${digest}`;
}

/** A guard pod, or its ReplicaSet. */
export function isGuardObject({ metadata }: KubeObject): boolean {
  return metadata.labels[COMPONENT] === GUARD_POD && metadata.name.startsWith(GUARD_POD_PREFIX);
}

/** A host's live guard pods, scheduled or not. They are in the guard's own namespace, where nobody else makes pods. */
export function guardPodsOf(view: ClusterView, host: string): Pod[] {
  return view
    .list('Pod', homeIn(view))
    .filter((pod) => isGuardObject(pod) && isLive(pod) && isFor(host, pod.metadata.name));
}

/** An earlier release named the pod after its Node, and the pod runs until the new ones do. */
function isFor(host: string, pod: string): boolean {
  return pod.replace(POD_SUFFIX, '') === guardSetName(host) || pod === nameAfter(GUARD_POD_PREFIX, host);
}

/** By its name alone. */
export function mayEvictGuardPod(change: Change | undefined): boolean {
  return change?.type === 'remove-pod' && change.by === 'eviction' && change.name.startsWith(GUARD_POD_PREFIX);
}

/** The eviction of a guard pod as the drain of its host. Any other change stays as it is. */
export function asJudged(view: ClusterView, change: Change): Change {
  if (change.type !== 'remove-pod' || !mayEvictGuardPod(change) || change.namespace !== homeIn(view)) return change;
  const runsOn = view.get('Pod', change.namespace, change.name)?.spec.nodeName;
  const node = hostNodes(view).find(({ metadata }) =>
    runsOn ? runsOn === metadata.name : isFor(metadata.name, change.name),
  );
  return node ? { type: 'remove-host', step: 'drain', node, guardPod: change.name, actor: change.actor } : change;
}

export function hostNodes(view: ClusterView): Node[] {
  return controlPlaneIn(view).hosts.flatMap(({ node }) => node ?? []);
}
