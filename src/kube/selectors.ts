import type { LabelSelector, StringMap } from './objects/fields.ts';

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
    selector.matchExpressions.every(({ key, operator, values }) => {
      const present = Object.hasOwn(labels, key);
      const listed = present && values.includes(labels[key] ?? '');
      return { In: listed, NotIn: !listed, Exists: present, DoesNotExist: !present }[operator] ?? false;
    })
  );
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
