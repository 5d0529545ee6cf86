// Runs on the host that is leaving. Its kubelet loses the API with the API server, so nobody can tell the helper
// anything afterwards: it decides from its own etcd member alone.
import { existsSync } from 'node:fs';
import { rename, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { type Clock, sleep } from '../../../base/waiting.ts';

/** A removed member shuts down, so `silent` is how a removal shows. */
export type MemberState = 'leader' | 'follower' | 'silent';

export interface HelperOptions {
  /** The host's /etc/kubernetes. */
  root: string;
  restoreAfterMs: number;
  askMember(): Promise<MemberState>;
  now: Clock;
  say(line: string): void;
  pollMs?: number;
}

/** Moves the API server's manifest aside, and back if the member leads, outlasts the deadline, or outlasts the helper. */
export async function retireApiServer(options: HelperOptions, stopping: AbortSignal): Promise<void> {
  const { root, restoreAfterMs, now, pollMs = 500 } = options;
  const manifest = join(root, 'manifests', 'kube-apiserver.yaml');
  // Outside the folder: the kubelet runs every file in it, whatever its name.
  const aside = join(root, 'kube-apiserver.yaml.retired');

  if (existsSync(manifest)) {
    const state = await options.askMember();
    if (state !== 'follower')
      return options.say(
        `left the API server running: this host's etcd member is ${state === 'leader' ? 'the leader' : state}`,
      );
    if (stopping.aborted) return;
    await rename(manifest, aside);
    options.say('moved kube-apiserver.yaml aside');
  } else if (!existsSync(aside)) {
    throw new Error(`there is no ${manifest}`);
  }

  // A rename sets the change time, so the deadline outlives a restart of the helper.
  const deadline = (await stat(aside)).ctimeMs + restoreAfterMs;
  for (;;) {
    await sleep(pollMs, stopping);
    const last = stopping.aborted;
    const state = await options.askMember();
    const reason = reasonToRestore(state, last, now() >= deadline);
    if (reason) {
      if (!existsSync(manifest)) await rename(aside, manifest);
      return options.say(`put kube-apiserver.yaml back: ${reason}`);
    }
    if (last) return options.say('left kube-apiserver.yaml aside: the etcd member is gone');
  }
}

function reasonToRestore(state: MemberState, stopping: boolean, late: boolean): string | undefined {
  // Without its member the API server could only fail requests.
  if (state === 'silent') return undefined;
  if (state === 'leader') return "this host's etcd member leads again, and is reached only through this kubelet";
  if (stopping) return 'the helper is being stopped, and the etcd member is still there';
  return late ? 'the etcd member was not removed in time' : undefined;
}
