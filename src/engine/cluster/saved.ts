import { loadConfig } from '../../config/load.ts';
import { loadSaved } from '../../saved/load.ts';
import { configSchemaOf, type Features, savedFormatOf } from '../features.ts';
import type { Note, OpenCluster } from './cluster.ts';

export async function openSaved(
  folder: string,
  configFile: string | undefined,
  features: Features,
  note: Note,
): Promise<OpenCluster> {
  const config = await loadConfig(configSchemaOf(features), configFile);
  const saved = await loadSaved(folder, savedFormatOf(features), note);
  const { dumpedAt } = saved;
  return {
    features,
    config,
    name: folder,
    defaultNamespace: 'default',
    now: saved.now,
    read: () => Promise.resolve(saved),
    look: () => Promise.resolve(saved),
    lookAtGuard: () => Promise.resolve(saved),
    explainAbsence({ kind, namespace }) {
      const others = saved
        .list(kind)
        .map(({ metadata }) => [metadata.namespace, metadata.name].filter(Boolean).join('/'));
      const leftOut = kind === 'Pod' && dumpedAt !== undefined && saved.get('Namespace', '', namespace) !== undefined;
      const known =
        saved.covers(kind, namespace) || (dumpedAt !== undefined && saved.covers('Namespace') && kind === 'Pod');
      if (leftOut) return Promise.resolve({ because: 'unprotected', others });
      return Promise.resolve({ because: known ? 'missing' : 'unread', others });
    },
    close: () => undefined,
  };
}
