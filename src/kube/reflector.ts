import type { IncomingMessage } from 'node:http';
import { backoff, sleep, within } from '../base/waiting.ts';
import type { KubeClient } from './api/client.ts';
import { ApiError, hasStatus } from './api/errors.ts';
import { unfinishedAnswer } from './api/transport.ts';

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: unknown;
}

/** What a Reflector keeps current. */
export interface ListWatch {
  selectors: { labelSelector?: string; fieldSelector?: string };
  /** Takes in the present state. Resolves with the collection's path, and the version to watch from. */
  list(signal: AbortSignal): Promise<{ path: string; resourceVersion: string }>;
  onEvent(event: WatchEvent): void;
  /** The server has shown that nothing was missed up to now, and this version. */
  onCurrent?(resourceVersion: string): void;
  /** A list or a watch failed, and will be tried again. Throwing ends the Reflector. */
  onError(error: unknown): void;
}

type Line =
  | { type: WatchEvent['type'] | 'BOOKMARK'; object: { metadata?: { resourceVersion?: string } } }
  | { type: 'ERROR'; object: { code?: number; message?: string } };

/** Lists, then watches. The client library's informer neither pages nor asks for bookmarks, and can stop in silence. */
export class Reflector {
  constructor(
    private readonly client: KubeClient,
    private readonly source: ListWatch,
    /** The shortest life of a watch request. */
    private readonly watchSeconds = 30,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      try {
        const { path, resourceVersion } = await this.source.list(signal);
        let position = resourceVersion;
        while (!signal.aborted) {
          position = await this.#watch(path, position, signal);
          // A server that is shutting down ends each watch at once.
          await sleep(20, signal);
          failures = 0;
        }
      } catch (error) {
        if (signal.aborted) return;
        // 410: the history since that version was compacted. That is routine, and a new list is the cure.
        if (!hasStatus(error, 410)) this.source.onError(error);
        await sleep(backoff(failures++, 5000), signal);
      }
    }
  }

  /** Resolves with the version to resume from. A watch that outlives its request has gone silent, and is given up. */
  #watch(path: string, from: string, outer: AbortSignal): Promise<string> {
    const { client, source, watchSeconds } = this;
    // Watches that began together do not end together.
    const timeoutSeconds = Math.round(watchSeconds * (1 + Math.random() / 2));
    const query = {
      ...source.selectors,
      watch: true,
      allowWatchBookmarks: true,
      resourceVersion: from,
      timeoutSeconds,
    };
    return within((timeoutSeconds + watchSeconds / 6) * 1000, outer, async (signal) => {
      let position = from;
      const response = await client.stream(path, query, signal);
      const { server } = client;
      const explain = (error: unknown): Error => unfinishedAnswer(server, { method: 'WATCH', path, signal }, error);
      for await (const line of lines(response, explain)) {
        signal.throwIfAborted();
        const { type, object } = JSON.parse(line) as Line;
        if (type === 'ERROR') throw new ApiError(object.code ?? 500, object.message ?? 'the watch failed');
        position = object.metadata?.resourceVersion ?? position;
        source.onCurrent?.(position);
        if (type !== 'BOOKMARK') source.onEvent({ type, object });
      }
      source.onCurrent?.(position);
      return position;
    });
  }
}

/**
 * Calls `onChange` whenever one object of the collection at `path` may have changed, and keeps nothing of it. Every
 * failure counts as a change, so that the listener falls back on polling.
 */
export function watchObject(
  client: KubeClient,
  { path, name }: { path: string; name: string },
  onChange: () => void,
  signal: AbortSignal,
): Promise<void> {
  const selectors = { fieldSelector: `metadata.name=${name}` };
  const list: ListWatch['list'] = async () => {
    const listed = await client.get<{ metadata: { resourceVersion: string } }>(path, { query: selectors, signal });
    onChange();
    return { path, resourceVersion: listed.metadata.resourceVersion };
  };
  return new Reflector(client, { selectors, list, onEvent: () => onChange(), onError: () => onChange() }).run(signal);
}

async function* lines(response: IncomingMessage, explain: (error: unknown) => Error): AsyncGenerator<string> {
  let unfinished = '';
  try {
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      const parts = chunk.split('\n');
      parts[0] = unfinished + (parts[0] ?? '');
      unfinished = parts.pop() ?? '';
      yield* parts.filter(Boolean);
    }
  } catch (error) {
    throw explain(error);
  }
}
