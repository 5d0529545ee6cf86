// Whether a pod that is not ready is only starting.
import { formatDuration } from '../base/duration.ts';
import { isReady } from './disruption.ts';
import { conditionOf } from './objects/fields.ts';
import { isLive, type Pod } from './objects/workloads.ts';

/** A pod that has been unready for longer will not be ready soon. It is a Deployment's default progress deadline. */
export const STUCK_AFTER_MS = 10 * 60_000;
const FAILING = /^ImagePullBackOff$|^CreateContainerConfigError$|^ErrImageNeverPull$|^InvalidImageName$/;
/** An application may crash once or twice while what it needs starts. */
const FEWEST_CRASHES = 3;

/** Why one of its containers does not run, if it keeps crashing or cannot be started. */
export function failingAs(pod: Pod): string | undefined {
  if (!isLive(pod) || isReady(pod)) return undefined;
  for (const { state, restartCount = 0 } of pod.status.containerStatuses) {
    if (restartCount >= FEWEST_CRASHES && !state.running) return 'CrashLoopBackOff';
    if (FAILING.test(state.waiting?.reason ?? '')) return state.waiting?.reason;
  }
  return undefined;
}

/** Why it will not become ready by itself, if it will not. */
export function stuckAs(pod: Pod, now: number): string | undefined {
  if (!isLive(pod) || isReady(pod)) return undefined;
  const { conditions, phase } = pod.status;
  const since = conditionOf(conditions, 'Ready')?.lastTransitionTime ?? pod.metadata.creationTimestamp;
  const unreadyMs = now - Date.parse(since ?? '');
  const state = phase === 'Pending' ? 'Pending' : 'not ready';
  return failingAs(pod) ?? (unreadyMs > STUCK_AFTER_MS ? `${state} for ${formatDuration(unreadyMs)}` : undefined);
}
