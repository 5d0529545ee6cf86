// Budgets that an operator writes. It undoes any edit, and some it releases by itself once a drain has begun.
import { groupBy } from '../../../base/collections.ts';
import { formatDuration } from '../../../base/duration.ts';
import { listOf, shellWord } from '../../../base/text.ts';
import type { Advice, FindingBody } from '../../../engine/rule.ts';
import { isReady } from '../../../kube/disruption.ts';
import { controllerOf, type KubeObject, type StringMap } from '../../../kube/objects/fields.ts';
import type { Node } from '../../../kube/objects/hosts.ts';
import { claimsOf, type DisruptionBudget, isLive, type Pod } from '../../../kube/objects/workloads.ts';
import { hasOtherPlace } from '../../../kube/placement.ts';
import { STUCK_AFTER_MS, stuckAs } from '../../../kube/pod-health.ts';
import { cordonedFor, hasOtherNode, isBeingDrained } from '../../../kube/scheduling.ts';
import type { ClusterView, Derivation } from '../../../kube/view.ts';
import { isEvicted, podsOn } from '../../../topology/drained-pods.ts';
import { budgetName, PODS_BY_BUDGET } from './pods.ts';

const CNPG_CLUSTER = 'cnpg.io/cluster';
const ROOK_OSDS = 'rook-ceph-osd';
/** Long enough for a host to reboot and its OSDs to catch up. */
const CEPH_RECOVERY_MS = 2 * 3_600_000;

/** One drain, as it meets a budget. */
interface Meeting {
  view: ClusterView;
  budget: DisruptionBudget;
  node: Node;
  /** How many pods the budget spares now. */
  allowed: number;
  now: number;
}

/** An operator whose budget does not mean what its numbers say. */
export interface Operator {
  name: string;
  /** What becomes of the drain. */
  judge(meeting: Meeting): FindingBody;
  /** The labels of the pods that its answer depends on, if the budget does not select them all. */
  peers?: StringMap;
}

export function operatorOf({ metadata, spec }: DisruptionBudget): Operator | undefined {
  const labels = spec.selector?.matchLabels ?? {};
  if (isOfInstanceManager(labels)) return { name: 'Longhorn', judge: judgeLonghorn };
  const database = labels[CNPG_CLUSTER];
  if (database && isOfPrimary(labels)) {
    return { name: 'CloudNativePG', judge: judgePrimary, peers: { [CNPG_CLUSTER]: database } };
  }
  if (metadata.name.startsWith(`${ROOK_OSDS}-`)) return { name: 'Rook', judge: judgeOtherFailureDomain };
  if (metadata.name === ROOK_OSDS) return { name: 'Rook', judge: judgeOsds };
  return undefined;
}

/** Who writes this budget, unless a person or a chart does. */
export function ownerOf(budget: DisruptionBudget): string | undefined {
  const { name, ownerReferences } = budget.metadata;
  const [owner] = ownerReferences;
  if (owner) return `${owner.kind} ${owner.name}`;
  // These two set no owner.
  if (/^(csi-(attacher|provisioner)|longhorn-(admission|conversion)-webhook)$/.test(name)) return 'Longhorn';
  if (budget.spec.selector?.matchLabels.application === 'spilo') return 'the Postgres operator';
  return operatorOf(budget)?.name;
}

/** Whether an operator's answer may depend on this pod, although no budget selects it. */
export function mayBePeer({ metadata: { labels } }: KubeObject): boolean {
  return CNPG_CLUSTER in labels;
}

/** The sets of pods of which an operator lets one Node's go at a time, though no one budget says so. */
export function takingTurns(view: ClusterView): Pod[][] {
  const managers = view.list('Pod').filter(({ metadata }) => isOfInstanceManager(metadata.labels));
  return [managers, ...view.derive(DATABASE_INSTANCES).values()];
}

function isOfInstanceManager(labels: StringMap): boolean {
  return labels['longhorn.io/component'] === 'instance-manager';
}

const DATABASE_INSTANCES: Derivation<Map<string, Pod[]>> = {
  kinds: ['Pod'],
  compute: (view) =>
    groupBy(
      view.list('Pod').filter(isInstance),
      ({ metadata }) => `${metadata.namespace}/${metadata.labels[CNPG_CLUSTER]}`,
    ),
};

/** The database's Jobs and poolers have its label too. */
function isInstance(pod: Pod): boolean {
  return CNPG_CLUSTER in pod.metadata.labels && isLive(pod) && controllerOf(pod)?.kind === 'Cluster';
}

function instancesOf(view: ClusterView, { metadata, spec }: DisruptionBudget): Pod[] {
  return view.derive(DATABASE_INSTANCES).get(`${metadata.namespace}/${spec.selector?.matchLabels[CNPG_CLUSTER]}`) ?? [];
}

