// Which hosts should have a guard pod, and what follows from that.
import { shellWord } from '../../../base/text.ts';
import type { Settings } from '../../../config/config.ts';
import type { Policy } from '../../../engine/policy.ts';
import type { Diagnosis } from '../../../engine/rule.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { cel, type Match, requestsTo } from '../../../kube/match.ts';
import { isTrue, type KubeObject, nameOf } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import type { Query } from '../../../kube/query.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { GUARD_POD_PREFIX, guardPodOf, hostNodes } from '../../../topology/guard-pods.ts';
import { homeIn } from '../../../topology/home.ts';

export const COMPONENT = 'app.kubernetes.io/component';
export const GUARD_POD = 'guard-pod';
const WEBHOOK = 'guard-pods';

export function isGuardPod({ metadata }: KubeObject): boolean {
  return metadata.labels[COMPONENT] === GUARD_POD && metadata.name.startsWith(GUARD_POD_PREFIX);
}

function isReplica({ metadata: { labels } }: KubeObject): boolean {
  return labels['app.kubernetes.io/name'] === GUARD_NAME && labels[COMPONENT] === 'guard';
}

export function guardPodQueries(view: ClusterView): Query[] {
  const keep = { id: 'guard pods', test: (pod: KubeObject) => isGuardPod(pod) || isReplica(pod) };
  return [{ kind: 'ValidatingWebhookConfiguration' }, { kind: 'Pod', namespace: homeIn(view), keep }];
}

/** The guard's own pods, if it runs in the cluster. */
export function replicasIn(view: ClusterView): Pod[] {
  return view.list('Pod', homeIn(view)).filter(isReplica);
}

/** A guard outside the cluster has no image of its own, and a single host has no other to wait for. */
export function wantsGuardPods(view: ClusterView, policy: Policy, { controlPlane }: Settings): boolean {
  const hasImage = controlPlane.helperImage !== undefined || replicasIn(view).length > 0;
  return controlPlane.guardPods && policy.enforces('etcd-quorum') && hasImage && hostNodes(view).length > 1;
}

/** A pod for any other Node would stay Pending. */
export function canRunPod({ metadata, status }: Node): boolean {
  return !metadata.deletionTimestamp && isTrue(status.conditions, 'Ready');
}

export function guardPodMatches(view: ClusterView, policy: Policy, settings: Settings): Match[] {
  const match: Match = {
    name: WEBHOOK,
    phase: 'validate',
    rules: [requestsTo('pods', ['CREATE'], 'eviction')],
    namespaces: [homeIn(view)],
    atHome: true,
    conditions: [{ name: 'guard-pod', expression: `request.name.startsWith(${cel(GUARD_POD_PREFIX)})` }],
  };
  return wantsGuardPods(view, policy, settings) ? [match] : [];
}

/** The registration says whether the installed guard wants them: `check` may not have its configuration. */
export function missingGuardPods(view: ClusterView): Diagnosis[] {
  const { webhooks = [] } = view.get('ValidatingWebhookConfiguration', '', GUARD_NAME) ?? {};
  if (!webhooks.some(({ name }) => name.startsWith(`${WEBHOOK}.`)) || !view.covers('Pod', homeIn(view))) return [];
  const lacksPod = (node: Node): boolean => {
    const { namespace, name } = guardPodOf(view, node);
    const pod = view.get('Pod', namespace, name);
    return canRunPod(node) && !node.spec.unschedulable && !(pod && isLive(pod));
  };
  return hostNodes(view)
    .filter(lacksPod)
    .map((node) => ({
      rule: 'guard',
      severity: 'warning',
      object: nameOf(node),
      message: `${node.metadata.name} has no guard pod, so \`kubectl drain\` would finish there even if the cordon were refused.`,
      remedy: `See why the guard has not made one:\nkubectl logs -n ${shellWord(homeIn(view))} -l app.kubernetes.io/name=${GUARD_NAME}`,
    }));
}
