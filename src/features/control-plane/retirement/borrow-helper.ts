// Runs as a static pod on a host whose member is about to be restarted in place. Its API server uses the other hosts'
// members for as long as that is asked for, and its own again whatever becomes of the one who asked.
import { existsSync } from 'node:fs';
import * as z from 'zod';
import { formatDuration } from '../../../base/duration.ts';
import { sleep } from '../../../base/waiting.ts';
import { type HelperOptions, POLL_MS, UNSERVED_MS } from './helper-options.ts';
import { hasHelper, readNote, removeHelper, writeNote } from './host-files.ts';
import { ApiServerManifest, ETCD_SERVERS } from './manifest.ts';

export type BorrowOptions = Pick<HelperOptions, 'root' | 'bootId' | 'askPeers' | 'handOver' | 'now' | 'say' | 'pollMs'>;

/** `own` is the flag's value from before. */
const noteSchema = z.object({ bootId: z.string(), own: z.string() });

export async function keepBorrowing(options: BorrowOptions, servers: string, stopping: AbortSignal): Promise<void> {
  const { root, bootId, pollMs = POLL_MS } = options;
  if (!hasHelper(root)) return;
  const manifest = new ApiServerManifest(root);
  const earlier = await readNote(root, noteSchema);
  const hasRestarted = earlier !== undefined && earlier.bootId !== bootId;
  const reason = hasRestarted ? 'the host has restarted' : await borrow(options, servers, stopping);

  // Moving a manifest away and back is the usual way to restart a static pod.
  while (!stopping.aborted && !existsSync(manifest.path)) await sleep(pollMs, stopping);
  if (stopping.aborted) return;
  const note = await readNote(root, noteSchema);
  // kubeadm writes the manifest anew, which ends the borrowing by itself.
  if (note && (await manifest.flag(ETCD_SERVERS)) === servers) await manifest.setFlag(ETCD_SERVERS, note.own);
  await removeHelper(root);
  options.say(`the API server uses its own member: ${reason}`);
}

/** Resolves with the reason to end it. */
async function borrow(options: BorrowOptions, servers: string, stopping: AbortSignal): Promise<string> {
  const { root, bootId, now, pollMs = POLL_MS } = options;
  const manifest = new ApiServerManifest(root);
  let hasBorrowed = (await readNote(root, noteSchema)) !== undefined;
  let deadline = Infinity;
  let peersAnsweredAt = now();

  for (; !stopping.aborted; await sleep(pollMs, stopping)) {
    const until = await options.askPeers();
    if (until !== undefined) {
      deadline = until;
      peersAnsweredAt = now();
    }
    if (now() >= deadline) return 'its turn is over';
    if (now() - peersAnsweredAt > UNSERVED_MS) {
      return `no other API server has answered for ${formatDuration(UNSERVED_MS)}`;
    }

    const isFollower = await options.handOver();
    if (!isFollower || until === undefined || hasBorrowed) continue;
    const own = await manifest.flag(ETCD_SERVERS);
    if (own === undefined) return `kube-apiserver.yaml has no --${ETCD_SERVERS}`;
    await writeNote(root, { bootId, own });
    await manifest.setFlag(ETCD_SERVERS, servers);
    hasBorrowed = true;
    options.say(`the API server uses ${servers}`);
  }
  return 'the helper is being stopped';
}
