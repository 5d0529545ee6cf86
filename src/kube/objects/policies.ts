import * as z from 'zod';
import { labelSelector, objectFields } from './fields.ts';

const selector = z.union([z.object({ selector: z.string() }), labelSelector]);

/** These select something other than pods. */
const NOT_OF_PODS = /^(namespace|node|service)/;
const DEEPEST = 8;

/** Every pod selector, wherever it stands: label selectors, and Calico's expressions. */
function selectorsIn(value: unknown, depth = 0): unknown[] {
  if (typeof value !== 'object' || value === null || depth > DEEPEST) return [];
  if ('matchLabels' in value || 'matchExpressions' in value) return [value];
  return Object.entries(value).flatMap(([key, inner]) => {
    if (typeof inner === 'string') return key === 'selector' || key === 'notSelector' ? [{ selector: inner }] : [];
    return NOT_OF_PODS.test(key) ? [] : selectorsIn(inner, depth + 1);
  });
}

/** A Cilium, Calico or admin network policy, of which only the selectors are kept. */
export const customPolicy = z.preprocess(
  (raw: { spec?: unknown; specs?: unknown }) => ({ ...raw, spec: { selectors: selectorsIn([raw.spec, raw.specs]) } }),
  z.object({ ...objectFields, spec: z.object({ selectors: z.array(selector) }) }),
);
