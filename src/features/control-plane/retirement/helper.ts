// Runs as a static pod on a host that is retired. The kubelet may reach the API only through the server that is
// stopped, and a static pod is the one thing that it still starts after a reboot.
import { formatDuration } from '../../../base/duration.ts';
import { sleep } from '../../../base/waiting.ts';
import { type HelperOptions, type Note, noteSchema, POLL_MS, UNSERVED_MS } from './helper-options.ts';
import { hasHelper, helperManifest, readNote, removeHelper, replaceFile, writeNote } from './host-files.ts';
import { ApiServerManifest } from './manifest.ts';
import { startAgain } from './start-again.ts';

/** Gives the kubelet the helper's own manifest, unless it has one. */
export async function installHelper(root: string, pod: string): Promise<void> {
  if (new ApiServerManifest(root).isAside() || hasHelper(root)) return;
  await replaceFile(root, helperManifest(root), pod);
}

/** Keeps the API server stopped while that is wanted and harmless, then starts it and removes itself. */
export async function keepRetired(options: HelperOptions, stopping: AbortSignal): Promise<void> {
  const { root, pollMs = POLL_MS } = options;
  if (!hasHelper(root)) return;
  const manifest = new ApiServerManifest(root);
  const earlier = await readNote(root, noteSchema);
  const isFresh = !manifest.isAside() && earlier?.own === undefined;
  const note = isFresh ? { bootId: options.bootId, wasServed: await options.isServed() } : earlier;
  let reason = 'the host has restarted';
  if (note?.own !== undefined) reason = 'the kubelet has replaced its pods';
  else if (note?.bootId === options.bootId) reason = await retire(options, note, stopping);

  // Without its member the API server could only fail the requests that a balancer sends it.
  while (!stopping.aborted && manifest.isAside() && (await options.isMemberRemoved())) await sleep(pollMs, stopping);
  // The host is shutting down, which is what it was retired for, or only this container is.
  if (stopping.aborted) return;
  await startAgain(options, note, stopping);
  if (stopping.aborted) return;
  await removeHelper(root);
  options.say(`kube-apiserver.yaml is in its place: ${reason}`);
}

/** Resolves with the reason to end the retirement. */
async function retire(options: HelperOptions, note: Note, stopping: AbortSignal): Promise<string> {
  const { root, now, pollMs = POLL_MS } = options;
  const manifest = new ApiServerManifest(root);
  const patience = formatDuration(UNSERVED_MS);
  let isStopped = manifest.isAside();
  let deadline = Infinity;
  let peersAnsweredAt = now();
  let servedAt = now();

  for (; !stopping.aborted; await sleep(pollMs, stopping)) {
    // An address that this host could not reach before says nothing afterwards.
    const [until, isServed] = await Promise.all([options.askPeers(), !note.wasServed || options.isServed()]);
    if (until !== undefined) {
      deadline = until;
      peersAnsweredAt = now();
    }
    if (isServed) servedAt = now();

    if (deadline === 0) return 'the Node is no longer retired';
    if (now() >= deadline) return 'the time is up';
    if (now() - peersAnsweredAt > UNSERVED_MS) return `no other API server has answered for ${patience}`;
    if (now() - servedAt > UNSERVED_MS) return `the cluster's address has not answered for ${patience}`;

    // Asked every time, since an election can give the lead back.
    const isFollower = await options.handOver();
    if (isFollower && until !== undefined && !isStopped) {
      await writeNote(root, note);
      await manifest.moveAside();
      isStopped = true;
      options.say('moved kube-apiserver.yaml aside');
    }
  }
  return 'the helper is being stopped';
}
