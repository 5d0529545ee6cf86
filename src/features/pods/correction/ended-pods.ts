import { LRUCache } from 'lru-cache';
import { getObject } from '../../../kube/api/get.ts';
import { isLive, type Pod } from '../../../kube/objects/workloads.ts';
import type { Reader } from '../../../kube/read.ts';
import type { ClusterView } from '../../../kube/view.ts';

/** Working endpoint controllers drop a pod well within this, even in a large scale-down. */
export const LATE_AFTER_MS = 1500;
/** While the cache is behind, it lacks every new pod. These bound the questions about them. */
const MOST_LOOKUPS = 10;
const LOOK_AGAIN_AFTER_MS = 5000;

const REMEMBERED = { max: 20_000, ttl: 30 * 60_000 };

export interface RoutedPod {
  name: string;
  uid: string;
}

/**
 * Knows which pods have ended, and since when. Only the API server's word counts: a pod that is missing from the cache
 * may be newer than the cache, or have lost a label.
 */
export class EndedPods {
  /** By UID. It is kept after the pod has gone, since a controller that catches up first writes its old view. */
  readonly #endedAt = new LRUCache<string, number>(REMEMBERED);
  /** By UID: when to ask about a pod that is routed and not in the cache. */
  readonly #lookUpAt = new LRUCache<string, number>(REMEMBERED);

  constructor(
    private readonly reader: Reader,
    private readonly view: ClusterView,
  ) {}

  notice(pod: Pod): void {
    const { uid } = pod.metadata;
    if (!isLive(pod) && !this.#endedAt.has(uid)) this.#endedAt.set(uid, this.reader.now());
  }

  /** Whether the cache shows this very pod, neither terminating nor finished. */
  isKnownLive(namespace: string, { name, uid }: RoutedPod): boolean {
    const pod = this.view.get('Pod', namespace, name);
    return pod?.metadata.uid === uid && isLive(pod);
  }

  /** The UIDs of those that ended longer ago than the controllers should take. */
  async lateAmong(namespace: string, routed: readonly RoutedPod[], signal: AbortSignal): Promise<Set<string>> {
    const now = this.reader.now();
    const due: RoutedPod[] = [];
    for (const { name, uid } of routed) {
      const cached = this.view.get('Pod', namespace, name);
      if (cached?.metadata.uid === uid) this.notice(cached);
      if (this.#endedAt.has(uid)) continue;
      const lookUpAt = this.#lookUpAt.get(uid) ?? now + LATE_AFTER_MS;
      this.#lookUpAt.set(uid, lookUpAt);
      if (now >= lookUpAt) due.push({ name, uid });
    }
    await Promise.all(due.slice(0, MOST_LOOKUPS).map((pod) => this.#lookUp(namespace, pod, now, signal)));
    const isLate = (uid: string): boolean => now - (this.#endedAt.get(uid) ?? now) >= LATE_AFTER_MS;
    return new Set(routed.map(({ uid }) => uid).filter(isLate));
  }

  async #lookUp(namespace: string, { name, uid }: RoutedPod, now: number, signal: AbortSignal): Promise<void> {
    const pod = await getObject(this.reader.client, 'Pod', { namespace, name }, { signal });
    if (pod?.metadata.uid === uid && isLive(pod)) this.#lookUpAt.set(uid, now + LOOK_AGAIN_AFTER_MS);
    else this.#endedAt.set(uid, now - LATE_AFTER_MS);
  }
}
