import { isDeepStrictEqual } from 'node:util';
import { isNode, parseAllDocuments } from 'yaml';
import { type Entry, loadDocument } from './documents.ts';

/**
 * YAML or JSON with the one value at `entry` replaced, and every other byte as it was. One parser finds the place and
 * another confirms that nothing else changed its meaning. Undefined if there is no such edit, as for a shared anchor.
 */
export function splice(source: string, { path, value = '' }: Entry, replacement: string): string | undefined {
  const node = nodeAt(source, path);
  if (!isNode(node) || !node.range) return undefined;
  const [start, end] = node.range;
  const at = source.slice(start, end).lastIndexOf(value);
  const candidates = [
    ...(at < 0 ? [] : [source.slice(0, start + at) + replacement + source.slice(start + at + value.length)]),
    // The value was written with escapes, or the new one needs quotes.
    source.slice(0, start) + JSON.stringify(replacement) + source.slice(end),
  ];
  const expected = withValue(loadDocument(source), path, replacement);
  return candidates.find((candidate) => means(candidate, expected));
}

function nodeAt(source: string, path: Entry['path']): unknown {
  const [document] = parseAllDocuments(source, { uniqueKeys: false });
  try {
    // Throws on aliases that multiply, which the comparison would never get through.
    document?.toJS({ mapAsMap: true });
    return document?.getIn(path, true);
  } catch {
    return undefined;
  }
}

function withValue(node: unknown, [key, ...rest]: Entry['path'], value: string): unknown {
  if (key === undefined) return value;
  const copy = (Array.isArray(node) ? [...(node as unknown[])] : { ...(node as object) }) as Record<string, unknown>;
  copy[key] = withValue(copy[key], rest, value);
  return copy;
}

function means(source: string, expected: unknown): boolean {
  try {
    return isDeepStrictEqual(loadDocument(source), expected);
  } catch {
    return false;
  }
}
