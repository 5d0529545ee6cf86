import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';
import { runProgram } from '../../src/cli/program.ts';

export const BUILT = fileURLToPath(new URL('../../dist/interlock.js', import.meta.url));

/** So that no test can find a real cluster. */
export const NO_CLUSTER = { PATH: process.env.PATH, KUBECONFIG: '/nonexistent/kubeconfig' };

/** Runs the built program. */
export function spawned(args, env = {}) {
  return new Promise((resolve) => {
    execFile(process.execPath, [BUILT, ...args], { env: { ...NO_CLUSTER, ...env } }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

/** Runs a command line in this process, which is much quicker. A failure rejects. */
export async function inProcess(args, features) {
  const output = { stdout: '', stderr: '' };
  const spies = Object.keys(output).map((name) =>
    vi.spyOn(process[name], 'write').mockImplementation((text) => Boolean((output[name] += text))),
  );
  try {
    return { code: await runProgram(args, features), ...output };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

export async function jsonOf(args) {
  return JSON.parse((await inProcess([...args, '-o', 'json'])).stdout);
}

/** A folder that lasts for this test. Content other than text or bytes is written as JSON. */
export function folderOf(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'interlock-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    const raw = typeof content === 'string' || content instanceof Uint8Array;
    writeFileSync(join(folder, name), raw ? content : JSON.stringify(content, undefined, 2));
  }
  return folder;
}
