import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { causeOf } from '../../base/errors.ts';
import { JobFailure } from '../../features/maintenance/index.ts';

const KILL_AFTER_MS = 10_000;

/** Runs it in a process group of its own, so that `signal` ends whatever it has started too. */
export async function runCommand(words: readonly string[], stdout: 1 | 2, signal?: AbortSignal): Promise<void> {
  const [program = '', ...args] = words;
  signal?.throwIfAborted();
  const child = spawn(program, args, { stdio: ['ignore', stdout, 2], detached: true });
  const kill = (name: NodeJS.Signals): void => {
    try {
      if (child.pid) process.kill(-child.pid, name);
    } catch {
      // The whole group has ended.
    }
  };
  const end = (): void => {
    kill('SIGTERM');
    setTimeout(kill, KILL_AFTER_MS, 'SIGKILL').unref();
  };
  signal?.addEventListener('abort', end);
  const exited = once(child, 'exit').finally(() => signal?.removeEventListener('abort', end));
  const [code, by] = (await exited.catch((error: unknown) => {
    throw new JobFailure(`cannot run "${program}": ${causeOf(error)}`);
  })) as [number | null, string | null];
  if (signal?.aborted) kill('SIGKILL');
  signal?.throwIfAborted();
  if (code !== 0) throw new JobFailure(`"${program}" ${code === null ? `was ended by ${by}` : `exited with ${code}`}`);
}
