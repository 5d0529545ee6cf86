import type { Collector } from './collector.ts';
import {
  isOfReadKind,
  isTemplate,
  KUBECTL_NOISE,
  mayHoldObjects,
  type Section,
  sectionsOf,
  startsAsJson,
  withoutDecoration,
} from './content.ts';
import { isRecord, type SavedDocument } from './document.ts';
import { jsonDocumentAt, jsonDocuments } from './json.ts';
import { lineAt, Malformed } from './limits.ts';
import { yamlDocuments } from './yaml.ts';

export const UNCLEAR = "it seems to quote etcdctl's output, in a form that cannot be read";

/** What became of each section of a file. If none was used, the first in this order says why. */
const OUTCOMES = [
  UNCLEAR,
  'used',
  'a template, not a saved object',
  'it does not parse, and is of no kind that the rules read',
  'nothing that the rules read',
] as const;
export type FileOutcome = (typeof OUTCOMES)[number];

/** Adds a file's content. Throws Malformed if it is broken and of a kind that the rules read. */
export function readContent(content: string, collector: Collector): Set<FileOutcome> {
  const text = withoutDecoration(content);
  const outcomes = new Set<FileOutcome>();
  for (const section of sectionsOf(text)) {
    try {
      const read = mayHoldObjects(section.text) ? readObjects : readOutput;
      for (const outcome of read(section, collector)) outcomes.add(outcome);
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      throw new Malformed(error.message, lineAt(text, section.offset) + error.line - 1);
    }
  }
  return new Set(OUTCOMES.filter((outcome) => outcomes.has(outcome)));
}

function readObjects(section: Section, collector: Collector): FileOutcome[] {
  if (isTemplate(section.text)) return ['a template, not a saved object'];
  // In kubectl's output only a document's own top level starts in the first column.
  let mixed = false;
  const isOutput = (line: string): boolean => collector.output.recognises(line);
  const text = section.text.replace(/^(?:[^\s{}[\]-]|\{"level":).*/gm, (line) => {
    mixed ||= isOutput(line);
    return isOutput(line) || KUBECTL_NOISE.test(line) ? '' : line;
  });
  let used = false;
  const collect = (documents: Iterable<SavedDocument>): void => {
    for (const document of documents) {
      const added = collector.add(document);
      used ||= added;
      if (added && isCutShort(document)) {
        throw new Malformed('the list ends too early', lineAt(text, text.trimEnd().length));
      }
    }
  };
  try {
    parse(text, collect);
  } catch (error) {
    if (!(error instanceof Malformed) || used || isOfReadKind(text)) throw error;
    return [...readOutput(section, collector), 'it does not parse, and is of no kind that the rules read'];
  }
  if (mixed) {
    const output = section.text.replace(/^.+/gm, (line) => (/^\S/.test(line) && isOutput(line) ? line : ''));
    used = collector.output.addText(output, section.command).read || used;
  }
  return [used ? 'used' : 'nothing that the rules read'];
}

/** kubectl writes a List's kind after its items, and YAML that stops between two lines still parses. */
function isCutShort({ value, items }: SavedDocument): boolean {
  return (
    isRecord(value) &&
    Boolean(items ?? value.items) &&
    'apiVersion' in value &&
    !('kind' in value || 'metadata' in value)
  );
}

/** What starts like JSON may be YAML: its flow style, or JSON documents with separators. */
function parse(text: string, collect: (documents: Iterable<SavedDocument>) => void): void {
  if (!/^\s*[[{]/.test(text)) return collect(yamlDocuments(text));
  try {
    collect(jsonDocuments(text));
  } catch (error) {
    const isJson = startsAsJson(text) && !/^---/m.test(text);
    if (!(error instanceof Malformed) || isJson) throw error;
    collect(yamlDocuments(text));
  }
}

/** Another program's output: lines of text, with JSON documents anywhere among them. */
function readOutput({ text, command }: Section, collector: Collector): FileOutcome[] {
  const { output } = collector;
  const opening = /^[ \t]*(?=\[\s*\{\s*"|\{\s*")/gm;
  let [used, rest, from] = [false, '', 0];
  for (let found = opening.exec(text); found; found = opening.exec(text)) {
    const start = found.index + found[0].length;
    opening.lastIndex = start + 1;
    if (!output.opensDocument(text.slice(start, start + 200))) continue;
    const { document, end } = jsonDocumentAt(text, start);
    if (!output.add(document.exact?.() ?? document.value, command)) continue;
    used = true;
    rest += text.slice(from, start) + text.slice(start, end).replace(/[^\n]+/g, '');
    opening.lastIndex = from = end;
  }
  const { read, unclear } = output.addText(rest + text.slice(from), command);
  return [used || read ? 'used' : 'nothing that the rules read', ...(unclear ? ([UNCLEAR] as const) : [])];
}
