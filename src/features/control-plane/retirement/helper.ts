// Runs on the host that is leaving. Its kubelet loses the API with the API server, so nobody can tell the helper
// anything afterwards: it decides from its own etcd member alone.
import { type Clock, sleep } from '../../../base/waiting.ts';
import { ApiServerManifest } from './manifest.ts';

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
  const manifest = new ApiServerManifest(root);

  if (!manifest.isAside()) {
    const state = await options.askMember();
    if (state !== 'follower')
      return options.say(
        `left the API server running: this host's etcd member is ${state === 'leader' ? 'the leader' : state}`,
      );
    if (stopping.aborted) return;
    await manifest.moveAside();
    options.say('moved kube-apiserver.yaml aside');
  }

  // The deadline outlives a restart of the helper.
  const deadline = (await manifest.asideSince()) + restoreAfterMs;
  for (;;) {
    await sleep(pollMs, stopping);
    const last = stopping.aborted;
    const state = await options.askMember();
    const reason = reasonToRestore(state, last, now() >= deadline);
    if (reason) {
      await manifest.putBack();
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