/** Earlier releases call the label `role`. */
function isOfPrimary(labels: StringMap): boolean {
  return [labels['cnpg.io/instanceRole'], labels.role].includes('primary');
}

/** CloudNativePG switches over from a cordoned Node once every replica is ready on another that is not cordoned. */
function judgePrimary({ view, budget, node, now }: Meeting): FindingBody {
  const { namespace } = budget.metadata;
  const database = budget.spec.selector?.matchLabels[CNPG_CLUSTER] ?? '';
  const replicas = instancesOf(view, budget).filter(({ metadata }) => !isOfPrimary(metadata.labels));
  const holds = `PodDisruptionBudget ${budgetName(budget)} holds the primary of the database ${database} until CloudNativePG has switched over`;
  if (replicas.length === 0) {
    return {
      verdict: 'deny',
      message: `${holds}, and it has no replica.`,
      remedy: `Raise spec.instances of that Cluster. If the database may be down meanwhile, set its spec.enablePDB to false instead:
kubectl -n ${shellWord(namespace)} edit clusters.postgresql.cnpg.io ${shellWord(database)}`,
    };
  }
  const isHere = ({ spec }: Pod): boolean => spec.nodeName === node.metadata.name;
  const unfit = replicas.filter(
    (pod) => !isReady(pod) || (isHere(pod) ? !hasOtherPlace(view, pod) : isBeingDrained(view, pod.spec.nodeName)),
  );
  if (unfit.length === 0) {
    return { verdict: 'allow', warning: true, message: `${holds}, which it does at the cordon. Clients reconnect.` };
  }
  return {
    verdict: unfit.some((pod) => stuckAs(pod, now) !== undefined || (isHere(pod) && isReady(pod))) ? 'deny' : 'wait',
    message: `${holds}, which waits for ${listOf(unfit.map(({ metadata }) => metadata.name))} to be ready on another Node that is not cordoned.`,
    remedy: `See to those replicas first:
kubectl -n ${shellWord(namespace)} get pods -o wide -l ${shellWord(`${CNPG_CLUSTER}=${database}`)}`,
  };
}

/** Longhorn deletes a cordoned Node's budget once its volumes are detached and have a healthy replica elsewhere. */
function judgeLonghorn({ view, budget, node, now }: Meeting): FindingBody {
  const { name } = node.metadata;
  const subject = `PodDisruptionBudget ${budgetName(budget)}`;
  const remedy = `Give each volume a healthy replica on another Node, or change Longhorn's setting node-drain-policy. To see the replicas:
kubectl -n ${shellWord(budget.metadata.namespace)} get replicas.longhorn.io`;
  if (!hasOtherNode(view, name)) {
    const message = `Longhorn keeps ${subject} while ${name} has a volume's last replica, and no other Node is open.`;
    return { verdict: 'deny', message, remedy };
  }
  const cordonedMs = cordonedFor(node, now);
  const hasVolumeInUse = podsOn(view, node).some((pod) => isEvicted(pod) && isLive(pod) && claimsOf(pod).length > 0);
  if (cordonedMs > STUCK_AFTER_MS && !hasVolumeInUse) {
    const message = `Longhorn has kept ${subject} although ${name} was cordoned ${formatDuration(cordonedMs)} ago, as it does for a volume that is still attached or has its last healthy replica there.`;
    return { verdict: 'deny', message, remedy };
  }
  const message = `Longhorn releases ${subject} during the drain, unless ${name} has a volume's last healthy replica. That was not checked.`;
  return { verdict: 'allow', warning: true, message, remedy };
}

/** Once one OSD is down for a drain, Rook replaces this budget by one for each of the other failure domains. */
function judgeOsds({ view, budget, allowed, now }: Meeting): FindingBody {
  if (allowed > 0) {
    const message = `Rook lifts PodDisruptionBudget ${budgetName(budget)} for this Node's OSDs once the first has gone.`;
    return { verdict: 'allow', message };
  }
  const isStuck = (view.derive(PODS_BY_BUDGET).get(budget) ?? []).some((pod) => stuckAs(pod, now));
  return { verdict: isStuck ? 'deny' : 'wait', ...heldByRook(budget, 'an OSD is down') };
}

function judgeOtherFailureDomain({ budget, now }: Meeting): FindingBody {
  const isRecent = now - Date.parse(budget.metadata.creationTimestamp ?? '') < CEPH_RECOVERY_MS;
  return { verdict: isRecent ? 'wait' : 'deny', ...heldByRook(budget, 'another failure domain is down or recovering') };
}

function heldByRook(budget: DisruptionBudget, cause: string): Advice {
  return {
    message: `Rook allows no eviction under PodDisruptionBudget ${budgetName(budget)}, because ${cause}.`,
    remedy: `Bring every OSD back, and wait until Ceph has recovered. Evicting more before then risks the data. To see Ceph's health:\nkubectl -n ${shellWord(budget.metadata.namespace)} get cephclusters`,
  };
}
