import type { Clock } from '../../base/waiting.ts';
import type { Config } from '../../config/config.ts';
import type { Question } from '../../kube/change.ts';
import type { Kind } from '../../kube/kinds.ts';
import type { Store } from '../../kube/store.ts';
import type { Target } from '../../kube/target.ts';
import type { Features } from '../features.ts';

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
  /** With how the guard itself is doing, and with every object of the kinds in `whole`. It probes nothing. */
  lookAtGuard(whole?: readonly Kind[]): Promise<Store>;
  explainAbsence(target: Target, objects: Store): Promise<Absence>;
  close(): void;
}

/** Tells the person of something that is no failure. */
export type Note = (line: string) => void;
