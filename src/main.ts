#!/usr/bin/env node
// Before @peculiar/x509, which the bundler moves into a chunk that runs ahead of its importers' own imports.
import 'reflect-metadata';
import { CommanderError } from 'commander';
import { causeOf, codeOf } from './base/errors.ts';
import { printable } from './base/text.ts';
import { runProgram } from './cli/program.ts';
import { POD_PROGRAMS } from './features/control-plane/pod-programs.ts';
import { PROBE_PROGRAMS } from './features/maintenance/watch/pod-programs.ts';

// A reader that has seen enough, such as `head`, is no failure, and must not change a verdict's exit code.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') process.exit(fail(error));
  });
}

/** Exit codes 1, 3 and 4 are verdicts, so every failure to reach one is 2. */
function fail(error: unknown): number {
  if (error instanceof CommanderError && error.exitCode === 0) return 0;
  // Commander has printed the help in place of a message.
  if (codeOf(error) === 'commander.help') return 2;
  process.stderr.write(`interlock: ${printable(causeOf(error).replace(/^error: /, ''))}\n`);
  return 2;
}

/** Nothing left open may keep it alive. gRPC, for one, cannot close a connection to a frozen etcd member. */
function exit(code: number): void {
  process.stdout.write('', () => process.stderr.write('', () => process.exit(code)));
}

async function run(argv: string[]): Promise<number> {
  const [first = '', ...rest] = argv;
  const inPod = new Map([...POD_PROGRAMS, ...PROBE_PROGRAMS]).get(first);
  if (!inPod) return runProgram(argv);
  await inPod(rest);
  return 0;
}

const argv = process.argv.slice(2);
// Node would exit 1, which a script takes for `deny`. A crash of the server keeps its stack trace, for the log.
if (!argv.includes('serve')) process.on('uncaughtException', (error) => process.exit(fail(error)));

// The single executable is CommonJS, which has no top-level await. A command that never settles must not exit 0.
process.exitCode = 2;
void run(argv).catch(fail).then(exit);
