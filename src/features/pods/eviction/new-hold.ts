import type { Context } from '../../../engine/rule.ts';
import { isBeingDrained } from '../../../kube/scheduling.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { movesOn, type Removal } from '../callers.ts';
import type { Hold } from '../holds.ts';
import { ownerOf } from '../owners.ts';
import { podSettingsIn } from '../settings.ts';
import { earlierRequestOf } from './asked.ts';
import type { Action } from './step.ts';

/** Enough for a withdrawal on a healthy cluster, and short enough to end within one review. */
const LAST_CHANCE_MS = 2500;

/** The hold that carries out a step. */
export function holdFor(view: ClusterView, step: Action, eviction: Removal, { now, settings }: Context): Hold {
  const { pod } = step;
  const { uid, labels } = pod.metadata;
  const { maxWait, putBackAfter } = podSettingsIn(settings);
  // A caller that came back only after its hold had lapsed is given longer.
  const earlier = earlierRequestOf(view, pod, eviction.actor, now);
  const absence = earlier ? now - earlier.requestedAt : 0;
  const hold: Hold = {
    version: 1,
    uid,
    since: step.since,
    lastsMs: absence > 0 && absence < putBackAfter ? Math.round(1.5 * absence) : undefined,
    removedLabels: {},
    owner: ownerOf(pod),
    ...step.hold,
    requestedAt: now,
    caller: eviction.actor.username,
    // A hold that a drain began still ends with the uncordon, even if that has come already.
    eviction: { cordoned: step.hold?.eviction?.cordoned === true || isBeingDrained(view, pod.spec.nodeName) },
  };
  if (step.type !== 'withdraw') return { ...hold, detached: step.detach || hold.detached };

  // A caller that has used up `maxWait`, or will not be back, still gets as much of a withdrawal as one review allows.
  // `maxWait` counts from `since`, which is therefore set so far back that only that much is left.
  const lastChance = now - maxWait + Math.min(LAST_CHANCE_MS, maxWait);
  return {
    ...hold,
    since: movesOn(eviction) ? lastChance : Math.max(hold.since, lastChance),
    withdrawnBy: 'label',
    removedLabels: Object.fromEntries(step.labels.map((key) => [key, labels[key] ?? ''])),
    detached: true,
  };
}
