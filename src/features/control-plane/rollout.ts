import type SemVer from 'semver/classes/semver.js';
import { versionOf } from '../../base/versions.ts';
import type { FindingBody } from '../../engine/rule.ts';
import type { Change } from '../../kube/change.ts';
import { isKind } from '../../kube/kinds.ts';
import type { Cluster, KubeadmControlPlane } from '../../kube/objects/hosts.ts';
import type { ClusterView } from '../../kube/view.ts';
import type { ControlPlane } from '../../topology/host.ts';
import { clusterRefOf, controlPlaneIn, controlPlaneOfCluster, kcpOf } from '../../topology/locate.ts';
import { isDismantled, isGoing } from '../../topology/removal.ts';
import { triggersOf, valueAt } from './rollout-triggers.ts';

/** A change to a KubeadmControlPlane, or to the topology of its Cluster, that adds, removes or replaces hosts. */
export interface Rollout {
  plane: ControlPlane;
  /** Unset for a `scale` request whose KubeadmControlPlane is not in view. */
  specs?: { before: KubeadmControlPlane; after: KubeadmControlPlane };
  replicas: { from: number; to: number };
  /** The changed fields that make it replace every Machine. */
  triggers: string[];
  edit:
    | { of: 'control-plane'; apiServerArgs: unknown }
    /** `topology-controller`: it is passing on what was accepted on the Cluster. */
    | { of: 'scale' | 'topology' | 'topology-controller' };
}

type Request = Omit<Rollout, 'plane'>;

/** The topology controller tries each change out first, and stops reconciling if that is refused. */
const TOPOLOGY_DRY_RUN = 'topology.cluster.x-k8s.io/dry-run';
const TOPOLOGY_OWNED = 'topology.cluster.x-k8s.io/owned';

export function rolloutOf(view: ClusterView, change: Change, now: number): Rollout | undefined {
  const request = requestOf(view, change, now);
  if (!request || (request.triggers.length === 0 && request.replicas.from === request.replicas.to)) return undefined;
  const kcp = request.specs?.after;
  const cluster = kcp && clusterRefOf(view, kcp);
  if (kcp && (isGoing(kcp) || TOPOLOGY_DRY_RUN in kcp.metadata.annotations)) return undefined;
  if (cluster && isDismantled(view, cluster)) return undefined;
  // KubeadmControlPlane does nothing until a Cluster has adopted it.
  if (!cluster && !view.saved && kcp) return undefined;
  const plane = cluster ? controlPlaneOfCluster(view, cluster) : controlPlaneIn(view);
  return { ...request, plane: { ...plane, kcp: request.specs?.before ?? plane.kcp } };
}

/** The gap that is noted if the workers' versions could not be read for an upgrade. */
export const WORKER_MACHINES = "the workers' Machines";

/** The new version, if the rollout is to a later minor release. */
export function minorUpgradeOf({ specs }: Rollout): SemVer | undefined {
  const [from, to] = [versionOf(specs?.before.spec.version), versionOf(specs?.after.spec.version)];
  return from && to && to.minor > from.minor ? to : undefined;
}

export function asWarning<T extends FindingBody | undefined>(answer: T): T {
  return answer && { ...answer, verdict: 'allow', warning: true };
}

function requestOf(view: ClusterView, change: Change, now: number): Request | undefined {
  if (change.type === 'scale-control-plane') {
    const kcp = view.get('KubeadmControlPlane', change.namespace, change.name);
    const replicas = { from: change.from, to: change.to };
    return { specs: kcp && { before: kcp, after: kcp }, replicas, triggers: [], edit: { of: 'scale' } };
  }
  if (change.type !== 'write' || !change.before) return undefined;
  const { before, after, raw, actor } = change;
  if (isKind(before, 'Cluster') && isKind(after, 'Cluster')) return requestOfTopology(view, before, after);
  if (!isKind(before, 'KubeadmControlPlane') || !isKind(after, 'KubeadmControlPlane')) return undefined;
  const isPassedOn = TOPOLOGY_OWNED in before.metadata.labels && actor.fieldManager === 'capi-topology';
  const apiServerArgs = valueAt(raw.after, 'spec.kubeadmConfigSpec.clusterConfiguration.apiServer.extraArgs');
  return {
    specs: { before, after },
    replicas: { from: before.spec.replicas ?? 1, to: after.spec.replicas ?? 1 },
    triggers: triggersOf(view, after, raw, now),
    edit: isPassedOn ? { of: 'topology-controller' } : { of: 'control-plane', apiServerArgs },
  };
}

/** As the change to its KubeadmControlPlane that the topology controller will make of it. */
function requestOfTopology(view: ClusterView, before: Cluster, after: Cluster): Request | undefined {
  const kcp = kcpOf(view, after.metadata);
  const from = before.spec.topology;
  const to = after.spec.topology;
  if (!kcp || !from.version || !to.version) return undefined;
  const { replicas = 1 } = kcp.spec;
  const at = (version: string): KubeadmControlPlane => ({ ...kcp, spec: { ...kcp.spec, version } });
  const scaled = to.controlPlane.replicas === from.controlPlane.replicas ? undefined : to.controlPlane.replicas;
  const next = firstStepOfChain(view, after, kcp.spec.version ?? from.version, to.version) ?? to.version;
  return {
    specs: { before: at(from.version), after: at(next) },
    replicas: { from: replicas, to: scaled ?? replicas },
    triggers: from.version === to.version ? [] : ['topology.version'],
    edit: { of: 'topology' },
  };
}

/**
 * A ClusterClass that lists its releases, or has an upgrade plan, takes a jump one minor release at a time. Each later
 * step starts from what the one before brought, and is judged when the topology controller passes it on.
 */
function firstStepOfChain(view: ClusterView, cluster: Cluster, current: string, target: string): string | undefined {
  const from = versionOf(current);
  const to = versionOf(target);
  if (!from || !to || to.minor - from.minor < 2) return undefined;
  const { classRef, class: className, classNamespace } = cluster.spec.topology;
  const namespace = classRef.namespace ?? classNamespace ?? cluster.metadata.namespace;
  const clusterClass = view.get('ClusterClass', namespace, classRef.name ?? className ?? '');
  if (!clusterClass) return undefined;
  const { kubernetesVersions, upgrade } = clusterClass.spec;
  if (upgrade.external.generateUpgradePlanExtension) return `v${from.major}.${from.minor + 1}.0`;
  return kubernetesVersions.findLast((version) => versionOf(version)?.minor === from.minor + 1);
}
