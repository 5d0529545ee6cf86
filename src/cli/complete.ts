import type { Command, Option } from 'commander';
import { type Features, ruleIdsOf } from '../engine/features.ts';
import { print } from './output.ts';

/** Cobra's directives, which kubectl expects on the last line of a plugin's completions. */
const DIRECTIVES = { files: ':0', words: ':4', prefixes: ':6' };

/** Prints what could come next. The last of `words` is the one being typed. */
export async function complete(program: Command, words: string[], features: Features): Promise<number> {
  const typed = words.at(-1) ?? '';
  const candidates = await candidatesFor(program, words.slice(0, -1), typed, features);
  // A shell inserts a completion unquoted, and a saved cluster's names can hold anything.
  const matching = candidates?.filter((word) => word.startsWith(typed) && /^[\w./-]+$/.test(word)).sort() ?? [];
  const kind = matching.some((word) => word.endsWith('/')) ? 'prefixes' : 'words';
  print([...matching, DIRECTIVES[candidates ? kind : 'files']]);
  return 0;
}

/** Undefined where a file or folder goes. */
async function candidatesFor(
  program: Command,
  before: string[],
  typed: string,
  features: Features,
): Promise<readonly string[] | undefined> {
  const optionsOf = (command: Command | undefined): Option[] => [...(command?.options ?? []), ...program.options];
  let command: Command | undefined;
  let pending: Option | undefined;
  const values: Record<string, string> = {};
  const operands: string[] = [];
  for (const word of before) {
    if (pending) {
      values[pending.attributeName()] = word;
      pending = undefined;
    } else if (word.startsWith('-')) {
      const [flag, value] = word.split(/=(.*)/);
      const option = optionsOf(command).find(({ long, short }) => flag === long || flag === short);
      if (option && value !== undefined) values[option.attributeName()] = value;
      else if (option?.required) pending = option;
    } else if (command) {
      operands.push(word);
    } else {
      command = program.commands.find((one) => one.name() === word);
    }
  }
  if (pending?.long === '--rule') return ruleIdsOf(features);
  if (pending) return /<(file|dir)>/.test(pending.flags) ? undefined : (pending.argChoices ?? []);
  if (typed.startsWith('-')) return [...optionsOf(command).flatMap(({ long }) => long ?? []), '--help'];
  if (!command) return program.commands.map((one) => one.name());
  if (operands.length > 0) return [];
  switch (command.registeredArguments[0]?.name()) {
    case 'rule':
      return ruleIdsOf(features);
    case 'shell':
      return ['bash', 'fish', 'kubectl', 'zsh'];
    case 'target':
      if (!typed.includes('/')) return ['machine/', 'node/', 'pod/'];
      return (await import('./complete-target.ts')).targetsLike(typed, values, features).catch(() => []);
    case undefined:
      return [];
    default:
      return undefined;
  }
}
