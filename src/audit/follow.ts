import { causeOf } from '../base/errors.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { hasStatus } from '../kube/api/errors.ts';
import { pathTo } from '../kube/api/paths.ts';
import { type ListWatch, Reflector } from '../kube/reflector.ts';
import type { Entry } from './entry.ts';
import { skippedIn } from './history.ts';
import { Ring } from './ring.ts';
import { AUDIT_LABEL, decodeSegment, type Segment, type StoredSegment } from './segment.ts';

export interface Follower {
  /** The entries that are new, or whose count has grown. The first call has the whole history. */
  onEntries(entries: Entry[]): void;
  /** A part of the history cannot be read. */
  onSkipped?(line: string): void;
  /** The connection was lost, and is being tried again. */
  onLoss(cause: string): void;
}

/** Runs until `signal` aborts. Rejects if the first read fails, or once the credentials are refused. */
export async function follow(
  client: KubeClient,
  namespace: string,
  follower: Follower,
  signal: AbortSignal,
): Promise<void> {
  let counts = new Map<string, number>();
  const skipped = new Set<string>();
  const tell = (segments: Segment[]): void => {
    for (const line of skippedIn(segments)) {
      if (!skipped.has(line)) follower.onSkipped?.(line);
      skipped.add(line);
    }
    const news = segments.flatMap(({ entries }) => entries).filter(({ id, count }) => count > (counts.get(id) ?? 0));
    for (const { id, count } of news) counts.set(id, Math.max(count, counts.get(id) ?? 0));
    follower.onEntries(news);
  };
  let state: 'starting' | 'connected' | 'lost' = 'starting';
  const source: ListWatch = {
    selectors: { labelSelector: AUDIT_LABEL },
    async list() {
      const { segments, resourceVersion } = await new Ring(client, namespace).read(signal);
      state = 'connected';
      tell(segments);
      const kept = new Set(segments.flatMap(({ entries }) => entries.map(({ id }) => id)));
      counts = new Map([...counts].filter(([id]) => kept.has(id)));
      return { path: pathTo('ConfigMap', namespace), resourceVersion };
    },
    onEvent({ type, object }) {
      if (type !== 'DELETED') tell([decodeSegment(object as StoredSegment)]);
    },
    onError(error) {
      if (state === 'starting' || hasStatus(error, 401, 403)) throw error;
      if (state === 'connected') follower.onLoss(causeOf(error));
      state = 'lost';
    },
  };
  await new Reflector(client, source).run(signal);
}
