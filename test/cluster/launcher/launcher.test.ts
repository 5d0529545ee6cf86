import { spawn } from 'node:child_process';
import { readdirSync, readlinkSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test, vi } from 'vitest';
import { checkRequirements } from '../../../lab/cluster/machine/requirements.ts';
import { FIRST_ID } from '../../../lab/cluster/machine/sandbox.ts';
import { REPOSITORY } from '../../../lab/paths.ts';

const LAUNCHER = `
  import { Sandbox } from './lab/cluster/machine/sandbox.ts';
  process.umask(0o022);
  const sandbox = await Sandbox.start();
  await sandbox.run(['setsid', '--fork', 'sleep', '600']);
  console.log(sandbox.pid);`;

function namespaceOf(pid) {
  try {
    return readlinkSync(`/proc/${pid}/ns/user`);
  } catch {
    return undefined;
  }
}

test('a machine that cannot run the cluster is told all that it lacks', () => {
  const getuid = vi.spyOn(process, 'getuid').mockReturnValue(1000);
  onTestFinished(() => getuid.mockRestore());

  expect(() => checkRequirements(FIRST_ID)).toThrow(/The real cluster needs:.*- root, to map/s);
});

test('nothing in the sandbox outlives a launcher that is killed', async () => {
  checkRequirements(FIRST_ID);
  const node = ['--import=tsx', '--input-type=module', '--eval', LAUNCHER];
  const launcher = spawn(process.execPath, node, { cwd: REPOSITORY, stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => launcher.kill('SIGKILL'));
  const { value: pid } = await createInterface(launcher.stdout)[Symbol.asyncIterator]().next();
  const namespace = readlinkSync(`/proc/${pid}/ns/user`);
  const inside = () => readdirSync('/proc').filter((entry) => namespaceOf(entry) === namespace);
  expect(inside().length).toBeGreaterThan(3);

  launcher.kill('SIGKILL');

  await expect.poll(inside, { timeout: 10_000 }).toEqual([]);
}, 900_000);
