import type { IncomingMessage } from 'node:http';
import { within } from '../../base/waiting.ts';
import type { KubeClient } from './client.ts';
import { ApiError } from './errors.ts';

export interface Watch {
  /** Of the collection. */
  path: string;
  selectors: { labelSelector?: string; fieldSelector?: string };
  /** The resource version after which to report changes. */
  from: string;
  /** The shortest life of the request. */
  seconds: number;
}

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: { metadata?: { resourceVersion?: string } };
}

interface Failure {
  type: 'ERROR';
  object: { code?: number; message?: string };
}

/**
 * One watch request. Resolves with the version to resume from. Rejects with a 410 if `from` has been compacted away,
 * and with a timeout if the watch outlives its request, since it has then gone silent.
 */
export function watch(
  client: KubeClient,
  { path, selectors, from, seconds }: Watch,
  onEvent: (event: WatchEvent) => void,
  outer: AbortSignal,
): Promise<string> {
  // Watches that began together do not end together.
  const timeoutSeconds = Math.round(seconds * (1 + Math.random() / 2));
  return within((timeoutSeconds + seconds / 6) * 1000, outer, async (signal) => {
    const query = { ...selectors, watch: true, allowWatchBookmarks: true, resourceVersion: from, timeoutSeconds };
    let position = from;
    for await (const line of lines(await client.stream(path, query, signal))) {
      signal.throwIfAborted();
      const event = JSON.parse(line) as WatchEvent | Failure;
      if (event.type === 'ERROR') {
        throw new ApiError(event.object.code ?? 500, event.object.message ?? 'the watch failed');
      }
      position = event.object.metadata?.resourceVersion ?? position;
      onEvent(event);
    }
    return position;
  });
}

async function* lines(response: IncomingMessage): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
    const parts = chunk.split('\n');
    parts[0] = rest + (parts[0] ?? '');
    rest = parts.pop() ?? '';
    yield* parts.filter(Boolean);
  }
}
