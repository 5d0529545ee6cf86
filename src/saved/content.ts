// What a file holds, told from its text without parsing it.
import { stripVTControlCharacters } from 'node:util';
import { apiKindOf, KIND_NAMES } from '../kube/kinds.ts';
import { DUMP_KIND } from './manifest.ts';

/** A part of a file: in a pasted session, what one command printed. */
export interface Section {
  /** The prompt and what was typed at it. */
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

const PROMPT = new RegExp(
  [
    String.raw`^(?:\$|❯|\[[^\]\n]{1,99}@[^\]\n]{1,99}\][$#]|[\w.-]{1,64}@\S{1,200} ?[$#]|\w{0,4}sh-[\d.]+[$#]|[/~]\S{0,99} [$#]|PS [^>\n]{1,200}>)(?: (?:.*\\\r?\n)*.*)?$`,
    // These signs also begin comments and quotations.
    String.raw`^[#%>+] .{0,200}\b(?:etcdctl|(?:kubectl|oc) .{0,200}\b(?:get|exec))\b(?:.*\\\r?\n)*.*$`,
  ].join('|'),
  'gm',
);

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
  for (const prompt of text.matchAll(PROMPT)) {
    yield { command, offset, text: text.slice(offset, prompt.index) };
    [command, offset] = [prompt[0], prompt.index + prompt[0].length];
  }
  yield { command, offset, text: text.slice(offset) };
}
