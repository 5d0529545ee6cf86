import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached, withScratch } from './cache.ts';
import { LabUnavailable, which } from './programs.ts';

export interface DebianPackages {
  release: 'bookworm' | 'trixie';
  packages: string[];
  /** Also everything that they depend on, down to the C library, so that the folder can serve as a root directory. */
  dependencies?: boolean;
}

const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';
const RELEASES = /^(bullseye|bookworm|trixie|forky|sid|(old|un)?stable|testing)$/;

/** The folder that holds `etcd` and `etcdctl` 3.5. They are Debian 13's, and run on Debian 12 too. */
export function etcd35Folder(): string {
  return join(fromDebian('etcd-3.5', { release: 'trixie', packages: ['etcd-server', 'etcd-client'] }), 'usr', 'bin');
}

/**
 * Unpacks Debian packages into one folder of the cache, once, and returns it. Nothing is installed, because a
 * package's scripts would start its daemon on this machine. It needs no root and leaves the machine's apt state alone.
 */
export function fromDebian(name: string, wanted: DebianPackages): string {
  return cached(name, wanted, (root) => {
    console.error(`Fetching ${wanted.packages.join(' ')} from Debian ${wanted.release} (once).`);
    for (const merged of ['bin', 'sbin', 'lib', 'lib64']) {
      mkdirSync(join(root, 'usr', merged), { recursive: true });
      symlinkSync(join('usr', merged), join(root, merged));
    }
    withScratch((scratch) => {
      for (const archive of download(wanted, scratch)) {
        const tar = 'tar --extract --keep-directory-symlink --no-same-owner --no-same-permissions --directory "$2"';
        call('bash', ['-o', 'pipefail', '-c', `umask 022; dpkg-deb --fsys-tarfile "$1" | ${tar}`, '-', archive, root]);
      }
    });
  });
}

function download({ release, packages, dependencies }: DebianPackages, scratch: string): string[] {
  const archives = join(scratch, 'archives');
  for (const folder of [archives, join(scratch, 'lists')]) mkdirSync(join(folder, 'partial'), { recursive: true });
  writeFileSync(join(scratch, 'sources.list'), `deb [signed-by=${KEYRING}] ${mirror()} ${release} main\n`);
  // With an empty status file, apt takes nothing to be installed.
  writeFileSync(join(scratch, 'status'), '');
  writeFileSync(join(scratch, 'apt.conf'), '#clear APT::Update;\n');
  const settings = Object.entries({
    'Dir::Etc::SourceList': join(scratch, 'sources.list'),
    'Dir::Etc::SourceParts': '-',
    'Dir::State': scratch,
    'Dir::State::status': join(scratch, 'status'),
    'Dir::Cache': scratch,
    'Acquire::Languages': 'none',
    'Acquire::Retries': '3',
  }).flatMap(([key, value]) => ['-o', `${key}=${value}`]);
  const apt = (...args: string[]): string =>
    call('apt-get', ['-qq', '-c', join(scratch, 'apt.conf'), ...settings, ...args], archives);

  apt('update', '--error-on=any');
  if (dependencies) apt('install', '--download-only', '--no-install-recommends', ...packages);
  else apt('download', ...packages);
  return readdirSync(archives)
    .filter((file) => file.endsWith('.deb'))
    .map((file) => join(archives, file));
}

/** The Debian archive that this machine's apt is set to. */
function mirror(): string {
  const sources = call('apt-get', ['indextargets', '--no-release-info', '--format', '$(RELEASE) $(REPO_URI)']);
  const [, address] = sources
    .split('\n')
    .map((line) => line.split(' '))
    .find(([release = '']) => RELEASES.test(release)) ?? [undefined, undefined];
  if (!address) throw new LabUnavailable("None of apt's sources is a Debian archive. Use a Debian machine or VM.");
  return address;
}

function call(program: string, args: string[], cwd?: string): string {
  if (!which(program)) throw new LabUnavailable(`${program} is missing. Use a Debian machine or VM.`);
  const { status, stdout, stderr } = spawnSync(program, args, { cwd, encoding: 'utf8' });
  if (status !== 0) throw new LabUnavailable(`Debian's packages could not be fetched: ${stderr.trim()}`);
  return stdout;
}
