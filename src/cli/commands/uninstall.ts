import { releaseAddresses } from '../../features/api-address/release.ts';
import { releaseHosts } from '../../features/control-plane/release.ts';
import { releasePods } from '../../features/pods/release.ts';
import { RESERVATION, unreserve } from '../../kube/reservation.ts';
import { causeOf } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import { list } from '../../kube/api/list.ts';
import { connect } from '../../engine/connect.ts';
import { homeOf, PHASES, readRegistration } from '../../engine/installation/installation.ts';
import { isKind } from '../../kube/kinds.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import type { Sources } from '../../topology/sources.ts';
import { loadConfig } from '../../config/load.ts';
import { removeState, stopReplicas, unregister } from '../../manager/uninstall.ts';
import type { OpenFlags } from '../open.ts';
import { reach } from '../open-live.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';

/** In this order. If one fails, the later ones still run: each releases something that is better not left held. */
const STEPS: [what: string, step: (sources: Sources) => Promise<string[]>][] = [
  ['stop the guard', stopReplicas],
  ['unregister', unregister],
  ['release pods', releasePods],
  ['release hosts', releaseHosts],
  ['release repairs', releaseAddresses],
  ['remove reservations', removeReservations],
  ["remove the guard's state", removeState],
];

export async function run(_args: string[], flags: OpenFlags & OutputFlags): Promise<number> {
  const config = await loadConfig(flags.config);
  const connection = connect(flags, () => config);
  const json = flags.output === 'json';
  const done: string[] = [];
  const failed: string[] = [];
  try {
    await reach(connection.client);
    const registrations = await Promise.all(PHASES.map((phase) => readRegistration(connection.client, phase)));
    const sources = { ...connection, namespace: flags.namespace ?? homeOf(registrations) ?? connection.namespace };
    for (const [what, step] of STEPS) {
      try {
        const lines = await step(sources);
        done.push(...lines);
        if (!json) print(lines.map(printable));
      } catch (error) {
        failed.push(`cannot ${what}: ${causeOf(error)}`);
      }
    }
  } finally {
    connection.close();
  }
  if (json) printJson({ uninstalled: failed.length === 0, done, failed });
  else if (failed.length === 0)
    print(['kube-interlock is uninstalled, and holds nothing. Its manifests can be deleted.']);
  else for (const line of [...failed, 'Not finished. It is safe to run uninstall again.']) note(line);
  return failed.length === 0 ? 0 : 1;
}

async function removeReservations(sources: Sources): Promise<string[]> {
  const query = { kind: 'Lease', namespace: sources.namespace, labelSelector: RESERVATION } as const;
  const leases = (await list(sources.client, query)).objects.filter((object) => isKind(object, 'Lease'));
  for (const lease of leases) await unreserve(sources, lease);
  return leases.map((lease) => `deleted ${nameOf(lease)}`);
}
