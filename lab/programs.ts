import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';

/** This machine cannot run a lab. The message says what to install or change. */
export class LabUnavailable extends Error {}

const PROGRAMS = [
  'etcd',
  'etcdctl',
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kube-proxy',
  'kubectl',
];
const DEFAULT_VERSION = '1.34.3';
const PATCH_RELEASES: Record<string, string> = {
  '1.29': '1.29.4',
  '1.30': '1.30.3',
  '1.31': '1.31.4',
  '1.32': '1.32.3',
  '1.33': '1.33.4',
  '1.34': DEFAULT_VERSION,
};

/** PATH, plus the folders where Debian keeps `ip`, `chroot` and `haproxy` out of an ordinary user's sight. */
export function searchPath(): string[] {
  return [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), '/usr/sbin', '/sbin'];
}

export function which(program: string, folders: string[] = searchPath()): string | undefined {
  return folders
    .map((folder) => join(folder, program))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

/** The folders that hold the control plane's programs: KUBE_BIN, else PATH, else a cached conda-forge install. */
export function controlPlaneFolders(): string[] {
  const { KUBE_BIN, KUBE_VERSION } = process.env;
  if (KUBE_BIN) {
    const missing = PROGRAMS.filter((program) => !which(program, [KUBE_BIN, ...searchPath()]));
    if (missing.length > 0) throw new LabUnavailable(`Neither KUBE_BIN nor PATH has ${missing.join(', ')}.`);
    return [KUBE_BIN];
  }
  const wanted = KUBE_VERSION?.replace(/^v/, '') || undefined;
  if (wanted && !/^\d+\.\d+(\.\d+)?$/.test(wanted)) {
    throw new Error(`KUBE_VERSION must look like 1.30 or 1.34.3, not ${JSON.stringify(KUBE_VERSION)}.`);
  }
  const onPath = PROGRAMS.every((program) => which(program));
  if (onPath && (!wanted || `${kubernetesVersion()}.`.startsWith(`v${wanted}.`))) return [];

  return [kubernetesRelease(wanted ? (PATCH_RELEASES[wanted] ?? wanted) : DEFAULT_VERSION)];
}

/** The folder that holds conda-forge's build of a release, such as "1.34.3". */
export function kubernetesRelease(version: string): string {
  const packages = [...['server', 'client', 'node'].map((part) => `kubernetes-${part}=${version}`), 'etcd'];
  const otherwise = `put ${PROGRAMS.join(', ')} in one folder and set KUBE_BIN to it`;
  return fromCondaForge(`kubernetes-${version}`, packages, otherwise);
}

/** Such as "v1.34.3". */
export function kubernetesVersion(): string {
  const { stdout } = spawnSync('kube-apiserver', ['--version'], { encoding: 'utf8' });
  const version = /v\d+\.\d+\.\d+/.exec(stdout)?.[0];
  if (!version) throw new Error('kube-apiserver --version printed no version.');
  return version;
}

/** The path of helm, fetched if need be. A lab has no route out, so lab/run.ts fetches it beforehand. */
export function helm(): string {
  return which('helm') ?? join(fromCondaForge('helm', ['kubernetes-helm'], 'put helm on PATH'), 'helm');
}

/** The path of promtool. conda-forge's prometheus package leaves it out. */
export function promtool(): string {
  const path = which('promtool');
  if (!path) throw new LabUnavailable('promtool is not on PATH. Install it: apt-get install prometheus');
  return path;
}

export function fromCondaForge(name: string, packages: string[], otherwise: string): string {
  const prefix = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kube-interlock', name);
  const complete = join(prefix, '.complete');
  if (existsSync(complete)) return join(prefix, 'bin');

  const installer = ['micromamba', 'mamba', 'conda'].map((program) => which(program)).find(Boolean);
  if (!installer) {
    throw new LabUnavailable(
      `Install micromamba, mamba or conda, so that the lab can fetch ${packages.join(' ')} from conda-forge; ` +
        `or ${otherwise}.`,
    );
  }
  console.error(`Fetching ${packages.join(' ')} from conda-forge into ${prefix} (once).`);
  rmSync(prefix, { recursive: true, force: true });
  mkdirSync(dirname(prefix), { recursive: true });
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '-c', 'conda-forge'];
  const { status } = spawnSync(installer, [...args, ...packages], { stdio: ['ignore', 2, 2] });
  if (status !== 0) {
    rmSync(prefix, { recursive: true, force: true });
    throw new LabUnavailable(`${installer} could not install ${packages.join(' ')}. Try again, or ${otherwise}.`);
  }
  writeFileSync(complete, '');
  return join(prefix, 'bin');
}
