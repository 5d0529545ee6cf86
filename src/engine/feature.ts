import type { Logger } from 'pino';
import type { Change } from '../kube/change.ts';
import type { LiveCluster } from '../kube/cache.ts';
import type { Match } from '../kube/match.ts';
import type { Gatherer, Sources } from '../topology/sources.ts';
import type { ClusterView } from '../kube/view.ts';
import type { RuleId } from '../config/config.ts';
import type { Decision, Recorder } from './decision.ts';
import type { Finding } from './rule.ts';

/** What a running guard gives its duties. */
export interface Runtime extends Sources {
  cluster: LiveCluster;
  /** All the gatherers as one: the same that admission uses, with their caches. */
  gatherer: Gatherer;
  record: Recorder;
  log: Logger;
  /** This replica, unique among them. */
  identity: string;
  /** Its pod, if it runs in one. */
  podName: string;
}

/** The rules' findings about a change, with the view that they judged. Only the rules in enforce mode are here. */
export interface Judgement {
  view: ClusterView;
  findings: Finding[];
}

export interface Enforcement extends Judgement {
  change: Change;
  /** The change goes ahead whatever the findings: take no step that only serves to delay it. */
  overridden: boolean;
  enforces(rule: RuleId): boolean;
  /** Gathers evidence and runs the enforced rules again. */
  rejudge(): Promise<Judgement>;
  /** Aborts when the answer is due. */
  signal: AbortSignal;
}

export interface Mutation {
  rule: RuleId;
  /** RFC 6902 operations. */
  patch: { op: 'add' | 'replace' | 'remove'; path: string; value?: unknown }[];
  message: string;
  /** Tell the caller. */
  warning?: true;
  /** What the record is about, where the request's own object has no name yet. */
  about?: Decision['object'];
}

/** One area's part in `serve`: all that it writes to the cluster. Every step is idempotent and resumes after a crash. */
export interface Duty {
  /** Acts on a validating review that is not a dry run, and resolves with the findings to answer by. */
  enforce?(enforcement: Enforcement): Promise<Finding[]> | undefined;
  /** The requests that `mutate` needs to see. */
  matches?(view: ClusterView): Match[];
  /** Writes nothing. Admission applies the result only if its rule is in enforce mode. */
  mutate?(change: Change, signal: AbortSignal): Promise<Mutation | undefined> | Mutation | undefined;
  /** Runs on every replica until `signal` aborts. */
  run?(signal: AbortSignal): Promise<void>;
  /** Runs on the elected replica until `signal` aborts. */
  lead?(signal: AbortSignal): Promise<void>;
}

/** Undoes every hold of one area, with no guard running. Resolves with a line for each thing that it released. */
export type Release = (sources: Sources) => Promise<string[]>;
