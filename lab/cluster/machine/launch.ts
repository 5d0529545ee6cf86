import { spawn } from 'node:child_process';
import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { REPOSITORY } from '../../paths.ts';
import { INSIDE } from '../layout.ts';
import { packRelease, type ProductImage, productImage } from './product-image.ts';
import { checkRequirements } from './requirements.ts';
import { FIRST_ID, type LabKind, Sandbox } from './sandbox.ts';

/** Nothing else of the checkout is copied, so no key or kubeconfig that lies in it reaches the cluster. */
const COPIED =
  'dist docs examples lab manifests schemas scripts test README.md package.json tsconfig.json vitest.config.js'.split(
    ' ',
  );

const BOOT = {
  kubeadm: 'lab/cluster/boot.ts',
  upgrade: 'lab/cluster/boot.ts',
  'cluster-api': 'lab/cluster/capi/boot.ts',
};

/**
 * Runs a command beside the cluster, in a copy of the checkout, and resolves to its exit code. It uses the cluster that
 * `keepCluster` keeps, or else starts one for the command. Throws LabUnavailable where none can run.
 */
export function runInCluster(command: string[], kind: LabKind = 'kubeadm'): Promise<number> {
  return withCluster(kind, (sandbox) => sandbox.run(command, 'inherit'));
}

/** Starts a cluster, and keeps it until this process ends. */
export async function keepCluster(kind: LabKind): Promise<void> {
  if (Sandbox.find(kind)) throw new Error('This checkout already has a cluster up.');
  await withCluster(kind, async (sandbox) => {
    sandbox.publish(kind);
    console.error('The cluster is up until you press Ctrl-C. From another terminal, use `run bash` in place of `up`.');
    await sandbox.ended;
  });
}

export function buildProduct(): ProductImage {
  // From here on, what goes into the cache must be readable by the cluster's users.
  process.umask(0o022);
  return productImage(REPOSITORY);
}

async function withCluster<T>(kind: LabKind, use: (sandbox: Sandbox) => Promise<T>): Promise<T> {
  checkRequirements(FIRST_ID);
  endWithParent();
  const { tag, archive } = buildProduct();
  const kept = Sandbox.find(kind);
  const sandbox = kept ?? (await Sandbox.start(kind));
  const step = async (what: string, command: string[], input?: Readable): Promise<void> => {
    if ((await sandbox.run(command, input)) !== 0) throw new Error(`Could not ${what}.`);
  };
  try {
    const checkout = spawn('tar', ['--create', '--directory', REPOSITORY, ...COPIED], { stdio: ['ignore', 'pipe', 2] });
    // Vite writes into the nearest node_modules, and the real one is read-only.
    const unpack = `rm -rf ${COPIED.join(' ')}; tar --extract --no-same-owner; mkdir -p node_modules`;
    await step('copy the checkout', ['bash', '-ec', unpack], checkout.stdout ?? undefined);
    await step(
      'copy the image',
      ['dd', 'status=none', 'bs=1M', `of=${INSIDE.productArchive}`],
      createReadStream(archive),
    );
    const { CLUSTER_RELEASED } = process.env;
    if (CLUSTER_RELEASED) {
      const into = `rm -rf ${INSIDE.released}; mkdir ${INSIDE.released}; tar --extract --no-same-owner -C ${INSIDE.released}`;
      await step('copy the release', ['bash', '-ec', into], createReadStream(packRelease(CLUSTER_RELEASED)));
    }
    await step('start the cluster', ['tsx', BOOT[kind], tag]);
    return await use(sandbox);
  } finally {
    if (!kept) await sandbox.stop();
  }
}

/** npm and tsx run this in a child process, and cannot pass on a SIGKILL. */
function endWithParent(): void {
  const parent = process.ppid;
  setInterval(() => process.ppid !== parent && process.exit(1), 500).unref();
}
