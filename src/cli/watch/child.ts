import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { causeOf, InputError } from '../../base/errors.ts';

const SIGNALS = ['SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGHUP'] as const;
const FROM_KEYBOARD: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];

/** Runs a command on this process's own input and output, and resolves with its exit code as a shell reports it. */
export async function runChild([program = '', ...args]: readonly string[]): Promise<number> {
  const onTerminal = process.stdin.isTTY || process.stderr.isTTY;
  // A terminal has sent its own signals to the command already, and many programs take a second one as "abort now".
  const passOn = (signal: NodeJS.Signals): unknown =>
    (onTerminal && FROM_KEYBOARD.includes(signal)) || child.kill(signal);
  // First, or a signal that came as the command started would leave it running alone.
  for (const signal of SIGNALS) process.on(signal, passOn);
  const child = spawn(program, args, { stdio: 'inherit' });
  try {
    const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return code ?? 128 + constants.signals[signal];
  } catch (error) {
    throw new InputError(`cannot run "${program}": ${causeOf(error)}`);
  } finally {
    for (const signal of SIGNALS) process.off(signal, passOn);
  }
}
