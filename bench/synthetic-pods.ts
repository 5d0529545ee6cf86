import { once } from 'node:events';
import { Agent, createServer, request as forward } from 'node:https';
import { pipeline } from 'node:stream';
import type { Lab } from '../lab/index.ts';

export interface SyntheticPods {
  /** An API address for the guard. */
  url: string;
  /** How many pods are added to the namespace's list. */
  count: number;
  /** How many it has served. */
  served: number;
}

/** A proxy before the real API server, which puts pages of made-up pods ahead of the real ones, of one namespace or all. */
export async function addSyntheticPods(
  { site }: Lab,
  namespace: string,
  podAt: (index: number) => object,
): Promise<SyntheticPods> {
  const host = site.address();
  const feed = { url: `https://${host}:6443`, count: 0, served: 0 };
  const lists = ['/api/v1/pods', `/api/v1/namespaces/${namespace}/pods`];
  const agent = new Agent({ keepAlive: true, ca: site.ca.cert });
  const server = createServer(await site.ca.issue({ commonName: 'feed', names: [host] }), (request, response) => {
    const url = new URL(request.url ?? '/', site.server);
    const { pathname, searchParams: query } = url;
    const wholeList = lists.includes(pathname) && !query.has('watch') && !query.has('labelSelector');
    const position = /^synthetic-(\d+)$/.exec(query.get('continue') ?? 'synthetic-0')?.[1];
    if (wholeList && position !== undefined) {
      const from = Number(position);
      const length = Math.min(Number(query.get('limit')), feed.count - from);
      const items = Array.from({ length }, (_, offset) => podAt(from + offset));
      feed.served += length;
      const page = { kind: 'PodList', apiVersion: 'v1', items, metadata: { continue: `synthetic-${from + length}` } };
      if (length > 0) return void response.setHeader('content-type', 'application/json').end(JSON.stringify(page));
      query.delete('continue');
    }
    const { host: _, ...headers } = request.headers;
    const call = forward(url, { method: request.method, headers, agent }, (answer) => {
      response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      pipeline(answer, response, () => undefined);
    });
    request.pipe(call.on('error', () => response.destroy()));
  });
  server.keepAliveTimeout = 100_000;
  await once(server.listen(6443, host), 'listening');
  site.onStop(() => server.close().closeAllConnections());
  return feed;
}
