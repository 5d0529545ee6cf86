import { causeOf } from '../base/errors.ts';
import { backoff, sleep } from '../base/waiting.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { hasStatus } from '../kube/api/errors.ts';
import { pathTo } from '../kube/api/paths.ts';
import { watch, type WatchEvent } from '../kube/api/watch.ts';
import type { Entry } from './entry.ts';
import { Ring } from './ring.ts';
import { AUDIT_LABEL, decodeSegment, type Segment, type StoredSegment } from './segment.ts';

const WATCH_SECONDS = 120;

export interface Follower {
  /** The entries that are new, or whose count has grown. The first call has the whole history. */
  onEntries(entries: Entry[]): void;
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
  const tell = (segments: Segment[]): void => {
    const news = segments.flatMap(({ entries }) => entries).filter(({ id, count }) => count > (counts.get(id) ?? 0));
    for (const { id, count } of news) counts.set(id, Math.max(count, counts.get(id) ?? 0));
    follower.onEntries(news);
  };
  const onEvent = ({ type, object }: WatchEvent): void => {
    if (type === 'ADDED' || type === 'MODIFIED') tell([decodeSegment(object as StoredSegment)]);
  };
  const ring = { path: pathTo('ConfigMap', namespace), selectors: { labelSelector: AUDIT_LABEL } };
  let started = false;
  for (let failures = 0; !signal.aborted; await sleep(backoff(failures), signal)) {
    try {
      const { segments, resourceVersion } = await new Ring(client, namespace).read(signal);
      [started, failures] = [true, 0];
      tell(segments);
      const kept = new Set(segments.flatMap(({ entries }) => entries.map(({ id }) => id)));
      counts = new Map([...counts].filter(([id]) => kept.has(id)));
      await watch(client, { ...ring, from: resourceVersion, seconds: WATCH_SECONDS }, onEvent, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!started || hasStatus(error, 401, 403)) throw error;
      if (failures++ === 0) follower.onLoss(causeOf(error));
    }
  }
}
