import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cached } from '../../cache.ts';
import { fromDebian } from '../../debian.ts';
import { controlPlaneFolders, fromCondaForge, helm, LabUnavailable, searchPath, which } from '../../programs.ts';
import { call } from './call.ts';

const HOST_PACKAGES = [
  ...[
    'base-files',
    'bash',
    'coreutils',
    'grep',
    'hostname',
    'jq',
    'mount',
    'procps',
    'sed',
    'tar',
    'tini',
    'util-linux',
  ],
  ...['conntrack', 'haproxy', 'iproute2', 'iptables', 'netbase'],
  ...['containerd', 'containernetworking-plugins', 'docker-registry', 'runc'],
];

/** What Debian's alternatives would link, had the packages been installed. */
export const IPTABLES_LINKS = Object.fromEntries(
  ['iptables', 'ip6tables'].flatMap((name) =>
    ['', '-save', '-restore'].map((suffix) => [`usr/sbin/${name}${suffix}`, 'xtables-nft-multi']),
  ),
);

export function kubeProgram(name: string): string {
  const path = which(name, [...controlPlaneFolders(), ...searchPath()]);
  if (!path) throw new LabUnavailable(`${name} is missing. Put it beside kube-apiserver.`);
  return path;
}

/** Such as "v1.34.3". */
export function kubeadmVersion(): string {
  return call(kubeProgram('kubeadm'), ['version', '-o', 'short']).trim();
}

/** The prefix of Node.js 24, with bin and lib. */
export function nodePrefix(): string {
  return dirname(fromCondaForge('nodejs-24', ['nodejs=24'], 'install conda'));
}

/** The /usr of every host, and of the sandbox. It owes nothing to what is installed on the machine. */
export function hostUsr(): string {
  const debian = fromDebian('cluster-host', { release: 'bookworm', packages: HOST_PACKAGES, dependencies: true });
  const programs = [...['kubeadm', 'kubelet', 'kubectl'].map(kubeProgram), helm()];
  const links = {
    ...IPTABLES_LINKS,
    'usr/bin/sh': 'bash',
    'usr/local/bin/interlock': '/repository/dist/interlock.js',
    'usr/local/bin/kubectl-interlock': '/repository/dist/interlock.js',
  };
  // /usr is read-only on a host, and kubeadm's pods mount these.
  const folders = ['usr/lib/modules', 'usr/libexec/kubernetes/kubelet-plugins/volume/exec', 'usr/share/netbase'];
  const root = cached('cluster-usr', [debian, programs, kubeadmVersion(), links, folders], (draft) => {
    call('cp', ['--archive', '--link', join(debian, 'usr'), draft]);
    for (const folder of folders) mkdirSync(join(draft, folder), { recursive: true });
    addLinks(draft, links);
    call('install', ['-t', join(draft, 'usr/local/bin'), ...programs]);
    copyFileSync(join(debian, 'etc/protocols'), join(draft, 'usr/share/netbase/protocols'));
  });
  return join(root, 'usr');
}

export function addLinks(root: string, links: Record<string, string>): void {
  for (const [path, target] of Object.entries(links)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    symlinkSync(target, join(root, path));
  }
}
