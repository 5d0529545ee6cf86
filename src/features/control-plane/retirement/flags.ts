// The flags in an API server's manifest. An edit leaves every other byte as it was.
import { isDeepStrictEqual } from 'node:util';
import { isNode, isSeq, parseDocument } from 'yaml';
import * as z from 'zod';
import { loadDocument } from '../../../kube/objects/documents.ts';
import { splice } from '../../../kube/objects/splice.ts';

const words = z.array(z.coerce.string()).default([]);
const podSchema = z.object({
  spec: z.object({ containers: z.array(z.object({ name: z.string(), command: words, args: words })) }),
});

type Path = (string | number)[];

/** A word of the API server's command line, and where the manifest has it. */
interface Word {
  text: string;
  path: Path;
}

export function flagIn(manifest: string, name: string): string | undefined {
  const word = wordFor(commandLineIn(manifest), name);
  return word?.text.slice(`--${name}=`.length);
}

export function withFlag(manifest: string, name: string, value: string): string {
  const commandLine = commandLineIn(manifest);
  const word = wordFor(commandLine, name);
  const text = `--${name}=${value}`;
  const edited = word
    ? splice(manifest, { path: word.path, value: word.text }, text)
    : append(manifest, commandLine, text);
  if (edited === undefined) throw new Error(`--${name} cannot be set without changing more of kube-apiserver.yaml`);
  return edited;
}

function commandLineIn(manifest: string): Word[] {
  const { containers } = podSchema.parse(loadDocument(manifest)).spec;
  const index = containers.findIndex(({ name }) => name === 'kube-apiserver');
  const container = containers[index];
  if (!container) throw new Error('kube-apiserver.yaml has no container named kube-apiserver');
  return (['command', 'args'] as const).flatMap((list) =>
    container[list].map((text, at) => ({ text, path: ['spec', 'containers', index, list, at] })),
  );
}

/** A flag that takes a list adds up its occurrences, so changing one of several would not replace its value. */
function wordFor(commandLine: readonly Word[], name: string): Word | undefined {
  const [word, ...more] = commandLine.filter(({ text }) => text === `--${name}` || text.startsWith(`--${name}=`));
  if (more.length > 0 || word?.text === `--${name}`) {
    throw new Error(`kube-apiserver.yaml must give --${name} once, as --${name}=VALUE`);
  }
  return word;
}

/** After the last word, in the style of its list. */
function append(manifest: string, commandLine: readonly Word[], text: string): string | undefined {
  const path = commandLine.at(-1)?.path ?? [];
  const document = parseDocument(manifest, { uniqueKeys: false });
  const list = document.getIn(path.slice(0, -1), true);
  const last = document.getIn(path, true);
  if (!isSeq(list) || !isNode(last) || !last.range) return undefined;
  const [start, end] = last.range;

  let edited: string;
  if (list.flow) {
    edited = `${manifest.slice(0, end)}, ${JSON.stringify(text)}${manifest.slice(end)}`;
  } else {
    const dash = manifest.slice(manifest.lastIndexOf('\n', start) + 1, start);
    const lineEnd = end + manifest.slice(end).search(/\r?\n|$/);
    const newline = manifest.includes('\r\n') ? '\r\n' : '\n';
    edited = manifest.slice(0, lineEnd) + newline + dash + text + manifest.slice(lineEnd);
  }
  const expected = [...commandLine.map((word) => word.text), text];
  const found = commandLineIn(edited).map((word) => word.text);
  return isDeepStrictEqual(found, expected) ? edited : undefined;
}
