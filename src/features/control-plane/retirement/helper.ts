// Runs as a static pod on a host that is retired. The kubelet may reach the API only through the server that is
// stopped, and a static pod is the one thing that it still starts after a reboot.
import { existsSync } from 'node:fs';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { formatDuration } from '../../../base/duration.ts';
import { type Clock, sleep } from '../../../base/waiting.ts';
import { ApiServerManifest } from './manifest.ts';

/** Longer than kube-vip's Lease, or a balancer's health check, takes to move the traffic. */
export const UNSERVED_MS = 20_000;
const POLL_MS = 1000;

export interface HelperOptions {
  /** The host's /etc/kubernetes. */
  root: string;
  bootId: string;
  /** Until when the Node is to stay retired, by another host's API server: 0 if it is not. Undefined if none answers. */
  askPeers(): Promise<number | undefined>;
  /** Whether the cluster's address answers. */
  isServed(): Promise<boolean>;
  /** Resolves with true if this host's member does not lead. If it does, asks it to hand that over. */
  handOver(): Promise<boolean>;
  /** Whether another member says that this host's is no longer one. */
  isMemberRemoved(): Promise<boolean>;
  now: Clock;
  say(line: string): void;
  pollMs?: number;
}

/** How things were when the API server was stopped. A helper whose container restarts carries on from it. */
const noteSchema = z.object({ bootId: z.string(), wasServed: z.boolean() });
type Note = z.output<typeof noteSchema>;

function ownManifest(root: string): string {
  return join(root, 'manifests', 'kube-interlock-retired.json');
}

function noteFile(root: string): string {
  return join(root, 'kube-interlock-retired.note');
}

/** Gives the kubelet the helper's own manifest, unless it has one. */
export async function installHelper(root: string, pod: string): Promise<void> {
  if (new ApiServerManifest(root).isAside() || existsSync(ownManifest(root))) return;
  const draft = join(root, 'kube-interlock-retired.draft');
  // It has to outlast a power cut, or nothing would bring the API server back.
  await writeFile(draft, pod, { mode: 0o600, flush: true });
  await rename(draft, ownManifest(root));
}

/** Keeps the API server stopped while that is wanted and harmless, then starts it and removes itself. */
export async function keepRetired(options: HelperOptions, stopping: AbortSignal): Promise<void> {
  const { root, pollMs = POLL_MS } = options;
  if (!existsSync(ownManifest(root))) return;
  const manifest = new ApiServerManifest(root);
  const note = manifest.isAside()
    ? await readNote(root)
    : { bootId: options.bootId, wasServed: await options.isServed() };
  const reason = note?.bootId === options.bootId ? await retire(options, note, stopping) : 'the host has restarted';

  // Without its member the API server could only fail the requests that a balancer sends it.
  while (!stopping.aborted && manifest.isAside() && (await options.isMemberRemoved())) await sleep(pollMs, stopping);
  // The host is shutting down, which is what it was retired for, or only this container is.
  if (stopping.aborted) return;
  await manifest.putBack();
  await rm(noteFile(root), { force: true });
  await rm(ownManifest(root), { force: true });
  options.say(`kube-apiserver.yaml is in its place: ${reason}`);
}

/** Undefined if a power cut took it. */
function readNote(root: string): Promise<Note | undefined> {
  return readFile(noteFile(root), 'utf8')
    .then((text) => noteSchema.parse(JSON.parse(text)))
    .catch(() => undefined);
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
      await writeFile(noteFile(root), JSON.stringify(note), { mode: 0o600 });
      await manifest.moveAside();
      isStopped = true;
      options.say('moved kube-apiserver.yaml aside');
    }
  }
  return 'the helper is being stopped';
}
