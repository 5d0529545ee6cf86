import { groupBy } from '../base/collections.ts';
import type { KubeObject, LabelSelector, NodeSelector, StringMap } from './objects/fields.ts';

/** A Service's kind of selector. An empty one selects nothing. */
export function hasLabels(labels: StringMap, wanted: StringMap): boolean {
  const keys = Object.keys(wanted);
  return keys.length > 0 && keys.every((key) => labels[key] === wanted[key]);
}

/** An empty selector selects everything, an absent one nothing. */
export function selects(selector: LabelSelector | undefined, labels: StringMap): boolean {
  if (!selector) return false;
  return (
    Object.entries(selector.matchLabels).every(([key, value]) => labels[key] === value) &&
    selector.matchExpressions.every((requirement) => meets(labels, requirement))
  );
}

/** Any one term is enough, and an empty one selects no Node. */
export function selectsNode({ nodeSelectorTerms }: NodeSelector, { metadata }: KubeObject): boolean {
  return nodeSelectorTerms.some(
    ({ matchExpressions, matchFields }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((requirement) => meets(metadata.labels, requirement)) &&
      matchFields.every((requirement) => meets({ 'metadata.name': metadata.name }, requirement)),
  );
}

function meets(labels: StringMap, { key, operator, values }: LabelSelector['matchExpressions'][number]): boolean {
  const present = Object.hasOwn(labels, key);
  if (operator === 'Gt') return Number(labels[key]) > Number(values[0]);
  if (operator === 'Lt') return Number(labels[key]) < Number(values[0]);
  const listed = present && values.includes(labels[key] ?? '');
  return { In: listed, NotIn: !listed, Exists: present, DoesNotExist: !present }[operator] ?? false;
}

/** The label keys that a selector looks at. */
export function keysOf(selector: LabelSelector | undefined): string[] {
  return selector ? [...Object.keys(selector.matchLabels), ...selector.matchExpressions.map(({ key }) => key)] : [];
}

/** Labels as the `labelSelector` of a list request. */
export function selectorText(labels: StringMap): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .sort()
    .join(',');
}

/** Finds which of many selectors select an object, without trying each. They select within their own namespace. */
export class SelectorIndex<T extends KubeObject> {
  /** Each is filed under the rarest label that it requires, or under its namespace alone. */
  readonly #filed: Map<string, T[]>;

  constructor(
    owners: readonly T[],
    private readonly selectorOf: (owner: T) => LabelSelector | undefined,
  ) {
    const termsOf = (owner: T): string[] => terms(owner.metadata.namespace, selectorOf(owner)?.matchLabels ?? {});
    const uses = groupBy(owners.flatMap(termsOf), (term) => term);
    const rarity = (term: string): number => uses.get(term)?.length ?? 0;
    this.#filed = groupBy(
      owners,
      (owner) => termsOf(owner).sort((a, b) => rarity(a) - rarity(b))[0] ?? owner.metadata.namespace,
    );
  }

  selecting({ metadata }: KubeObject, labels = metadata.labels): T[] {
    return [metadata.namespace, ...terms(metadata.namespace, labels)]
      .flatMap((term) => this.#filed.get(term) ?? [])
      .filter((owner) => selects(this.selectorOf(owner), labels));
  }

  /** What each selects of these. */
  group<O extends KubeObject>(objects: readonly O[], labelsOf?: (object: O) => StringMap): Map<T, O[]> {
    const selected = new Map<T, O[]>();
    for (const object of this.#filed.size > 0 ? objects : []) {
      for (const owner of this.selecting(object, labelsOf?.(object))) {
        if (!selected.get(owner)?.push(object)) selected.set(owner, [object]);
      }
    }
    return selected;
  }
}

function terms(namespace: string, labels: StringMap): string[] {
  return Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`);
}
