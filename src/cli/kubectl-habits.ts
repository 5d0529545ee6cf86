import type { Command } from 'commander';
import { InputError } from '../base/errors.ts';

/** Rewrites a command line where kubectl's habits and commander's differ. */
export function asKubectlReads(program: Command, argv: readonly string[]): string[] {
  // What follows is another program's.
  const end = argv.indexOf('--');
  if (end >= 0) return [...asKubectlReads(program, argv.slice(0, end)), ...argv.slice(end)];
  const takingValue = new Set(
    [program, ...program.commands]
      .flatMap(({ options }) => options)
      .flatMap(({ required, long, short }) => (required ? [long ?? [], short ?? []].flat() : [])),
  );
  // A bare --wait does not take the target that follows it for its value.
  const words = argv.map((word, index) => (word === '--wait' && !/^\d/.test(argv[index + 1] ?? '') ? '--wait=' : word));
  // A command's flags may come before its name.
  const at = words.findIndex((word, index) => /^[a-z]/i.test(word) && !takingValue.has(words[index - 1] ?? ''));
  if (at >= 0) return [...words.slice(at, at + 1), ...words.toSpliced(at, 1)];
  if (words.some((word) => /^(-h|--help|-V|--version)$/.test(word))) return words;
  throw new InputError('no command given. Try "interlock check", or "interlock --help" for all of them');
}
