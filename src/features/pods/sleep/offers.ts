import { LRUCache } from 'lru-cache';
import type { Clock } from '../../../base/waiting.ts';
import { controllerOf } from '../../../kube/objects/fields.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { REVISION } from '../owners.ts';
import { hasSleep } from './hooks.ts';

/** A pod that is admitted exists well within this. */
export const APPEARS_WITHIN_MS = 2000;
/** After this the sleep is tried again, in case what refused it has changed. */
const REFUSAL_LASTS_MS = 10 * 60_000;
/** A creation timestamp has whole seconds, and the API server's clock is known only as closely. */
const CLOCK_ERROR_MS = 2000;

/**
 * `offered`: a pod was given a sleep, and has not appeared yet.
 * `withheld`: it never did, so the pods after it get none until one appears.
 * `refused`: one appeared as soon as it got none.
 */
interface Offer {
  state: 'offered' | 'withheld' | 'refused';
  since: number;
}

/**
 * A webhook never hears what becomes of its patch: a later webhook may break it, or a policy refuse it. So each
 * revision of a workload is watched for whether its pods appear. Losing this memory costs one more failed creation.
 */
export class Offers {
  /** An entry outlasts a controller's longest backoff, which is 1000 s. */
  readonly #byRevision = new LRUCache<string, Offer>({ max: 5000, ttl: 30 * 60_000, updateAgeOnGet: true });

  constructor(private readonly now: Clock) {}

  has(pod: Pod): boolean {
    return this.#byRevision.has(revisionOf(pod));
  }

  /** Whether an earlier pod like this one was given a sleep at least `patienceMs` ago, and has not been seen. */
  isOverdue(pod: Pod, patienceMs: number): boolean {
    const offer = this.#byRevision.get(revisionOf(pod));
    return offer?.state === 'offered' && this.now() - offer.since >= patienceMs;
  }

  /** Whether this new pod may have a sleep. Notes the answer. */
  offer(pod: Pod, patienceMs: number): boolean {
    const revision = revisionOf(pod);
    const offer = this.#byRevision.get(revision);
    const now = this.now();
    if (!offer || (offer.state === 'refused' && now - offer.since >= REFUSAL_LASTS_MS)) {
      this.#byRevision.set(revision, { state: 'offered', since: now });
      return true;
    }
    if (!this.isOverdue(pod, patienceMs)) return offer.state === 'offered';
    this.#byRevision.set(revision, { state: 'withheld', since: now });
    return false;
  }

  /** Takes note of a pod that exists, and returns whether its sleep was withheld. */
  notice(pod: Pod): boolean {
    const revision = revisionOf(pod);
    const offer = this.#byRevision.peek(revision);
    const createdAt = Date.parse(pod.metadata.creationTimestamp ?? '');
    if (!offer || createdAt < offer.since - CLOCK_ERROR_MS) return false;
    const withheld = offer.state !== 'offered' && !hasSleep(pod);
    // If the first pod without a sleep failed too, then something else stood in the way.
    const sleepWasToBlame = offer.state === 'refused' || createdAt <= offer.since + APPEARS_WITHIN_MS;
    if (withheld && sleepWasToBlame) offer.state = 'refused';
    else this.#byRevision.delete(revision);
    return withheld;
  }
}

function revisionOf(pod: Pod): string {
  return `${controllerOf(pod)?.uid} ${pod.metadata.labels[REVISION]}`;
}
