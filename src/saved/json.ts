import { parse as parseLossless } from 'lossless-json';
import { causeOf } from '../base/errors.ts';
import type { SavedDocument } from './document.ts';
import { lineAt, Malformed, MOST_NESTING, TOO_DEEP } from './limits.ts';

interface Extent {
  end: number;
  /** The brackets of the top-level `items` array and the commas between them. */
  cuts: number[];
}

/** The values of a JSON file. There may be several in a row, as `>>` and `jq` leave them. */
export function* jsonDocuments(text: string): Generator<SavedDocument> {
  const nonBlank = /[^\s]/g;
  for (let found = nonBlank.exec(text); found; found = nonBlank.exec(text)) {
    const { document, end } = jsonDocumentAt(text, found.index);
    nonBlank.lastIndex = end;
    yield document;
  }
}

export function jsonDocumentAt(text: string, start: number): { document: SavedDocument; end: number } {
  const { end, cuts } = measure(text, start);
  const [open, close] = [cuts[0], cuts.at(-1)];
  const document =
    open === undefined || close === undefined || text[close] !== ']'
      ? { value: parseAt(text, start, end), exact: () => parseExactly(text.slice(start, end)) }
      : { value: parseAt(text, start, end, [open + 1, close]), items: itemsBetween(text, cuts) };
  return { document, end };
}

function* itemsBetween(text: string, cuts: number[]): Generator<unknown> {
  for (let index = 1; index < cuts.length; index++) {
    const [start, end] = [(cuts[index - 1] ?? 0) + 1, cuts[index] ?? 0];
    if (cuts.length > 2 || text.slice(start, end).trim()) yield parseAt(text, start, end);
  }
}

/** Finds where the value at `start` ends by its brackets alone. Whether it is valid is for the parser to say. */
function measure(text: string, start: number): Extent {
  const cuts: number[] = [];
  let depth = 0;
  let lastString = -1;
  let inItems = false;
  for (let at = start; at < text.length; at++) {
    const character = text[at];
    if (character === ' ') continue;
    if (character === '"') {
      lastString = at;
      at = endOfString(text, at);
    } else if (character === '{' || character === '[') {
      if (++depth > MOST_NESTING) throw new Malformed(TOO_DEEP, lineAt(text, at));
      if (depth === 2 && character === '[' && cuts.length === 0 && text[start] === '{') {
        inItems = text.startsWith('"items"', lastString);
        if (inItems) cuts.push(at);
      }
    } else if (character === '}' || character === ']') {
      if (inItems && depth === 2) {
        cuts.push(at);
        inItems = false;
      }
      if (--depth <= 0) return { end: at + 1, cuts };
    } else if (character === ',' && inItems && depth === 2) {
      cuts.push(at);
    }
  }
  if (depth === 0) return { end: text.length, cuts };
  // A slip in the middle leaves brackets open too, and its own line is the more useful.
  throw faultIn(text, inItems && cuts.length > 1 ? (cuts.at(-1) ?? 0) + 1 : start, text.length);
}

function endOfString(text: string, open: number): number {
  for (let at = text.indexOf('"', open + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let escapes = 0;
    while (text[at - 1 - escapes] === '\\') escapes++;
    if (escapes % 2 === 0) return at;
  }
  return text.length;
}

function parseAt(text: string, start: number, end: number, omit?: [number, number]): unknown {
  try {
    return JSON.parse(omit ? text.slice(start, omit[0]) + text.slice(omit[1], end) : text.slice(start, end));
  } catch {
    throw faultIn(text, start, end);
  }
}

/** With an integer that a number cannot hold as a `bigint`. */
export function parseExactly(source: string): unknown {
  const parseNumber = (digits: string): number | bigint =>
    /^-?\d{16,20}$/.test(digits) && !Number.isSafeInteger(Number(digits)) ? BigInt(digits) : Number(digits);
  return parseLossless(source, undefined, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

/** Node's own parser does not always give a position, and quotes the text instead. */
function faultIn(text: string, start: number, end: number): Malformed {
  let at = end;
  try {
    parseExactly(text.slice(start, end));
  } catch (error) {
    at = start + Number(/at position (\d+)$/.exec(causeOf(error))?.[1] ?? 0);
  }
  const last = text.trimEnd().length;
  return at >= last
    ? new Malformed('not valid JSON: the file ends too early', lineAt(text, last))
    : new Malformed('not valid JSON', lineAt(text, at));
}
