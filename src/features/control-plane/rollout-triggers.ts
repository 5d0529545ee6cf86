// Which edits make KubeadmControlPlane replace its Machines now.
import { isDeepStrictEqual } from 'node:util';
import type { Write } from '../../kube/change.ts';
import { conditionOf } from '../../kube/objects/fields.ts';
import type { KubeadmControlPlane, Machine } from '../../kube/objects/hosts.ts';
import type { ClusterView } from '../../kube/view.ts';
import { clusterRefOf, machinesOf } from '../../topology/locate.ts';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** A time that is meant as "now" comes from another clock. */
const CLOCK_SKEW_MS = 60_000;

/** The places under `spec` that it does not compare with a Machine's, in v1beta1 and in v1beta2. */
const NOT_COMPARED = [
  /^kubeadmConfigSpec\.clusterConfiguration\.(dns|apiServer\.timeoutForControlPlane)$/,
  /^kubeadmConfigSpec\.joinConfiguration\.discovery$/,
  /^kubeadmConfigSpec\.(init|join)Configuration\.timeouts\.controlPlaneComponentHealthCheckSeconds$/,
  /\.infrastructureRef\.(apiVersion|apiGroup|namespace)$/,
];
const INIT_CONFIGURATION = /^kubeadmConfigSpec\.initConfiguration$/;

/** The names of the changed fields that do. */
export function triggersOf(view: ClusterView, kcp: KubeadmControlPlane, raw: Write['raw'], now: number): string[] {
  const cluster = clusterRefOf(view, kcp);
  const machines = cluster ? machinesOf(view, cluster) : [];
  const ignored = hasFirstMachine(kcp, machines) ? NOT_COMPARED : [...NOT_COMPARED, INIT_CONFIGURATION];

  const meaningAt = (object: unknown, path: string): unknown =>
    meaningOf(valueAt(object, `spec.${path}`), path, ignored);
  const hasChanged = (path: string): boolean =>
    !isDeepStrictEqual(meaningAt(raw.before, path), meaningAt(raw.after, path));
  const newValueAt = (...paths: string[]): unknown => {
    const path = paths.find(hasChanged);
    return path === undefined ? undefined : meaningAt(raw.after, path);
  };

  const triggers = ['version', 'kubeadmConfigSpec'].filter(hasChanged);
  if (['machineTemplate.infrastructureRef', 'machineTemplate.spec.infrastructureRef'].some(hasChanged)) {
    triggers.push('infrastructureRef');
  }
  const after = newValueAt('rolloutAfter', 'rollout.after');
  // A saved cluster's "now" is only the newest time that its objects show.
  const horizon = now + (view.saved ? DAY_MS : CLOCK_SKEW_MS);
  if (typeof after === 'string' && Date.parse(after) <= horizon) triggers.push('rollout.after');
  const days = newValueAt('rolloutBefore.certificatesExpiryDays', 'rollout.before.certificatesExpiryDays');
  if (typeof days === 'number' && machines.some((machine) => certificatesExpiryOf(machine) < now + days * DAY_MS)) {
    triggers.push('rollout.before');
  }
  return triggers;
}

export function valueAt(object: unknown, path: string): unknown {
  return path.split('.').reduce((value, key) => (value as Record<string, unknown> | null | undefined)?.[key], object);
}

/** Only the Machine that founded the cluster was made from `initConfiguration`. True unless it has surely gone. */
function hasFirstMachine({ metadata, status }: KubeadmControlPlane, machines: readonly Machine[]): boolean {
  const initialized = conditionOf(status.conditions, 'Initialized')?.lastTransitionTime;
  const foundedBy = initialized ? Date.parse(initialized) : Date.parse(metadata.creationTimestamp ?? '') + HOUR_MS;
  const isLater = (machine: Machine): boolean => Date.parse(machine.metadata.creationTimestamp ?? '') > foundedBy;
  return machines.length === 0 || !machines.every(isLater);
}

function certificatesExpiryOf({ status }: Machine): number {
  return status.certificatesExpiryDate ? Date.parse(status.certificatesExpiryDate) : Infinity;
}

/** A value without what is ignored, and without its empty parts, which clients and conversions add and drop at will. */
function meaningOf(value: unknown, path: string, ignored: readonly RegExp[]): unknown {
  if (value === null || value === '' || ignored.some((place) => place.test(path))) return undefined;
  if (path === 'kubeadmConfigSpec.format' && value === 'cloud-config') return undefined;
  if (typeof value !== 'object') return value;
  const entries = Object.entries(value)
    .map(([key, inner]): [string, unknown] => [key, meaningOf(inner, `${path}.${key}`, ignored)])
    .filter(([, inner]) => inner !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
