// Which hosts should have a guard pod, and what the guard watches and registers for them.
import type { Settings } from '../../../config/config.ts';
import type { Runtime } from '../../../engine/feature.ts';
import type { Policy } from '../../../engine/policy.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { cel, type Match, requestsTo } from '../../../kube/match.ts';
import type { KubeObject } from '../../../kube/objects/fields.ts';
import type { DisruptionBudget, Pod } from '../../../kube/objects/workloads.ts';
import type { Query } from '../../../kube/query.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { COMPONENT, GUARD_POD_PREFIX, isGuardObject } from '../../../topology/guard-pods.ts';
import { homeIn } from '../../../topology/home.ts';
import type { ControlPlane, Host } from '../../../topology/host.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { MEMBER_RECORD } from '../../../topology/member-record.ts';
import { isElsewhere } from '../health.ts';
import { controlPlaneSettingsIn } from '../settings.ts';

export const BUDGET_NAME = `${GUARD_NAME}-hosts`;
const WEBHOOK = 'guard-pods';

function isReplica({ metadata: { labels } }: KubeObject): boolean {
  return labels['app.kubernetes.io/name'] === GUARD_NAME && labels[COMPONENT] === 'guard';
}

export function guardPodQueries(view: ClusterView): Query[] {
  const namespace = homeIn(view);
  const isBudget = ({ metadata }: KubeObject): boolean => metadata.name === BUDGET_NAME;
  return [
    { kind: 'ValidatingWebhookConfiguration' },
    { kind: 'Pod', namespace, keep: { id: 'guard pods', test: (pod) => isGuardObject(pod) || isReplica(pod) } },
    { kind: 'ReplicaSet', namespace, keep: { id: 'guard pods', test: isGuardObject } },
    { kind: 'PodDisruptionBudget', namespace, keep: { id: 'guard pods', test: isBudget } },
  ];
}

/** The guard's own pods, if it runs in the cluster. */
export function replicasIn(view: ClusterView): Pod[] {
  return view.list('Pod', homeIn(view)).filter(isReplica);
}

export function budgetIn(view: ClusterView): DisruptionBudget | undefined {
  return view.get('PodDisruptionBudget', homeIn(view), BUDGET_NAME);
}

/** The hosts that the budget counts. A voter counts without its Node, and a Node no longer once its member is gone. */
export function guardedHosts(plane: ControlPlane): Host[] {
  const { hosts, external, listed, distribution } = plane;
  return hosts.filter((host) => {
    if (host.member) return !isElsewhere(plane, host);
    const hasLeft = listed && !external && distribution.expectsMember?.(host.node) !== false;
    return host.node !== undefined && !hasLeft;
  });
}

/** A guard outside the cluster has no image of its own, and a single host has no other to wait for. */
export function wantsGuardPods(view: ClusterView, policy: Policy, settings: Settings): boolean {
  // A replica whose pod was deleted by force runs on for a moment, and must not take the guard pods with it.
  const hasMadeAny = view.list('ReplicaSet', homeIn(view)).some(isGuardObject);
  const { helperImage, guardPods } = controlPlaneSettingsIn(settings);
  const hasImage = helperImage !== undefined || replicasIn(view).length > 0 || hasMadeAny;
  const isEnforced = guardPods && policy.enforces('etcd-quorum');
  return isEnforced && hasImage && guardedHosts(controlPlaneIn(view)).length > 1;
}

/** What is missing from a view that is still filling, or that may not be read, must not be taken for gone. */
export function isViewComplete({ cluster: { filled, view }, namespace }: Runtime): boolean {
  const inHome = (['Pod', 'ReplicaSet', 'PodDisruptionBudget'] as const).every((kind) => view.covers(kind, namespace));
  return filled && inHome && view.covers('Node') && view.covers('ConfigMap', namespace, MEMBER_RECORD.name);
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

/** Whether the installed guard wants them, for a command that may not have its configuration. */
export function isRegisteredForGuardPods(view: ClusterView): boolean {
  const { webhooks = [] } = view.get('ValidatingWebhookConfiguration', '', GUARD_NAME) ?? {};
  return webhooks.some(({ name }) => name.startsWith(`${WEBHOOK}.`));
}
