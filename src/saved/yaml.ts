import * as jsYaml from 'js-yaml';
import { isRecord, type SavedDocument } from './document.ts';
import { lineAt, Malformed, MOST_NESTING, TOO_DEEP } from './limits.ts';

const { merge } = (jsYaml as unknown as { types: { merge: jsYaml.Type } }).types;
// The core schema keeps timestamps as the text that Kubernetes wrote.
const OPTIONS = { schema: jsYaml.CORE_SCHEMA.extend({ implicit: [merge] }), maxDepth: MOST_NESTING };

/** How much text the parser is given at once. */
const BATCH = 256 * 1024;

/** The documents of a YAML file. A long file is parsed piece by piece, so that it is never held whole as values. */
export function* yamlDocuments(text: string): Generator<SavedDocument> {
  // A directive belongs with the document after it, so a file that has one is not cut at its separators.
  if (/^%/m.test(text)) return yield* parseAt(text, 0, text.length).map((value) => ({ value }));
  const separator = /\n\ufeff?---(?=\s)/g;
  for (let start = 0; start < text.length;) {
    separator.lastIndex = start;
    const end = (separator.exec(text)?.index ?? text.length - 1) + 1;
    const list = end - start > BATCH ? longList(text, start, end) : undefined;
    yield* list ? [list] : parseAt(text, start, end).map((value) => ({ value }));
    start = end;
  }
}

/** A list as kubectl writes it: `items:` in the first column, then a dash for each item, with no anchors to share. */
function longList(text: string, start: number, end: number): SavedDocument | undefined {
  const source = text.slice(start, end);
  const heading = /^items: *\r?\n(?=( *)- )/m.exec(source);
  if (!heading || /[-:] &[\w-]+\s/.test(source)) return undefined;
  const first = heading.index + heading[0].length;
  const nextKey = /\n(?=[A-Za-z])/g;
  nextKey.lastIndex = first;
  const last = (nextKey.exec(source)?.index ?? source.length - 1) + 1;
  const around = [...parseAt(text, start, start + heading.index), ...parseAt(text, start + last, end)].filter(isRecord);

  function* items(dash: string): Generator<unknown> {
    for (let from = first; from < last;) {
      const cut = source.indexOf(dash, from + BATCH);
      const to = cut < 0 || cut >= last ? last : cut + 1;
      yield* parseAt(text, start + from, start + to).flat();
      from = to;
    }
  }
  return { value: Object.assign({}, ...around), items: items(`\n${heading[1] ?? ''}- `) };
}

function parseAt(text: string, start: number, end: number): unknown[] {
  // Files joined by `cat` have a byte order mark at each seam.
  const source = text.slice(start, end).replace(/^\ufeff/gm, '');
  let values: unknown[];
  try {
    values = jsYaml.loadAll(source, undefined, OPTIONS);
  } catch (error) {
    if (!(error instanceof jsYaml.YAMLException)) throw error;
    const offset = (error.mark as jsYaml.Mark | undefined)?.line ?? 0;
    throw new Malformed(reasonFor(error), lineAt(text, start) + offset);
  }
  if (source.includes('*') && !expandsWithin(values, 10 * source.length + 10_000)) {
    throw new Malformed('its YAML aliases expand beyond the limit on size or nesting', lineAt(text, start));
  }
  return values;
}

function reasonFor({ reason }: jsYaml.YAMLException): string {
  if (reason.includes('maxDepth')) return TOO_DEEP;
  if (reason === 'duplicated mapping key') return 'not valid YAML: a key appears twice. Put "---" between documents';
  // What a reason says of an alias or a tag goes on to quote it.
  return `not valid YAML: ${/^.*?\b(alias|tag)\b/.exec(reason)?.[0] ?? reason}`;
}

/** An alias costs the parser nothing, but whoever walks the result pays for it each time, or for ever. */
function expandsWithin(values: unknown[], budget: number): boolean {
  let left = budget;
  const fits = (value: unknown, depth: number): boolean =>
    --left >= 0 &&
    (typeof value !== 'object' ||
      value === null ||
      (depth <= MOST_NESTING && Object.values(value).every((child) => fits(child, depth + 1))));
  return fits(values, 0);
}
