// What a write does to the address: the rule and the gatherer both need to know.
import { normalHost } from '../../base/address.ts';
import { hostnameOf } from '../../base/urls.ts';
import type { Write } from '../../kube/change.ts';
import { isKind } from '../../kube/kinds.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { Cluster, KubeadmControlPlane } from '../../kube/objects/hosts.ts';
import type { ClusterView } from '../../kube/view.ts';
import { clusterRefOf, kcpOf } from '../../topology/locate.ts';
import { isDismantled } from '../../topology/removal.ts';
import { type AddressCopy, copyIn, copyInSecret } from './copies.ts';

/** The copy before and after a write to a ConfigMap, DaemonSet or Secret. */
export function copiesWritten({ before, after, raw }: Write): { before?: AddressCopy; after?: AddressCopy } {
  if (after.kind === 'Secret') return { before: copyInSecret(raw.before), after: copyInSecret(raw.after) };
  if (after.kind !== 'ConfigMap' && after.kind !== 'DaemonSet') return {};
  return { before: before && copyIn(before), after: copyIn(after) };
}

export interface NameChange {
  cluster: Cluster;
  /** What kubeadm would put in a new host's certificate, besides that host's own names and the Service's. */
  before: string[];
  after: string[];
}

/** The certificate's names before and after a write to a Cluster or KubeadmControlPlane, if it drops any. */
export function droppedNames(view: ClusterView, write: Write): NameChange | undefined {
  const [before, after] = [write.before, write.after].map((object) => object && pairOf(view, object));
  if (!before || !after || isDismantled(view, after.cluster.metadata)) return undefined;
  const change = { cluster: after.cluster, before: certificateNames(before), after: certificateNames(after) };
  return change.before.some((name) => !change.after.includes(name)) ? change : undefined;
}

interface Pair {
  cluster: Cluster;
  controlPlane?: KubeadmControlPlane;
}

function pairOf(view: ClusterView, object: KubeObject): Pair | undefined {
  if (isKind(object, 'Cluster')) {
    // Another provider makes its certificates in its own way.
    const kubeadm = object.spec.controlPlaneRef?.kind === 'KubeadmControlPlane';
    return kubeadm ? { cluster: object, controlPlane: kcpOf(view, object.metadata) } : undefined;
  }
  if (!isKind(object, 'KubeadmControlPlane')) return undefined;
  const ref = clusterRefOf(view, object);
  const cluster = ref && view.get('Cluster', ref.namespace, ref.name);
  return cluster && { cluster, controlPlane: object };
}

/** The control plane's own endpoint replaces the Cluster's. */
function certificateNames({ cluster, controlPlane }: Pair): string[] {
  const endpoint = ((controlPlane && copyIn(controlPlane)) ?? copyIn(cluster))?.address;
  const extra = controlPlane?.spec.kubeadmConfigSpec.clusterConfiguration.apiServer.certSANs ?? [];
  return [...(endpoint ? [hostnameOf(endpoint.url)] : []), ...extra.map(normalHost)];
}
