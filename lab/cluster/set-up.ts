// The steps that both labs of real hosts begin with.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { build } from 'esbuild';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Api } from '../api.ts';
import { outputOf, run } from '../process.ts';
import { hostFiles, routeToPods } from './host-files.ts';
import { BRIDGE, type Host, OWN_PROGRAMS } from './host.ts';
import { ALL_HOST_NAMES, GATEWAY, INSIDE, type Release } from './layout.ts';
import { NGINX_CONFIG, NGINX_CONFIG_FILE } from './pods/nginx.ts';

export function progress(what: string): void {
  console.error(`${process.uptime().toFixed(0).padStart(4)} s  ${what}`);
}

export async function createNetwork(): Promise<void> {
  const bridge = [`link add ${BRIDGE} up type bridge`, `address add ${GATEWAY}/24 dev ${BRIDGE}`];
  const input = [...bridge, ...ALL_HOST_NAMES.map(routeToPods), ''].join('\n');
  outputOf(await run('ip', ['-batch', '-'], { input }));
}

/** Starts a host for the first time, with the images that every host has, and those in these folders. */
export async function installHost(host: Host, imageFolders: string[]): Promise<void> {
  for (const [file, content] of Object.entries(hostFiles(host.name))) host.write(file, content);
  await host.start();
  for (const folder of [join(INSIDE.images, 'all'), ...imageFolders]) await host.importImages(folder);
}

/** Gives a host that release's kubeadm and kubelet, and returns the folders of the images that go with them. */
export function giveRelease(host: Host, version: Release): string[] {
  mkdirSync(host.path(OWN_PROGRAMS), { recursive: true });
  for (const program of ['kubeadm', 'kubelet']) {
    symlinkSync(join(INSIDE.releases, version, 'bin', program), host.path(join(OWN_PROGRAMS, program)));
  }
  const ofControlPlane = host.isControlPlane ? [join(INSIDE.releases, version, 'control-plane')] : [];
  return [join(INSIDE.releases, 'all'), ...ofControlPlane];
}

/**
 * conda-forge's CoreDNS is older than the cache plugin's `disable`. With `log`, an upgrade no longer takes the file for
 * a default that it may overwrite.
 */
export async function adaptCorefile(api: Api): Promise<void> {
  const config = await api.get<V1ConfigMap>('ConfigMap', 'kube-system/coredns');
  if (!config) throw new Error('kubeadm has not added CoreDNS yet.');
  const Corefile = config.data?.Corefile?.replace(/^ *disable .*\n/gm, '').replace(/^( *)errors\n/m, '$&$1log\n');
  await api.patch('ConfigMap', 'kube-system/coredns', { data: { Corefile } });
}

export async function bundlePodPrograms(): Promise<void> {
  const entryPoints = ['client', 'server'].map((name) => fileURLToPath(new URL(`pods/${name}.ts`, import.meta.url)));
  const outExtension = { '.js': '.mjs' };
  await build({ entryPoints, outdir: INSIDE.shared, outExtension, bundle: true, format: 'esm', platform: 'node' });
  cpSync(fileURLToPath(new URL('stand-ins', import.meta.url)), INSIDE.standIns, { recursive: true });
  writeFileSync(NGINX_CONFIG_FILE, NGINX_CONFIG);
}
