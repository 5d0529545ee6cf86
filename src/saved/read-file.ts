import type { Collector, Origin } from './collector.ts';
import {
  beginsWithStoredObjects,
  isOfReadKind,
  isProse,
  isTemplate,
  KUBECTL_NOISE,
  mayHoldObjects,
  sectionsOf,
  showsCommand,
  startsAsJson,
  withoutDecoration,
} from './content.ts';
import { isRecord, type SavedDocument } from './document.ts';
import { jsonDocumentAt, jsonDocuments } from './json.ts';
import { lineAt, Malformed } from './limits.ts';
import { isLog, startOfLog, withoutLogLines } from './logs.ts';
import { yamlDocuments } from './yaml.ts';

const UNCLEAR = "it seems to quote etcdctl's output, in a form that cannot be read";
const QUOTED = 'it quotes objects among other text';

/** The outcomes that may hide evidence, which a report must admit. */
export const DOUBTS = [
  { cause: UNCLEAR, remedy: 'Save what etcdctl itself prints, best with -w json.' },
  { cause: QUOTED, remedy: 'If they are of this cluster, save them in a file of their own.' },
];

/** What became of each section of a file. If none was used, the first in this order says why. */
const OUTCOMES = [
  UNCLEAR,
  QUOTED,
  'used',
  'a log',
  'a template, not a saved object',
  'it does not parse, and is of no kind that the rules read',
  'nothing that the rules read',
] as const;
export type FileOutcome = (typeof OUTCOMES)[number];

/** Why a long file is not worth reading, going by its start. etcdctl's output is never long. */
export function reasonToSkip(start: string): FileOutcome | undefined {
  const text = withoutDecoration(start);
  const [beforeAnyCommand] = sectionsOf(text);
  if (isLog(beforeAnyCommand?.text ?? text)) return 'a log';
  return mayHoldObjects(text) || showsCommand(text) ? undefined : 'nothing that the rules read';
}

/** Adds a file's content. Throws Malformed if it is broken and of a kind that the rules read. */
export function readContent(content: string, savedAt: number, collector: Collector): Set<FileOutcome> {
  const text = withoutDecoration(content);
  const outcomes = new Set<FileOutcome>();
  for (const section of sectionsOf(text)) {
    try {
      const origin = { command: section.command, savedAt };
      for (const outcome of readSection(section.text, origin, collector)) outcomes.add(outcome);
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      throw new Malformed(error.message, lineAt(text, section.offset) + error.line - 1);
    }
  }
  return new Set(OUTCOMES.filter((outcome) => outcomes.has(outcome)));
}

function readSection(text: string, origin: Origin, collector: Collector): FileOutcome[] {
  const logAt = startOfLog(text);
  if (logAt === undefined) {
    return mayHoldObjects(text) ? readObjects(text, origin, collector) : readOutput(text, origin, collector);
  }
  // People paste a log under what kubectl or etcdctl printed.
  const above = text.slice(0, logAt);
  if (!beginsWithStoredObjects(above)) return [...readOutput(withoutLogLines(text), origin, collector), 'a log'];
  const below = readOutput(withoutLogLines(text.slice(logAt)), origin, collector);
  try {
    // More objects may follow the log's lines, so the report must admit the doubt.
    return [...readObjects(above, origin, collector), ...below, QUOTED];
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    return [...below, QUOTED];
  }
}

function readObjects(section: string, origin: Origin, collector: Collector): FileOutcome[] {
  if (isTemplate(section)) return ['a template, not a saved object'];
  // In kubectl's output only a document's own top level starts in the first column.
  let mixed = false;
  const isOutput = (line: string): boolean => collector.output.recognises(line);
  const text = section.replace(/^(?:[^\s{}[\]-]|\{"level":).*/gm, (line) => {
    mixed ||= isOutput(line);
    return isOutput(line) || KUBECTL_NOISE.test(line) ? '' : line;
  });
  let used = false;
  const collect = (documents: Iterable<SavedDocument>): void => {
    for (const document of documents) {
      const added = collector.add(document, origin);
      used ||= added;
      if (added && isCutShort(document)) {
        throw new Malformed('the list ends too early', lineAt(text, text.trimEnd().length));
      }
    }
  };
  try {
    parse(text, collect);
  } catch (error) {
    if (!(error instanceof Malformed) || used) throw error;
    if (isOfReadKind(text) && !isProse(text)) throw error;
    const why = isOfReadKind(text) ? QUOTED : 'it does not parse, and is of no kind that the rules read';
    return [...readOutput(section, origin, collector), why];
  }
  if (mixed) {
    const output = section.replace(/^.+/gm, (line) => (/^\S/.test(line) && isOutput(line) ? line : ''));
    used = collector.output.addText(output, origin).read || used;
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
function readOutput(text: string, origin: Origin, collector: Collector): FileOutcome[] {
  const { output } = collector;
  const opening = /^[ \t]*(?=\[\s*\{\s*"|\{\s*")/gm;
  let [used, rest, from] = [false, '', 0];
  for (let found = opening.exec(text); found; found = opening.exec(text)) {
    const start = found.index + found[0].length;
    opening.lastIndex = start + 1;
    if (!output.opensDocument(text.slice(start, start + 200))) continue;
    const { document, end } = jsonDocumentAt(text, start);
    if (!output.add(document.exact?.() ?? document.value, origin)) continue;
    used = true;
    rest += text.slice(from, start) + text.slice(start, end).replace(/[^\n]+/g, '');
    opening.lastIndex = from = end;
  }
  const { read, unclear } = output.addText(rest + text.slice(from), origin);
  return [used || read ? 'used' : 'nothing that the rules read', ...(unclear ? ([UNCLEAR] as const) : [])];
}
