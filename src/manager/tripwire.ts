import { backoff, sleep } from '../base/waiting.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { watch, type WatchEvent } from '../kube/api/watch.ts';

const WATCH_SECONDS = 30;

/**
 * Calls `ring` whenever one object may have changed, and keeps nothing of it. While the watch fails it rings about once
 * a second, so that its listener falls back on polling. Never rejects.
 */
export async function tripwire(
  client: KubeClient,
  { collection: path, name }: { collection: string; name: string },
  ring: () => void,
  signal: AbortSignal,
): Promise<void> {
  const selectors = { fieldSelector: `metadata.name=${name}` };
  const onEvent = ({ type }: WatchEvent): void => {
    if (type !== 'BOOKMARK') ring();
  };
  let from: string | undefined;
  for (let failures = 0; !signal.aborted; await sleep(backoff(failures, 1000), signal)) {
    try {
      if (from === undefined) {
        // Without a version the API server would stream the present state, which it cannot on an older etcd.
        const listed = await client.get<{ metadata: { resourceVersion: string } }>(path, { query: selectors, signal });
        from = listed.metadata.resourceVersion;
        ring();
      }
      from = await watch(client, { path, selectors, from, seconds: WATCH_SECONDS }, onEvent, signal);
      failures = 0;
    } catch {
      from = undefined;
      failures++;
      ring();
    }
  }
}
