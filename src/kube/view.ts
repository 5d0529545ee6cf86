import type { Kind, ObjectOf } from './kinds.ts';

/** What probes found, as opposed to what objects say. A feature keeps its own in an `EvidencePart`. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface Evidence {}

/** One feature's evidence. Only code that may import this value can see it, or its type. */
export interface EvidencePart<T> {
  in(view: ClusterView): T | undefined;
  set(view: ClusterView, value: T): void;
}

/** `key` is the part's name in a dump, as in `Feature.evidence`. */
export function evidencePart<T>(key: string): EvidencePart<T> {
  const partsOf = (view: ClusterView): Record<string, T | undefined> => view.evidence as Record<string, never>;
  return {
    in: (view) => partsOf(view)[key],
    set(view, value) {
      partsOf(view)[key] = value;
    },
  };
}

/** Something that could not be read, for `check` to report. */
export interface Gap {
  /** `pods in kube-system`, `etcd`. */
  what: string;
  cause: string;
  /** The permission or flag that would close it. */
  remedy: string;
}

/** A pure function of some kinds' objects, which a view computes again only when one of them has changed. */
export interface Derivation<T> {
  kinds: readonly Kind[];
  compute(view: ClusterView): T;
}

/** All that a rule knows of a cluster. A cluster-scoped object's namespace is `''`. */
export interface ClusterView {
  /** In a saved cluster nothing is probed and all evidence counts as current. */
  readonly saved: boolean;
  readonly evidence: Readonly<Evidence>;
  readonly gaps: readonly Gap[];
  /** A management cluster's workload clusters that were read for this question, by `NAMESPACE/NAME`. */
  readonly workloads: ReadonlyMap<string, ClusterView>;

  get<K extends Kind>(kind: K, namespace: string, name: string): ObjectOf<K> | undefined;
  /** In one namespace, or in all; in no particular order. */
  list<K extends Kind>(kind: K, namespace?: string): ObjectOf<K>[];
  /** Whether these objects, or this one, were read: only then does absent mean missing. */
  covers(kind: Kind, namespace?: string, name?: string): boolean;
  /** Milliseconds since they were last known to be current. 0 if saved, Infinity if not covered. */
  ageOf(kind: Kind, namespace: string, now: number): number;
  derive<T>(derivation: Derivation<T>): T;
}

/** A healthy watch is renewed well within this. */
const STALE_AFTER_MS = 90_000;

export function isCurrent(view: ClusterView, kind: Kind, namespace: string, now: number): boolean {
  return view.ageOf(kind, namespace, now) <= STALE_AFTER_MS;
}
