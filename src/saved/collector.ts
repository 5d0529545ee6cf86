import type * as z from 'zod';
import { InputError } from '../base/errors.ts';
import { apiKindOf, apiVersionOf, isNamespaced, type Kind, KIND_NAMES, kindOf, parseObject } from '../kube/kinds.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import { Store } from '../kube/store.ts';
import type { Evidence, Gap } from '../kube/view.ts';
import { coverSaved } from './coverage.ts';
import { isRecord, type SavedDocument } from './document.ts';
import { kindByShape, latestTimeIn } from './inspect.ts';
import { DUMP_KIND, type Manifest, parseManifest } from './manifest.ts';

export class SavedCluster extends Store {
  /** When `interlock dump` made it, if it did. */
  dumpedAt: number | undefined;
  /** The newest time that its objects show. */
  shownAt: number | undefined;

  constructor() {
    super({ saved: true });
  }

  /** The time at which it is judged, however old its files are. */
  readonly now = (): number => this.dumpedAt ?? this.shownAt ?? Date.now();
}

/** Where a document comes from. */
export interface Origin {
  /** What printed it, if the file shows that. */
  command: string;
  /** When its file was last written. Of two copies that nothing else tells apart, the newer file's wins. */
  savedAt: number;
}

/** Reads the output of another program than kubectl, for one cluster. */
export interface OutputReader {
  /** Whether the document was that program's. */
  add(document: unknown, origin: Origin): boolean;
  /** Throws Malformed at a damaged line. `unclear`: some lines seem to be that program's, and could not be read. */
  addText(text: string, origin: Origin): { read: boolean; unclear: boolean };
  /** Whether this line, found among objects, is that program's. */
  recognises(line: string): boolean;
  /** Whether a JSON document that starts like this is that program's. */
  opensDocument(start: string): boolean;
  finish(evidence: Evidence): void;
}

/** What a saved cluster may hold besides objects. */
export interface SavedFormat {
  evidence: z.ZodType<Evidence>;
  newReader(): OutputReader;
}

/** The type that a list gives to items that carry none. */
interface ItemType {
  apiVersion?: unknown;
  kind?: unknown;
}

/** Builds one cluster from documents, which it tells apart by their content. */
export class Collector {
  readonly #cluster = new SavedCluster();
  readonly output: OutputReader;
  readonly gaps: Gap[] = [];
  readonly #origins = new WeakMap<KubeObject, Origin>();
  #manifest: Manifest | undefined;

  constructor(private readonly format: SavedFormat) {
    this.output = format.newReader();
  }

  /** Whether the document held anything that rules read. */
  add(document: SavedDocument, origin: Origin): boolean {
    const { value, items } = document;
    if (isRecord(value) && value.kind === DUMP_KIND) {
      const manifest = parseManifest(value, this.format.evidence);
      // An archive often lies beside its unpacked copy.
      if (this.#manifest && this.#manifest.savedAt !== manifest.savedAt) {
        throw new InputError('a second dump. --from takes one cluster');
      }
      this.#manifest = manifest;
      return true;
    }
    if (this.#addObjects(value, {}, origin, items)) return true;
    if (items || (isRecord(value) && 'kind' in value)) return false;
    return this.output.add(document.exact?.() ?? value, origin);
  }

  finish(): SavedCluster {
    const cluster = this.#cluster;
    const manifest = this.#manifest;
    cluster.dumpedAt = manifest && Date.parse(manifest.savedAt);
    Object.assign(cluster.evidence, manifest?.evidence);
    this.output.finish(cluster.evidence);
    coverSaved(cluster, manifest);
    cluster.gaps.push(...this.gaps);
    return cluster;
  }

  #addObjects(value: unknown, inherited: ItemType, origin: Origin, lazyItems?: Iterable<unknown>): boolean {
    if (Array.isArray(value)) return this.#addAll(value, inherited, origin);
    if (!isRecord(value)) return false;
    const kind = value.kind || inherited.kind || kindByShape(value);
    const apiVersion = value.apiVersion || inherited.apiVersion;
    const items = lazyItems ?? (Array.isArray(value.items) ? (value.items as unknown[]) : undefined);
    if (typeof kind !== 'string') return items !== undefined && this.#addAll(items, {}, origin);
    if (kind.endsWith('List')) {
      const itemType = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
      return this.#addAll(items ?? [], itemType, origin);
    }
    const known =
      typeof apiVersion === 'string' ? kindOf({ apiVersion, kind }) : KIND_NAMES.find((one) => one === kind);
    if (!known) return false;
    const typed = { ...value, kind: apiKindOf(known), apiVersion: apiVersion ?? apiVersionOf(known) };
    return this.#put(known, typed, origin);
  }

  #addAll(items: Iterable<unknown>, type: ItemType, origin: Origin): boolean {
    let any = false;
    for (const item of items) any = this.#addObjects(item, type, origin) || any;
    return any;
  }

  #put(kind: Kind, raw: Record<string, unknown>, origin: Origin): boolean {
    const object = parseNaming(kind, raw);
    const { metadata } = object;
    if (!metadata.name) return false;
    const shown = latestTimeIn(raw);
    if (shown > (this.#cluster.shownAt ?? 0)) this.#cluster.shownAt = shown;
    metadata.namespace = isNamespaced(kind) ? metadata.namespace || 'default' : '';
    const other = this.#cluster.get(kind, metadata.namespace, metadata.name);
    this.#origins.set(object, origin);
    if (!other || !this.#isNewer(other, object)) this.#cluster.put(kind, object);
    return true;
  }

  #isNewer(a: KubeObject, b: KubeObject): boolean {
    if (isNewer(a, b)) return true;
    if (isNewer(b, a)) return false;
    const savedAt = (object: KubeObject): number => this.#origins.get(object)?.savedAt ?? 0;
    return savedAt(a) > savedAt(b);
  }
}

/** A list may hold thousands of its kind, so a refusal says which. */
function parseNaming(kind: Kind, raw: Record<string, unknown>): KubeObject {
  try {
    return parseObject(kind, raw);
  } catch (error) {
    if (!(error instanceof InputError) || !isRecord(raw.metadata)) throw error;
    const path = [raw.metadata.namespace, raw.metadata.name].filter((part) => typeof part === 'string');
    throw new InputError(error.message.replace(/^\w+/, (word) => [word.toLowerCase(), ...path].join('/')));
  }
}

/** Resource versions are etcd revisions, which only grow. */
function isNewer({ metadata: a }: KubeObject, { metadata: b }: KubeObject): boolean {
  const [first, second] = [a, b].map(({ resourceVersion }) =>
    /^\d{1,20}$/.test(resourceVersion) ? BigInt(resourceVersion) : 0n,
  );
  if (first !== second) return (first ?? 0n) > (second ?? 0n);
  return Date.parse(a.creationTimestamp ?? '') > Date.parse(b.creationTimestamp ?? '');
}
