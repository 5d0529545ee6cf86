import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { folderOf, inProcess } from './cli.ts';

export const listing = (items = []) => ({ body: { items, metadata: { resourceVersion: '1' } } });
export const refusing = (status, headers) => ({ status, headers, body: { message: `refused with ${status}` } });

/**
 * A scripted API server on loopback. `answer` gives `{ status, headers, body }`, or nothing for what an empty cluster
 * would say. `run` runs a command against it.
 */
export async function scriptedApiServer(answer) {
  const requests = [];
  const server = createServer((incoming, response) => {
    const { pathname: path, searchParams } = new URL(incoming.url, 'http://api');
    const request = {
      method: incoming.method,
      path,
      query: Object.fromEntries(searchParams),
      accept: incoming.headers.accept,
    };
    requests.push(request);
    const { status = 200, headers, body = {} } = answer(request) ?? ofEmptyCluster(request);
    response.writeHead(status, headers).end(JSON.stringify(body));
  });
  return { requests, run: await commandsAgainst(server) };
}

/** Has an HTTP server listen on loopback for this test, and resolves with a function that runs a command against it. */
export async function commandsAgainst(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true };
  const config = {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster }],
    contexts: [{ name: 'c', context: { cluster: 'c' } }],
  };
  const kubeconfig = join(folderOf({ config }), 'config');
  return (...args) => inProcess([...args, '--kubeconfig', kubeconfig]);
}

function ofEmptyCluster({ method, path, query }) {
  if (path === '/api' || method === 'PATCH') return {};
  return query.limit || query.labelSelector ? listing() : refusing(404);
}
