import type { Logger } from 'pino';
import type * as z from 'zod';
import type { RuleId, Settings } from '../config/config.ts';
import type { Cache } from '../kube/cache.ts';
import type { Change, Question } from '../kube/change.ts';
import type { Controller } from '../kube/controller.ts';
import type { Match } from '../kube/match.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import type { Query } from '../kube/query.ts';
import type { Store } from '../kube/store.ts';
import type { ClusterView } from '../kube/view.ts';
import type { Sources } from '../topology/sources.ts';
import type { Decision, Recorder } from './decision.ts';
import type { Policy } from './policy.ts';
import type { Context, Diagnosis, Finding, Rule } from './rule.ts';

/** All of one concern. The configuration, watches, registration, dumps and `uninstall` follow from the list of these. */
export interface Feature {
  name: string;
  /** The features whose public API it may import. They come before it in the list. */
  needs?: readonly string[];
  rules: readonly Rule[];
  /** Its sections of the configuration. */
  settings?: z.ZodRawShape;
  /** What a command must change of the installed guard's settings to use them. */
  settingsForCommands?(installed: Settings): object;
  /** Addresses of the guard's own cluster that its settings declare. */
  apiAddresses?(settings: Settings): string[];
  /** The label keys that its settings give a meaning to, and which are therefore no misplaced annotations. */
  labelKeys?(settings: Settings): string[];
  /** Its parts of `ClusterView.evidence`, as a dump holds them. */
  evidence?: z.ZodRawShape;
  /** What its rules read of the guard's own cluster, given what the view shows so far. */
  watches?(view: ClusterView, settings: Settings): Query[];
  /** What they read of a workload cluster, which is never watched. */
  workloadReads?(view: ClusterView, question: Question): Query[];
  gatherer?(sources: Sources): Gatherer;
  /** The requests that its admission handler needs to see, besides those that its rules match. */
  matches?(view: ClusterView, policy: Policy, settings: Settings): Match[];
  /** Its part in `serve`: all that it writes to the cluster. Every step is idempotent and resumes after a crash. */
  serve?(runtime: Runtime): Serving;
  /** What it holds now, for `check`. */
  holds?(view: ClusterView, context: Context): Held[];
  /** What is wrong with its part of the guard's own installation, for `check`. */
  checkInstallation?(view: ClusterView, context: Context): Diagnosis[];
  gauges?: readonly { name: string; help: string; read(view: ClusterView, settings: Settings): number }[];
  /** Undoes every hold, with no guard running. Resolves with a line for each thing that it released. */
  release?: Release;
}

export type Release = (sources: Sources) => Promise<string[]>;

/** Reads and probes what watches cannot supply, or not freshly enough. `serve` and the commands share them. */
export interface Gatherer {
  /**
   * Adds what `question` needs to `view`, a fork made for it. Never writes to the cluster. Returns once `signal`
   * aborts, and leaves what it could not learn as missing evidence or a gap.
   */
  gather(view: Store, question: Question, signal: AbortSignal): Promise<void>;
  close?(): void;
}

/** What a running guard gives a feature. */
export interface Runtime extends Sources {
  cluster: Cache;
  /** Those of every feature. */
  rules: readonly Rule[];
  /** All the gatherers as one: the same that admission uses, with their caches. */
  gatherer: Gatherer;
  /** The modes and the override in force for an object, or for the guard's own cluster. */
  policyFor: (object?: KubeObject) => Policy;
  record: Recorder;
  log: Logger;
  /** This replica, unique among them. */
  identity: string;
  /** Its pod, if it runs in one. */
  podName: string;
}

export interface Serving {
  handler?: AdmissionHandler;
  /** They run on every replica. */
  controllers?: readonly Controller[];
  /** They run on the elected replica, and are made anew for each of its terms. */
  leaderControllers?(): Controller[];
}

export interface AdmissionHandler {
  /** Acts on a validating review that is not a dry run. Resolves with the findings to answer by, if it did. */
  enforce?(enforcement: Enforcement): Promise<Finding[] | undefined>;
  /** Writes nothing. The engine applies the result only if its rule is enforced. */
  mutate?(request: AdmissionRequest, signal: AbortSignal): Promise<Mutation | undefined>;
}

export interface AdmissionRequest {
  change: Change;
  dryRun: boolean;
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
  enforces: (rule: RuleId) => boolean;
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

export interface Held {
  object: KubeObject;
  /** A clause, such as `it has been withdrawn for 5s`. */
  what: string;
  since?: number;
  /** Completes "waiting for…". */
  waitingFor?: string;
  /** It is worth a word only when no guard runs to release it. */
  routine?: boolean;
}
