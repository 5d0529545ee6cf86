// How a helper starts the API server that it has stopped.
import { formatDuration } from '../../../base/duration.ts';
import { causeOf } from '../../../base/errors.ts';
import { sleep } from '../../../base/waiting.ts';
import type { HelperOptions, Note } from './helper-options.ts';
import { POLL_MS } from './helper-options.ts';
import { writeNote } from './host-files.ts';
import { ApiServerManifest, ETCD_SERVERS } from './manifest.ts';

/** How long an API server with new flags has to become ready. */
export const FLAG_TRIAL_MS = 120_000;
/** For a kubelet to end its old pods, and again for it to start the new member. It backs off for up to five minutes. */
const KUBELET_MS = 360_000;
/** Longer than the 2 s in which the old member may still answer. */
const STEADY_MS = 4000;

export async function startAgain(options: HelperOptions, note: Note | undefined, stopping: AbortSignal): Promise<void> {
  const { root, members } = options;
  const manifest = new ApiServerManifest(root);
  let own = note?.own;
  if (note && members && options.hasSuccessor() && manifest.isAside()) {
    // As soon as the kubelet reaches this API server, it restarts the member. It ends this helper too.
    own ??= await manifest.flag(ETCD_SERVERS);
    await writeNote(root, { ...note, own });
    await manifest.setFlag(ETCD_SERVERS, members.others);
    await manifest.putBack();
    options.say(`until the kubelet has replaced its pods, the API server uses ${members.others}`);
    await pollUntil(options, () => Promise.resolve(!options.hasSuccessor()), KUBELET_MS, stopping);
  }
  if (own === undefined) return tryFlags(options, stopping);

  await manifest.putBack();
  await untilMemberSteady(options, stopping);
  if (stopping.aborted || (await manifest.flag(ETCD_SERVERS)) !== members?.others) return;
  await manifest.setFlag(ETCD_SERVERS, own);
  // The helper's own end is the sign that the host has settled, so the restart must have begun by then.
  await pollUntil(options, () => Promise.resolve(false), STEADY_MS, stopping);
}

/** With any new flags, and without them again if the API server does not become ready. */
async function tryFlags(options: HelperOptions, stopping: AbortSignal): Promise<void> {
  const { root, trial } = options;
  const manifest = new ApiServerManifest(root);
  if (trial && manifest.isAside()) {
    await manifest.beginTrial(trial.flags).catch((error: unknown) => options.say(causeOf(error)));
  }
  await manifest.putBack();
  if (!trial || !manifest.isOnTrial()) return;

  const passed = await pollUntil(options, () => trial.isReady(), FLAG_TRIAL_MS, stopping);
  if (stopping.aborted) return;
  if (!passed)
    options.say(`the API server was not ready within ${formatDuration(FLAG_TRIAL_MS)}: it gets its old flags`);
  await manifest.endTrial({ passed });
}

async function untilMemberSteady(options: HelperOptions, stopping: AbortSignal): Promise<void> {
  const { members, now } = options;
  let downAt = now();
  const isSteady = async (): Promise<boolean> => {
    if (!(await members?.isOwnUp())) downAt = now();
    return now() - downAt >= STEADY_MS;
  };
  await pollUntil(options, isSteady, KUBELET_MS, stopping);
}

/** Resolves with whether it came about in time. */
async function pollUntil(
  { now, pollMs = POLL_MS }: HelperOptions,
  isSo: () => Promise<boolean>,
  limitMs: number,
  stopping: AbortSignal,
): Promise<boolean> {
  for (const deadline = now() + limitMs; !stopping.aborted && now() < deadline; await sleep(pollMs, stopping)) {
    if (await isSo()) return true;
  }
  return false;
}
