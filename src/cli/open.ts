import type { Clock } from '../base/waiting.ts';
import type { Config } from '../config/config.ts';
import { loadConfig } from '../config/load.ts';
import { configSchemaOf, type Features, savedFormatOf } from '../engine/features.ts';
import type { Question } from '../kube/change.ts';
import type { Store } from '../kube/store.ts';
import { loadSaved } from '../saved/load.ts';
import { note } from './output.ts';
import type { Target } from './target.ts';

export interface OpenFlags {
  kubeconfig?: string;
  context?: string;
  config?: string;
  from?: string;
  /** The guard's own. */
  namespace?: string;
}

/** Why a target is not in view. `others` are the known objects of its kind, each as `NAME` or `NAMESPACE/NAME`. */
export interface Absence {
  because: 'missing' | 'unread' | 'unprotected';
  others: string[];
}

/** A live or saved cluster, for a command that only reads. */
export interface OpenCluster {
  features: Features;
  config: Config;
  /** Its context, or its folder. */
  name: string;
  /** Of a target that names none. */
  defaultNamespace: string;
  /** A saved cluster is judged at the time that it was saved. */
  now: Clock;
  /** The objects as they are now, with no probes. */
  read(): Promise<Store>;
  /** With the evidence that `question` needs, laid over `objects` if they were just read. */
  look(question: Question, objects?: Store): Promise<Store>;
  /** With every pod and budget, for judging every Node's drain. */
  lookAtDrains(): Promise<Store>;
  explainAbsence(target: Target, objects: Store): Promise<Absence>;
  close(): void;
}

/** A live cluster is judged by the installed guard's settings, unless --config is given. */
export async function openCluster(flags: OpenFlags, features: Features): Promise<OpenCluster> {
  // A saved cluster never loads the Kubernetes client.
  if (flags.from === undefined) return (await import('./open-live.ts')).openLive(flags, features);
  const config = await loadConfig(configSchemaOf(features), flags.config);
  const saved = loadSaved(flags.from, savedFormatOf(features), note);
  const { dumpedAt } = saved;
  return {
    features,
    config,
    name: flags.from,
    defaultNamespace: 'default',
    now: saved.now,
    read: () => Promise.resolve(saved),
    look: () => Promise.resolve(saved),
    lookAtDrains: () => Promise.resolve(saved),
    explainAbsence({ kind, namespace }) {
      const others = saved
        .list(kind)
        .map(({ metadata }) => [metadata.namespace, metadata.name].filter(Boolean).join('/'));
      const leftOut = kind === 'Pod' && dumpedAt !== undefined && saved.get('Namespace', '', namespace) !== undefined;
      const known =
        saved.covers(kind, namespace) || (dumpedAt !== undefined && saved.covers('Namespace') && kind === 'Pod');
      return Promise.resolve({ because: leftOut ? 'unprotected' : known ? 'missing' : 'unread', others });
    },
    close: () => undefined,
  };
}
