// Usage: tsx scripts/release/krew.ts FOLDER REPOSITORY_URL
// Prints the krew manifest for the executables' archives in FOLDER, as assets of the repository's release.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import packageJson from '../../package.json' with { type: 'json' };

const DESCRIPTION = `Says whether a pod, Node or control-plane Machine can be removed now, in what
order Nodes can be drained, and whether any client noticed the maintenance.
It reads a live cluster or saved kubectl output, and needs nothing installed
in the cluster for that.
`;

const [folder, homepage] = process.argv.slice(2);
if (!folder || !homepage) throw new Error('Usage: tsx scripts/release/krew.ts FOLDER REPOSITORY_URL');
const version = `v${packageJson.version}`;

const platforms = readdirSync(folder)
  .sort()
  .flatMap((file) => {
    const [, built, os, arch] = /^kubectl-interlock_(.+)_(\w+)_(\w+)\.tar\.gz$/.exec(file) ?? [];
    if (built !== version) return [];
    return {
      selector: { matchLabels: { os, arch } },
      uri: `${homepage}/releases/download/${version}/${file}`,
      sha256: createHash('sha256')
        .update(readFileSync(join(folder, file)))
        .digest('hex'),
      bin: os === 'windows' ? 'kubectl-interlock.exe' : 'kubectl-interlock',
    };
  });
if (platforms.length === 0) throw new Error(`${folder} holds no executable of ${version}.`);

const shortDescription = 'Check that node maintenance is safe';
process.stdout.write(
  stringify({
    apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
    kind: 'Plugin',
    metadata: { name: 'interlock' },
    spec: { version, homepage, shortDescription, description: DESCRIPTION, platforms },
  }),
);
