// Runs as a static pod on a host that `interlock retire` takes out of service. The kubelet may reach the API only
// through the server that is stopped, and a static pod is the one thing that it still starts after a reboot.
import { existsSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { formatDuration } from '../../../base/duration.ts';
import { type Clock, sleep } from '../../../base/waiting.ts';
import { ApiServerManifest } from './manifest.ts';

/** Longer than kube-vip's Lease, or a balancer's health check, takes to move the traffic. */
export const UNSERVED_MS = 20_000;

export interface StaticHelperOptions {
  /** The host's /etc/kubernetes. */
  root: string;
  /** Until when the Node is to stay retired, by another host's API server: 0 if it is not. Undefined if none answers. */
  askPeers(): Promise<number | undefined>;
  /** Whether the cluster's address answers. */
  isServed(): Promise<boolean>;
  /** Resolves with true if this host's member does not lead. If it does, asks it to hand that over. */
  handOver(): Promise<boolean>;
  now: Clock;
  say(line: string): void;
  pollMs?: number;
}

function ownManifest(root: string): string {
  return join(root, 'manifests', 'kube-interlock-retired.json');
}

/** Gives the kubelet the helper's own manifest, unless it has one: a new helper would take itself for a reboot. */
export async function installStaticHelper(root: string, pod: string): Promise<void> {
  if (new ApiServerManifest(root).isAside() || existsSync(ownManifest(root))) return;
  const draft = join(root, 'kube-interlock-retired.draft');
  // It has to outlast a power cut, or nothing would bring the API server back.
  await writeFile(draft, pod, { mode: 0o600, flush: true });
  await rename(draft, ownManifest(root));
}

/** Keeps the API server stopped while that is wanted and harmless, then starts it and removes itself. */
export async function keepRetired(options: StaticHelperOptions, stopping: AbortSignal): Promise<void> {
  const { root } = options;
  if (!existsSync(ownManifest(root))) return;
  const manifest = new ApiServerManifest(root);
  const reason = manifest.isAside() ? 'the host has restarted' : await retire(options, manifest, stopping);
  // The host is shutting down, which is what it was retired for.
  if (reason === undefined) return;
  await manifest.putBack();
  await rm(ownManifest(root), { force: true });
  options.say(`kube-apiserver.yaml is in its place: ${reason}`);
}

/** Resolves with the reason to end the retirement, or with none once `stopping` aborts. */
async function retire(
  options: StaticHelperOptions,
  manifest: ApiServerManifest,
  stopping: AbortSignal,
): Promise<string | undefined> {
  const { now, pollMs = 1000 } = options;
  // An address that this host could not reach before says nothing afterwards.
  const wasServed = await options.isServed();
  let [deadline, peersAt, servedAt, stopped] = [Infinity, now(), now(), false];
  for (; !stopping.aborted; await sleep(pollMs, stopping)) {
    const [until, served] = await Promise.all([options.askPeers(), !wasServed || options.isServed()]);
    if (until !== undefined) [deadline, peersAt] = [until, now()];
    if (served) servedAt = now();

    if (deadline === 0) return 'the Node is no longer retired';
    if (now() >= deadline) return 'the time is up';
    if (now() - peersAt > UNSERVED_MS) return `no other API server has answered for ${formatDuration(UNSERVED_MS)}`;
    if (now() - servedAt > UNSERVED_MS)
      return `the cluster's address has not answered for ${formatDuration(UNSERVED_MS)}`;

    // Asked every time, since an election can give the lead back.
    if ((await options.handOver()) && until !== undefined && !stopped) {
      await manifest.moveAside();
      stopped = true;
      options.say('moved kube-apiserver.yaml aside');
    }
  }
  return undefined;
}
