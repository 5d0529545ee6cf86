// What a file holds, told from its text without parsing it.
import { stripVTControlCharacters } from 'node:util';
import { apiKindOf, KIND_NAMES } from '../kube/kinds.ts';
import { isLog } from './logs.ts';
import { DUMP_KIND } from './manifest.ts';

/** A part of a file: in a pasted session, what one command printed. */
export interface Section {
  /** The line on which it was typed. */
  command: string;
  text: string;
  /** Where `text` starts in the file. */
  offset: number;
}

const READ_KINDS = [...new Set(KIND_NAMES.map(apiKindOf))].join('|');
const key = (name: string): string => `["']?${name}["']?\\s*:\\s*["']?`;

/** An object's own kind is followed by its metadata. One that it refers to, as an Event does, is followed by a name. */
const OWN_KIND = new RegExp(
  [
    `${key('kind')}(?:(?:${READ_KINDS})List|${DUMP_KIND})\\b`,
    `(?:^|\\n)(?:- )?kind: *(?:${READ_KINDS})\\s`,
    `${key('kind')}(?:${READ_KINDS})["']?[\\s,]*(?:${key('apiVersion')}[\\w./]+["']?[\\s,]*)?(?:["']?metadata\\b|$)`,
    // Nodes and pods that were saved without a kind.
    `${key('kubeletVersion')}v\\d`,
    `${key('hostIP')}[\\da-f]`,
  ].join('|'),
);
/** A List that broke before any item showed its kind could be of anything. */
const BARE_LIST = new RegExp(`${key('kind')}List\\b`);
const OTHER_KIND = new RegExp(`${key('kind')}(?!List\\b)[A-Z]`);
const METADATA = /\bmetadata["']?\s*:/;
const TEMPLATE_ACTION = /\{\{-?\s*(?:[.$]|(?:if|range|with|end|include|template|define|toYaml)\b)/;
const STORED = /\b(?:resourceVersion|uid)["']?\s*:/;

/**
 * A line that runs etcdctl or kubectl, behind any prompt or none. Only that line shows whether etcdctl was given
 * `--cluster`. A value in JSON or YAML may name a command too, but is indented or comes after a quoted key.
 */
const COMMAND =
  /^(?![\s-])(?:(?!":).){0,300}?\b(?:etcdctl (?=.*\\\r?$|.*\b(?:member|endpoint|alarm) )|(?:kubectl|oc) (?=.{0,200}\b(?:get|logs) ))(?:.*\\\r?\n)*.*$/gm;

/** How a line of YAML or JSON may begin in the first column. */
const STRUCTURE = /^(?:[\s#%{}\],"'&-]|\.\.\.|\[\s*(?:[{"]|$)|[\w./-]+:(?:\s|$))/;
const MOST_STRAY_LINES = 2;
const MOST_STRAY_NULS = 8;

/** What kubectl writes to stderr, which `2>&1` and a terminal mix with its output. */
export const KUBECTL_NOISE =
  /^(?:Warning: |Error from server\b|error: |[IWE]\d{4} \d\d:|No resources found|Defaulted container |Cluster info dumped |```)/;

/** Whether it holds objects that rules read, even if it is too broken to parse. */
export function isOfReadKind(text: string): boolean {
  return OWN_KIND.test(text) || (BARE_LIST.test(text) && !OTHER_KIND.test(text));
}

export function mayHoldObjects(text: string): boolean {
  return METADATA.test(text) || isOfReadKind(text);
}

/** A chart's template names kinds, but no API server has stored it. */
export function isTemplate(text: string): boolean {
  return !STORED.test(text) && !startsAsJson(text) && TEMPLATE_ACTION.test(text);
}

/** It begins with prose, as a README or a plain log does. Stored objects under a title are still saved objects. */
export function isProse(text: string): boolean {
  const lines = text.match(/^.*\S/gm) ?? [];
  const isStray = (line: string): boolean => !STRUCTURE.test(line);
  if (!isStray(lines[0] ?? ' ')) return false;
  return !STORED.test(text) || lines.filter(isStray).length > MOST_STRAY_LINES;
}

/** A terminal's recording may hold a few NULs, and a file that a crash cut short may end in many. */
export function isBinary(start: string): boolean {
  if (!start.includes('\0')) return false;
  const isText = !start.includes('\ufffd') && start.split('\0', MOST_STRAY_NULS + 2).length <= MOST_STRAY_NULS + 1;
  // A snapshot of etcd holds objects too, but does not begin with one.
  return !isText && (!isOfReadKind(start) || isProse(start));
}

export function beginsWithStoredObjects(text: string): boolean {
  return STORED.test(text) && !isProse(text);
}

export function showsCommand(text: string): boolean {
  return !commandsIn(text).next().done;
}

export function startsAsJson(text: string): boolean {
  return /^\s*(?:\[\s*)?\{\s*"/.test(text);
}

/** Without a terminal's colours, and without the pods' logs of `kubectl cluster-info dump`. Lines keep their numbers. */
export function withoutDecoration(text: string): string {
  const uncoloured = text.includes('\x1b') ? stripVTControlCharacters(text) : text;
  // A terminal inside another doubles each carriage return, and some leave out the line feed.
  const plain = /\r(?!\n)/.test(text) ? uncoloured.replace(/\r{1,9}\n?/g, '\n') : uncoloured;
  return plain.replace(/^==== START logs for container [^]*?(?:==== END logs for container .*|$(?![^]))/gm, (log) =>
    log.replace(/[^\n]+/g, ''),
  );
}

export function* sectionsOf(text: string): Generator<Section> {
  let [command, offset] = ['', 0];
  for (const next of commandsIn(text)) {
    yield { command, offset, text: text.slice(offset, next.index) };
    [command, offset] = [next[0], next.index + next[0].length];
  }
  yield { command, offset, text: text.slice(offset) };
}

function* commandsIn(text: string): Generator<RegExpExecArray> {
  if (!/\b(?:etcdctl|kubectl|oc) /.test(text)) return;
  for (const match of text.matchAll(COMMAND)) {
    if (!isLog(match[0])) yield match;
  }
}
