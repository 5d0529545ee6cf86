import { causeOf } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import { loadConfig } from '../../config/load.ts';
import { connect } from '../../engine/connect.ts';
import type { Release } from '../../engine/feature.ts';
import { configSchemaOf, type Features } from '../../engine/features.ts';
import { homeOf, PHASES, readRegistration } from '../../engine/installation/installation.ts';
import { removeReservations, removeState, stopReplicas, tieToManifests, unregister } from '../../server/uninstall.ts';
import { reach } from '../open-live.ts';
import type { OpenFlags } from '../open.ts';
import { note, type OutputFlags, print, printJson } from '../output.ts';

interface Flags extends OpenFlags, OutputFlags {
  purge?: boolean;
}

export interface UninstallResult {
  uninstalled: boolean;
  done: string[];
  failed: string[];
}

/** In this order. If one fails, the later ones still run: each releases something that is better not left held. */
function stepsOf(features: Features, { purge }: Flags): [what: string, step: Release][] {
  return [
    ['stop the guard', stopReplicas],
    ['unregister', unregister],
    ...features.flatMap(({ name, release }): [string, Release][] => (release ? [[`release ${name}`, release]] : [])),
    ['remove reservations', removeReservations],
    ["remove the guard's state", removeState],
    ...(purge ? [['purge the audit history', tieToManifests] as [string, Release]] : []),
  ];
}

export async function run(_args: string[], flags: Flags, features: Features): Promise<number> {
  const config = await loadConfig(configSchemaOf(features), flags.config);
  const connection = connect(flags, features, () => config);
  const json = flags.output === 'json';
  const done: string[] = [];
  const failed: string[] = [];
  try {
    await reach(connection.client);
    const registrations = await Promise.all(PHASES.map((phase) => readRegistration(connection.client, phase)));
    const sources = { ...connection, namespace: flags.namespace ?? homeOf(registrations) ?? connection.namespace };
    for (const [what, step] of stepsOf(features, flags)) {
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
  if (json) printJson({ uninstalled: failed.length === 0, done, failed } satisfies UninstallResult);
  else if (failed.length === 0)
    print(['kube-interlock is uninstalled, and holds nothing. Its manifests can be deleted.']);
  else for (const line of [...failed, 'Not finished. It is safe to run uninstall again.']) note(line);
  return failed.length === 0 ? 0 : 1;
}
