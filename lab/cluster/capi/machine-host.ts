// cloud-init's part: a host is made from the bootstrap provider's files and commands.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { outputOf } from '../../process.ts';
import { COMPONENT_CONFIG } from '../host-files.ts';
import type { Host } from '../host.ts';
import { INSIDE, type Release } from '../layout.ts';
import { giveRelease, installHost } from '../set-up.ts';
import { PROVIDER_ID } from './objects.ts';

interface CloudConfig {
  write_files: { path: string; content: string }[];
  runcmd: string[];
}

export async function bootMachine(host: Host, version: Release, data: string, providerId: string): Promise<void> {
  const ofControlPlane = host.isControlPlane ? [join(INSIDE.clusterApi, 'images')] : [];
  await installHost(host, [...giveRelease(host, version), ...ofControlPlane]);
  await host.importImage(INSIDE.productArchive);

  const cloudConfig = parse(data.replaceAll(PROVIDER_ID, providerId)) as CloudConfig;
  for (const { path, content } of cloudConfig.write_files) {
    // The bootstrap provider has no field for the settings that a kubelet needs in a user namespace.
    const input = path.endsWith('/kubeadm.yaml') ? `${content}\n---\n${COMPONENT_CONFIG}` : content;
    outputOf(await host.run(['bash', '-ec', 'mkdir -p "${0%/*}"; cat >"$0"', path], { input }));
  }
  for (const command of cloudConfig.runcmd) outputOf(await host.run(['bash', '-ec', command], { timeoutMs: 400_000 }));
}

export async function destroyMachine(host: Host): Promise<void> {
  await host.stop();
  rmSync(host.path(''), { recursive: true, force: true });
}
