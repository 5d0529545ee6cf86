// Which Clusters the guard can act in, and how far their rollouts have come. For `status` and `check`.
import { groupBy } from '../../../base/collections.ts';
import { compare, listOf } from '../../../base/text.ts';
import type { Config, Mode, Settings } from '../../../config/config.ts';
import { policyFor } from '../../../engine/policy.ts';
import type { Advice, Diagnosis } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import { type Cluster, hasExternalEtcd, type KubeadmControlPlane, type Machine } from '../../../kube/objects/hosts.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { isSelfHosted, kcpOf, machinesOf } from '../../../topology/locate.ts';
import { GRANT_SECRETS } from '../../../topology/secret-access.ts';
import { controlPlaneSettingsIn } from '../settings.ts';
import { waitsForHooks } from './waits-for-hooks.ts';
import { HOOK_RULE } from './wanted.ts';

export interface ClusterStatus {
  cluster: string;
  selfHosted: boolean;
  mode: Mode;
  /** Why the guard cannot stop an API server before its member goes. */
  limit?: Advice;
  /** While Machines are being added, replaced or removed. */
  rollout?: { version?: string; wanted: number; upToDate: number; joining: string[]; deleting: string[] };
}

const EXPOSED = 'a rollout removes each etcd member while its API server still takes traffic';

/** Each Cluster that has a KubeadmControlPlane. */
export function clusterStatuses(view: ClusterView, config: Config, now: number): ClusterStatus[] {
  const statuses: ClusterStatus[] = [];
  for (const cluster of view.list('Cluster')) {
    const kcp = kcpOf(view, cluster.metadata);
    if (!kcp) continue;
    statuses.push({
      cluster: nameOf(cluster),
      selfHosted: isSelfHosted(view, cluster.metadata),
      mode: policyFor(view, config, now, cluster).modeOf(HOOK_RULE),
      limit: isOutOfReach(view, cluster) ? outOfReach([cluster]) : retirementLimit(kcp, config),
      rollout: rolloutProgress(kcp, machinesOf(view, cluster.metadata)),
    });
  }
  return statuses.sort((a, b) => compare(a.cluster, b.cluster));
}

/** One finding for each namespace whose Clusters a running guard cannot read. */
export function checkReach(view: ClusterView): Diagnosis[] {
  const unread = view.list('Cluster').filter((cluster) => isOutOfReach(view, cluster));
  return [...groupBy(unread, ({ metadata }) => metadata.namespace)].map(([namespace, clusters]) => ({
    rule: 'guard',
    severity: 'warning',
    object: `namespace/${namespace}`,
    ...outOfReach(clusters),
  }));
}

export function retirementLimit(kcp: KubeadmControlPlane, settings: Settings): Advice | undefined {
  if (hasExternalEtcd(kcp)) return undefined;
  if (!waitsForHooks(kcp)) {
    const message = `below Kubernetes 1.31 KubeadmControlPlane does not wait for hooks, so ${EXPOSED}.`;
    return { message, remedy: 'Upgrade to 1.31 or later.' };
  }
  if (controlPlaneSettingsIn(settings).retire) return undefined;
  return { message: `controlPlane.retire is off, so ${EXPOSED}.`, remedy: 'Set controlPlane.retire: true.' };
}

function isOutOfReach(view: ClusterView, { metadata }: Cluster): boolean {
  const closed = view.evidence.guard?.leader?.unreadableSecrets ?? [];
  return closed.includes(metadata.namespace) && !isSelfHosted(view, metadata);
}

function outOfReach(clusters: readonly Cluster[]): Advice {
  const names = listOf(clusters.map(({ metadata }) => metadata.name));
  return {
    message: `the guard may not read the kubeconfig Secret of ${names}, so it judges no member's health there, and ${EXPOSED}.`,
    remedy: GRANT_SECRETS,
  };
}

function rolloutProgress({ spec, status }: KubeadmControlPlane, machines: Machine[]): ClusterStatus['rollout'] {
  const wanted = spec.replicas ?? 1;
  const upToDate = status.upToDateReplicas ?? status.updatedReplicas ?? machines.length;
  const joining: string[] = [];
  const deleting: string[] = [];
  for (const machine of machines) {
    if (machine.metadata.deletionTimestamp) deleting.push(machine.metadata.name);
    else if (!machine.status.nodeRef) joining.push(machine.metadata.name);
  }
  const isSettled = machines.length === wanted && upToDate === wanted && joining.length + deleting.length === 0;
  return isSettled ? undefined : { version: spec.version, wanted, upToDate, joining, deleting };
}
