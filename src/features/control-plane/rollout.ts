import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../../kube/change.ts';
import { isKind } from '../../kube/kinds.ts';
import type { Cluster, KubeadmControlPlane } from '../../kube/objects/hosts.ts';
import type { ClusterView } from '../../kube/view.ts';
import type { ControlPlane } from '../../topology/hosts.ts';
import { clusterRefOf, controlPlaneIn, controlPlaneOfCluster, kcpOf } from '../../topology/locate.ts';
import { isDismantled, isGoing } from '../../topology/removal.ts';

/** A change to a KubeadmControlPlane, or to the topology of its Cluster, that adds, removes or replaces hosts. */
export interface Rollout {
  plane: ControlPlane;
  /** Unset for a `scale` request whose KubeadmControlPlane is not in view. */
  specs?: { before: KubeadmControlPlane; after: KubeadmControlPlane };
  replicas: { from: number; to: number };
  /** The changed fields that make it replace every Machine. */
  triggers: string[];
  /** The topology controller is passing on what was accepted on the Cluster. A refusal would only wedge it. */
  accepted?: boolean;
}

/** The topology controller tries each change out first, and stops reconciling if that is refused. */
const TOPOLOGY_DRY_RUN = 'topology.cluster.x-k8s.io/dry-run';

const TOPOLOGY_OWNED = 'topology.cluster.x-k8s.io/owned';

/** Each trigger's places in `spec`, in v1beta1 and in v1beta2. */
const TRIGGERS = {
  version: ['version'],
  kubeadmConfigSpec: ['kubeadmConfigSpec'],
  infrastructureRef: ['machineTemplate.infrastructureRef', 'machineTemplate.spec.infrastructureRef'],
  'rollout.after': ['rolloutAfter', 'rollout.after'],
  'rollout.before': ['rolloutBefore', 'rollout.before'],
};

/** Changes under `spec` that replace no Machine: CoreDNS, and how a reference is spelled. */
const IN_PLACE = /^kubeadmConfigSpec\.clusterConfiguration\.dns$|\.infrastructureRef\.(apiVersion|apiGroup|namespace)$/;

export function rolloutOf(view: ClusterView, change: Change): Rollout | undefined {
  const asked = askedOf(view, change);
  if (!asked || (asked.triggers.length === 0 && asked.replicas.from === asked.replicas.to)) return undefined;
  const kcp = asked.specs?.after;
  const cluster = kcp && clusterRefOf(view, kcp);
  if (kcp && (isGoing(kcp) || TOPOLOGY_DRY_RUN in kcp.metadata.annotations)) return undefined;
  if (cluster && isDismantled(view, cluster)) return undefined;
  // KubeadmControlPlane does nothing until a Cluster has adopted it.
  if (!cluster && !view.saved && kcp) return undefined;
  const plane = cluster ? controlPlaneOfCluster(view, cluster) : controlPlaneIn(view);
  return { ...asked, plane: { ...plane, kcp: asked.specs?.before ?? plane.kcp } };
}

function askedOf(view: ClusterView, change: Change): Omit<Rollout, 'plane'> | undefined {
  if (change.type === 'scale-control-plane') {
    const kcp = view.get('KubeadmControlPlane', change.namespace, change.name);
    return { specs: kcp && { before: kcp, after: kcp }, replicas: { from: change.from, to: change.to }, triggers: [] };
  }
  if (change.type !== 'write' || !change.before) return undefined;
  const { before, after, raw } = change;
  if (isKind(before, 'Cluster') && isKind(after, 'Cluster')) return askedOfTopology(view, before, after);
  if (!isKind(before, 'KubeadmControlPlane') || !isKind(after, 'KubeadmControlPlane')) return undefined;
  const changed = (path: string): boolean => {
    const [from, to] = [raw.before, raw.after].map((object) => meaningOf(valueAt(object, `spec.${path}`), path));
    const calledOff = to === undefined && path.startsWith('rollout');
    return !calledOff && !isDeepStrictEqual(from, to);
  };
  return {
    specs: { before, after },
    replicas: { from: before.spec.replicas ?? 1, to: after.spec.replicas ?? 1 },
    triggers: Object.entries(TRIGGERS).flatMap(([name, paths]) => (paths.some(changed) ? name : [])),
    accepted: TOPOLOGY_OWNED in before.metadata.labels && change.actor.fieldManager === 'capi-topology',
  };
}

/** As the change to its KubeadmControlPlane that the topology controller will make of it. */
function askedOfTopology(view: ClusterView, before: Cluster, after: Cluster): Omit<Rollout, 'plane'> | undefined {
  const kcp = kcpOf(view, after.metadata);
  const [from, to] = [before.spec.topology, after.spec.topology];
  if (!kcp || !from.version || !to.version) return undefined;
  const { replicas = 1 } = kcp.spec;
  const at = (version: string): KubeadmControlPlane => ({ ...kcp, spec: { ...kcp.spec, version } });
  const scaled = to.controlPlane.replicas === from.controlPlane.replicas ? undefined : to.controlPlane.replicas;
  return {
    specs: { before: at(from.version), after: at(to.version) },
    replicas: { from: replicas, to: scaled ?? replicas },
    triggers: from.version === to.version ? [] : ['topology.version'],
  };
}

function valueAt(object: unknown, path: string): unknown {
  return path.split('.').reduce((value, key) => (value as Record<string, unknown> | null | undefined)?.[key], object);
}

/** A value without its empty parts, which clients and conversions add and drop at will. */
function meaningOf(value: unknown, path: string): unknown {
  if (value === null || value === '' || IN_PLACE.test(path)) return undefined;
  if (path === 'kubeadmConfigSpec.format' && value === 'cloud-config') return undefined;
  if (typeof value !== 'object') return value;
  const entries = Object.entries(value)
    .map(([key, inner]): [string, unknown] => [key, meaningOf(inner, `${path}.${key}`)])
    .filter(([, inner]) => inner !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
