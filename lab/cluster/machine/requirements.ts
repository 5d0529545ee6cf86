import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { release, totalmem } from 'node:os';
import { join } from 'node:path';
import { REPOSITORY } from '../../paths.ts';
import { LabUnavailable, which } from '../../programs.ts';

const TOOLS = {
  'apt-get': 'apt',
  buildah: 'buildah',
  findmnt: 'util-linux',
  flock: 'util-linux',
  mount: 'mount',
  nsenter: 'util-linux',
  setpriv: 'util-linux',
  unshare: 'util-linux',
};
const MEMORY_GIB = 12;

/** Throws LabUnavailable with all that is missing, before anything is downloaded. */
export function checkRequirements(unprivilegedId: number): void {
  const missing = whatIsMissing(unprivilegedId);
  if (missing.length > 0) throw new LabUnavailable(['The real cluster needs:', ...missing].join('\n- '));
}

function whatIsMissing(id: number): string[] {
  if (process.platform !== 'linux' || process.arch !== 'x64') {
    return [`Linux on x64, and this is ${process.platform} on ${process.arch}. Use a Debian VM.`];
  }
  const missing = Object.entries(TOOLS)
    .filter(([tool]) => !which(tool))
    .map(([tool, debianPackage]) => `${tool}: apt-get install ${debianPackage}`);
  if (process.getuid?.() !== 0) {
    missing.push('root, to map its users to unprivileged ids and to keep it from writing to cgroups.');
  } else if (missing.length === 0) {
    const user = ['setpriv', `--reuid=${id}`, `--regid=${id}`, '--clear-groups', 'unshare', '--user', '--net', 'true'];
    const { status, stderr } = spawnSync('unshare', ['--mount', ...user], { encoding: 'utf8' });
    if (status !== 0) missing.push(`user namespaces, which are not allowed here (${stderr.trim()}).`);
  }
  const [major = 0, minor = 0] = release().split('.').map(parseFloat);
  if (major < 6 || (major === 6 && minor < 6)) {
    missing.push(`Linux 6.6 or later, for overlays on a tmpfs in a user namespace. This is ${release()}.`);
  }
  if (totalmem() < MEMORY_GIB * 2 ** 30)
    missing.push(`${MEMORY_GIB} GiB of memory, which also holds the hosts' disks.`);
  if ((statSync(join(REPOSITORY, 'node_modules', 'vitest')).mode & 0o005) !== 0o005) {
    missing.push('to read node_modules as another user: chmod -R o+rX node_modules');
  }
  return missing;
}
