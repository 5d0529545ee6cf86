import type { Kind, ObjectOf } from './kinds.ts';
import type { KubeObject } from './objects/fields.ts';
import type { ClusterView, Derivation, Evidence, Gap } from './view.ts';

/** Which objects were read: a kind, in one namespace or all, by one name or any. */
export interface Scope {
  kind: Kind;
  namespace?: string;
  name?: string;
}

/** When a scope was last known to be current. Whoever keeps it current moves `at`. */
export interface Freshness {
  at: number;
}

const ANY = '*';
const scopeKey = (kind: Kind, namespace?: string, name?: string): string =>
  `${kind}/${namespace || ANY}/${name ?? ANY}`;

/**
 * The one implementation of ClusterView. A fork lays fresh reads and evidence over its parent for the length of one
 * question: a scope that the fork covers hides the parent's objects there, and the rest shows through.
 */
export class Store implements ClusterView {
  readonly saved: boolean;
  readonly evidence: Evidence;
  readonly gaps: Gap[];
  readonly workloads: Map<string, Store>;

  readonly #parent: Store | undefined;
  readonly #objects = new Map<Kind, Map<string, Map<string, KubeObject>>>();
  readonly #covered = new Map<string, Freshness>();
  readonly #revisions = new Map<Kind, number>();
  readonly #derived = new Map<Derivation<unknown>, { revision: number; value: unknown }>();

  constructor({ saved = false, parent }: { saved?: boolean; parent?: Store } = {}) {
    this.saved = saved;
    this.#parent = parent;
    this.evidence = { ...parent?.evidence };
    this.gaps = [...(parent?.gaps ?? [])];
    this.workloads = new Map(parent?.workloads);
  }

  fork(): Store {
    return new Store({ saved: this.saved, parent: this });
  }

  put(kind: Kind, object: KubeObject): void {
    const { namespace, name } = object.metadata;
    const namespaces = this.#objects.get(kind) ?? new Map<string, Map<string, KubeObject>>();
    this.#objects.set(kind, namespaces);
    namespaces.set(namespace, (namespaces.get(namespace) ?? new Map<string, KubeObject>()).set(name, object));
    this.#touch(kind);
  }

  remove(kind: Kind, namespace: string, name: string): void {
    const namespaces = this.#objects.get(kind);
    if (!namespaces?.get(namespace)?.delete(name)) return;
    if (namespaces.get(namespace)?.size === 0) namespaces.delete(namespace);
    this.#touch(kind);
  }

  cover({ kind, namespace, name }: Scope, freshness: Freshness): void {
    this.#covered.set(scopeKey(kind, namespace, name), freshness);
    this.#touch(kind);
  }

  uncover({ kind, namespace, name }: Scope): void {
    this.#covered.delete(scopeKey(kind, namespace, name));
    this.#touch(kind);
  }

  /** What this store itself covers, for a dump to record. */
  scopes(): Scope[] {
    const own = [...this.#covered.keys()].map((key) => {
      const [kind, namespace, name] = key.split('/').map((word) => (word === ANY ? undefined : word));
      return { kind: kind as Kind, namespace, name };
    });
    return [...(this.#parent?.scopes() ?? []), ...own];
  }

  get<K extends Kind>(kind: K, namespace: string, name: string): ObjectOf<K> | undefined {
    const own = this.#objects.get(kind)?.get(namespace)?.get(name) as ObjectOf<K> | undefined;
    if (own || !this.#parent || this.#freshness(kind, namespace, name)) return own;
    return this.#parent.get(kind, namespace, name);
  }

  list<K extends Kind>(kind: K, namespace?: string): ObjectOf<K>[] {
    const namespaces = this.#objects.get(kind);
    const own = (
      namespace === undefined
        ? [...(namespaces?.values() ?? [])].flatMap((named) => [...named.values()])
        : [...(namespaces?.get(namespace)?.values() ?? [])]
    ) as ObjectOf<K>[];
    if (!this.#parent || this.#freshness(kind, namespace)) return own;
    const inherited = this.#parent.list(kind, namespace);
    if (!this.#revisions.has(kind)) return inherited;
    const hidden = ({ metadata }: KubeObject): boolean =>
      namespaces?.get(metadata.namespace)?.has(metadata.name) === true ||
      this.#freshness(kind, metadata.namespace, metadata.name) !== undefined;
    return [...own, ...inherited.filter((object) => !hidden(object))];
  }

  covers(kind: Kind, namespace?: string, name?: string): boolean {
    return (
      this.#freshness(kind, namespace, name) !== undefined || (this.#parent?.covers(kind, namespace, name) ?? false)
    );
  }

  ageOf(kind: Kind, namespace: string, now: number): number {
    const freshness = this.#freshness(kind, namespace);
    if (freshness) return this.saved ? 0 : now - freshness.at;
    return this.#parent?.ageOf(kind, namespace, now) ?? Infinity;
  }

  derive<T>(derivation: Derivation<T>): T {
    const { kinds } = derivation;
    if (this.#parent && !kinds.some((kind) => this.#revisions.has(kind))) return this.#parent.derive(derivation);
    const revision = this.#revisionOf(kinds);
    const known = this.#derived.get(derivation);
    if (known?.revision === revision) return known.value as T;
    const value = derivation.compute(this);
    this.#derived.set(derivation, { revision, value });
    return value;
  }

  #revisionOf(kinds: readonly Kind[]): number {
    const inherited = this.#parent ? this.#parent.#revisionOf(kinds) : 0;
    return kinds.reduce((sum, kind) => sum + (this.#revisions.get(kind) ?? 0), inherited);
  }

  #touch(kind: Kind): void {
    this.#revisions.set(kind, (this.#revisions.get(kind) ?? 0) + 1);
  }

  #freshness(kind: Kind, namespace?: string, name?: string): Freshness | undefined {
    if (this.#covered.size === 0) return undefined;
    return (
      this.#covered.get(scopeKey(kind, namespace, name)) ??
      this.#covered.get(scopeKey(kind, namespace)) ??
      this.#covered.get(scopeKey(kind))
    );
  }
}
