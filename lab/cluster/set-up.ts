// The steps that both labs of real hosts begin with.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { build } from 'esbuild';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Api } from '../api.ts';
import { outputOf, run } from '../process.ts';
import { hostFiles, routeToPods } from './host-files.ts';
import { BRIDGE, type Host } from './host.ts';
import { ALL_HOST_NAMES, GATEWAY, INSIDE } from './layout.ts';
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

/** conda-forge's CoreDNS is older than the cache plugin's `disable`. */
export async function adaptCorefile(api: Api): Promise<void> {
  const config = await api.get<V1ConfigMap>('ConfigMap', 'kube-system/coredns');
  if (!config) throw new Error('kubeadm has not added CoreDNS yet.');
  const Corefile = config.data?.Corefile?.replace(/^ *disable .*\n/gm, '');
  await api.patch('ConfigMap', 'kube-system/coredns', { data: { Corefile } });
}

export async function bundlePodPrograms(): Promise<void> {
  const entryPoints = ['client', 'server'].map((name) => fileURLToPath(new URL(`pods/${name}.ts`, import.meta.url)));
  const outExtension = { '.js': '.mjs' };
  await build({ entryPoints, outdir: INSIDE.shared, outExtension, bundle: true, format: 'esm', platform: 'node' });
  writeFileSync(NGINX_CONFIG_FILE, NGINX_CONFIG);
}
