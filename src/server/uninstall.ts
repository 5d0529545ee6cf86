import { causeOf } from '../base/errors.ts';
import { count, listOf } from '../base/text.ts';
import { sleep } from '../base/waiting.ts';
import type { Release } from '../engine/feature.ts';
import type { Features } from '../engine/features.ts';
import {
  CONFIGURATION_KINDS,
  homeOf,
  IDENTITY_SECRET,
  LEADER_LEASE,
  PHASES,
  readRegistration,
  registrationPath,
  secretPath,
  SETTINGS_CONFIG_MAP,
} from '../engine/installation/installation.ts';
import { ignoring } from '../kube/api/errors.ts';
import { list } from '../kube/api/list.ts';
import { pathTo } from '../kube/api/paths.ts';
import { isKind } from '../kube/kinds.ts';
import { GUARD_NAME, OWN_LABELS } from '../kube/marks.ts';
import { type KubeObject, nameOf } from '../kube/objects/fields.ts';
import { RESERVATION, unreserve } from '../kube/reservation.ts';
import { selectorText } from '../kube/selectors.ts';
import type { Sources } from '../topology/sources.ts';
import { ReplicaList } from './replicas.ts';

/** A living replica notices at once, and its last review is over within 4 s. */
const STOP_WITHIN_MS = 7000;
/** For API servers to drop the webhooks, and for the reviews under way to end. */
const SETTLE_MS = 1000;

/** Tells every replica to stop writing, and waits until each has said that it did. */
async function stopReplicas({ client, namespace }: Sources): Promise<string[]> {
  const home = await client
    .get<{ metadata: { deletionTimestamp?: string } }>(pathTo('Namespace', undefined, namespace))
    .catch(ignoring(404));
  const replicaList = new ReplicaList(client, namespace);
  if (!home) return [];
  // The list cannot be created in a namespace that is being deleted.
  if (home.metadata.deletionTimestamp && !(await replicaList.read())) return [];
  const { replicas } = await replicaList.setUninstall('requested');
  let silent = replicas;
  const deadline = performance.now() + STOP_WITHIN_MS;
  while (silent.length > 0 && performance.now() < deadline) {
    await sleep(100);
    silent = (await replicaList.read())?.replicas ?? [];
  }
  await replicaList.remove(silent);
  const stopped = replicas.length - silent.length;
  const lines: string[] = [];
  if (stopped > 0) lines.push(`stopped ${count(stopped, 'replica')}`);
  if (silent.length > 0) lines.push(`no answer from ${listOf(silent)}: taken for dead`);
  return lines;
}

async function unregister({ client, namespace }: Sources): Promise<string[]> {
  const lines: string[] = [];
  for (const phase of PHASES) {
    const deleted = await client.delete(registrationPath(phase)).catch(ignoring(404));
    if (deleted) lines.push(`deleted ${CONFIGURATION_KINDS[phase].toLowerCase()}/${GUARD_NAME}`);
  }
  const replicaList = new ReplicaList(client, namespace);
  if (await replicaList.read()) await replicaList.setUninstall('unregistered');
  if (lines.length > 0) await sleep(SETTLE_MS);
  return lines;
}

/** The audit history stays, and so does the mark that keeps a restarted replica from registering again. */
async function removeState({ client, namespace }: Sources): Promise<string[]> {
  const paths = {
    [`secret/${namespace}/${IDENTITY_SECRET}`]: secretPath(namespace, IDENTITY_SECRET),
    [`lease/${namespace}/${LEADER_LEASE}`]: pathTo('Lease', namespace, LEADER_LEASE),
  };
  const lines: string[] = [];
  for (const [name, path] of Object.entries(paths)) {
    if (await client.delete(path).catch(ignoring(404))) lines.push(`deleted ${name}`);
  }
  return lines;
}

/**
 * Makes what `removeState` leaves go with the guard's manifests. Deleted at once, the mark would no longer stop the
 * replicas that are still running.
 */
async function tieToManifests({ client, namespace }: Sources): Promise<string[]> {
  const { metadata } = await client.get<KubeObject>(pathTo('ConfigMap', namespace, SETTINGS_CONFIG_MAP));
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: metadata.name, uid: metadata.uid }];
  const { objects } = await list(client, { kind: 'ConfigMap', namespace, labelSelector: selectorText(OWN_LABELS) });
  for (const { metadata: left } of objects) {
    await client.patch(pathTo('ConfigMap', namespace, left.name), 'merge', { metadata: { ownerReferences } });
  }
  return objects.map((object) => `${nameOf(object)} will be deleted with the manifests`);
}

async function removeReservations(sources: Sources): Promise<string[]> {
  const query = { kind: 'Lease', namespace: sources.namespace, labelSelector: RESERVATION } as const;
  const leases = (await list(sources.client, query)).objects.filter((object) => isKind(object, 'Lease'));
  for (const lease of leases) await unreserve(sources, lease);
  return leases.map((lease) => `deleted ${nameOf(lease)}`);
}

export interface UninstallOptions {
  /** The guard's own, if its registration does not say. */
  namespace?: string;
  purge?: boolean;
  onDone(lines: string[]): void;
}

export interface UninstallResult {
  uninstalled: boolean;
  done: string[];
  failed: string[];
}

/** If one step fails, the later ones still run: each releases something that is better not left held. */
export async function uninstall(
  connection: Sources,
  features: Features,
  options: UninstallOptions,
): Promise<UninstallResult> {
  const registrations = await Promise.all(PHASES.map((phase) => readRegistration(connection.client, phase)));
  const sources = { ...connection, namespace: options.namespace ?? homeOf(registrations) ?? connection.namespace };

  const steps = new Map<string, Release>([
    ['stop the guard', stopReplicas],
    ['unregister', unregister],
  ]);
  for (const { name, release } of features) if (release) steps.set(`release ${name}`, release);
  steps.set('remove reservations', removeReservations).set("remove the guard's state", removeState);
  if (options.purge) steps.set('purge the audit history', tieToManifests);

  const done: string[] = [];
  const failed: string[] = [];
  for (const [what, step] of steps) {
    try {
      const lines = await step(sources);
      done.push(...lines);
      options.onDone(lines);
    } catch (error) {
      failed.push(`cannot ${what}: ${causeOf(error)}`);
    }
  }
  return { uninstalled: failed.length === 0, done, failed };
}
