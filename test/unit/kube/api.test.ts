// The protocol's corners, against a scripted server. The fault suite meets the same ones on a real API server.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Authority, base64 } from '../../../lab/pki.ts';
import { KubeClient } from '../../../src/kube/api/client.ts';
import { ServerClock } from '../../../src/kube/api/clock.ts';
import { list } from '../../../src/kube/api/list.ts';
import { pathTo } from '../../../src/kube/api/paths.ts';
import { Informer } from '../../../src/kube/informer.ts';
import { Store } from '../../../src/kube/store.ts';

let authority;
beforeAll(async () => {
  authority = await Authority.create('cluster');
});

async function serve(handle, issuer = authority) {
  const tls = await issuer.issue({ commonName: 'api', names: ['127.0.0.1', 'kubernetes.default.svc'] });
  const requests = [];
  const server = createServer(tls, (request, response) => {
    const query = Object.fromEntries(new URL(request.url, 'https://api').searchParams);
    requests.push(query);
    handle(query, response, request.url.split('?')[0]);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  return { url: `https://127.0.0.1:${server.address().port}`, requests, stop };
}

function clientOf({ url }, options) {
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromClusterAndUser(
    { name: 'c', server: url, caData: base64(authority.cert) },
    { name: 'u', token: 't' },
  );
  const client = new KubeClient(kubeConfig, options);
  onTestFinished(() => client.close());
  return client;
}

describe('an informer', () => {
  const node = (name, resourceVersion = '1') => ({ metadata: { name, resourceVersion } });
  const page = (response, names, metadata) =>
    response.end(JSON.stringify({ items: names.map((name) => node(name)), metadata }));
  const event = (type, object) => `${JSON.stringify({ type, object })}\n`;

  async function follow(handle, options) {
    const server = await serve(handle);
    const store = new Store();
    const errors = [];
    const informer = new Informer(
      { kind: 'Node' },
      {
        client: clientOf(server),
        store,
        now: Date.now,
        onChange() {},
        onError: (error) => errors.push(error),
        ...options,
      },
    );
    onTestFinished(() => informer.stop());
    const names = () =>
      store
        .list('Node')
        .map(({ metadata }) => metadata.name)
        .sort();
    return { ...server, errors, store, shows: (expected) => expect.poll(names, { timeout: 20_000 }).toEqual(expected) };
  }

  test('pages, applies events that span chunks, and resumes from a bookmark', async () => {
    const informer = await follow((query, response) => {
      if (!query.watch)
        return query.continue
          ? page(response, ['b'], { resourceVersion: '5' })
          : page(response, ['a'], { resourceVersion: '5', continue: 'more' });
      if (query.resourceVersion === '9') return response.write(event('ADDED', node('d', '10')));
      const events =
        event('DELETED', node('a', '6')) + event('ADDED', node('c', '7')) + event('BOOKMARK', node('', '9'));
      response.write(events.slice(0, 30), () => response.end(events.slice(30)));
    });
    await informer.shows(['b', 'c', 'd']);
    expect(informer.requests.filter(({ watch }) => watch)).toMatchObject([
      { resourceVersion: '5', allowWatchBookmarks: 'true' },
      { resourceVersion: '9' },
    ]);
  });

  test('lists again after a 410, and drops what was deleted meanwhile', async () => {
    let lists = 0;
    const informer = await follow((query, response) => {
      if (!query.watch) page(response, ++lists === 1 ? ['a'] : ['b'], { resourceVersion: String(lists) });
      else if (lists === 1) response.end(event('ERROR', { code: 410, message: 'too old' }));
    });
    await informer.shows(['b']);
    expect(informer.errors).toEqual([]);
  });

  test('gives up on a watch that has gone silent', async () => {
    let lists = 0;
    const handle = (query, response) =>
      query.watch ? response.flushHeaders() : page(response, ++lists === 1 ? ['a'] : ['b'], { resourceVersion: '1' });
    const informer = await follow(handle, { watchSeconds: 1 });
    await informer.shows(['b']);
    expect(informer.errors[0].message).toContain('no answer within');
  });

  test('has one watch for any number of namespaces, and lists only those that are new', async () => {
    const pod = (namespace) => ({ metadata: { namespace, name: 'a', resourceVersion: '1' } });
    const inEach = (namespaces) => namespaces.map((namespace) => ({ kind: 'Pod', namespace }));
    const many = Array.from({ length: 100 }, (_, index) => `team-${index}`);
    const lists = [];
    const server = await serve((query, response, path) => {
      if (query.watch) return response.write(event('MODIFIED', pod('unwanted')));
      lists.push(path);
      const namespaces = /namespaces\/([^/]+)/.exec(path)?.slice(1) ?? [...many, 'late', 'unwanted'];
      response.end(JSON.stringify({ items: namespaces.map(pod), metadata: { resourceVersion: '1' } }));
    });
    const store = new Store();
    const options = { client: clientOf(server), store, now: Date.now, onChange() {}, onError() {} };
    const informer = new Informer({ kind: 'Pod' }, options, inEach(many));
    onTestFinished(() => informer.stop());
    const held = () => new Set(store.list('Pod').map(({ metadata }) => metadata.namespace));
    await expect.poll(held, { timeout: 20_000 }).toEqual(new Set(many));

    const next = [...many.slice(1), 'late'];
    informer.retarget(inEach(next));
    await expect.poll(held, { timeout: 20_000 }).toEqual(new Set(next));
    expect(lists).toEqual(['/api/v1/pods', '/api/v1/namespaces/late/pods']);
    expect(server.requests.filter(({ watch }) => watch).length).toBeLessThanOrEqual(2);
    expect(['late', 'team-0', 'unwanted'].map((namespace) => store.covers('Pod', namespace))).toEqual([
      true,
      false,
      false,
    ]);
  });

  test('that is refused covers nothing', async () => {
    const informer = await follow((_, response) => response.writeHead(403).end('{"message":"forbidden"}'));
    await expect.poll(() => informer.errors[0]?.status, { timeout: 20_000 }).toBe(403);
    expect(informer.store.ageOf('Node', '', Date.now())).toBe(Infinity);
  });
});

describe('the client', () => {
  const answering = (name) => (_, response) => response.setHeader('connection', 'close').end(JSON.stringify({ name }));

  test('sends a read again after a reset, and never a write, which may have been applied', async () => {
    const server = await serve(({ reset }, response) => (reset ? response.socket.destroy() : response.end('{}')));
    const client = clientOf(server);
    const sent = (reset) => server.requests.filter((query) => query.reset === reset).length;
    await client.get('/x');
    await expect(client.create('/x', {}, { query: { reset: 'write' } })).rejects.toThrow('cannot reach');
    await client.get('/x');
    await expect(client.get('/x', { query: { reset: 'read' } })).rejects.toThrow('cannot reach');
    expect([sent('write'), sent('read')]).toEqual([1, 2]);
  });

  test("moves to an API server's own address when the kubeconfig's stops answering", async () => {
    const [home, other] = [await serve(answering('home')), await serve(answering('other'))];
    const client = clientOf(home);
    client.fallBackTo([other.url]);
    expect(await client.get('/x')).toEqual({ name: 'home' });
    home.stop();
    expect(await client.create('/x', {})).toEqual({ name: 'other' });
  });

  test('takes a detour when told to, but only to a fallback', async () => {
    const [home, other] = [await serve(answering('home')), await serve(answering('other'))];
    const client = clientOf(home);
    client.detourTo(other.url);
    expect(await client.get('/x')).toEqual({ name: 'home' });
    client.fallBackTo([other.url]);
    client.detourTo(other.url);
    expect(await client.get('/x')).toEqual({ name: 'other' });
  });

  test('sends nothing to an address with another CA', async () => {
    const [home, stranger] = [
      await serve(answering('home')),
      await serve(answering('stranger'), await Authority.create('other')),
    ];
    const client = clientOf(home);
    client.fallBackTo([stranger.url]);
    home.stop();
    await expect(client.get('/x')).rejects.toThrow(`cannot reach the API server at ${home.url}`);
    expect(stranger.requests).toEqual([]);
  });

  const nodes = (client) => list(client, { kind: 'Node' });
  const write = (client) => client.create('/x', {});

  // prettier-ignore
  test.each([
    ["a command's list", { patient: true }, nodes, 429, '0', 2],
    ["a command's list", { patient: true }, nodes, 504, '0', 2],
    ["a command's write", { patient: true }, write, 429, '0', 2],
    ["a command's write, which may have been applied,", { patient: true }, write, 504, '0', 1],
    ["a command's write", { patient: true }, write, 429, undefined, 1],
    ["a command's list", { patient: true }, nodes, 429, '3600', 1],
    ["the guard's list", {}, nodes, 429, '0', 2],
    ["the guard's write", {}, write, 429, '0', 1],
  ].map(([what, options, send, status, after, times]) => ({ what, options, send, status, after, times })))(
    'sends $what $times times after a $status with Retry-After $after',
    async ({ options, send, status, after, times }) => {
      const server = await serve((_, response) => {
        if (server.requests.length === 1) response.writeHead(status, after && { 'retry-after': after });
        response.end('{"metadata":{}}');
      });
      const refusal = await send(clientOf(server, options)).then(() => undefined, (error) => error.status);
      expect([server.requests.length, refusal]).toEqual([times, times === 1 ? status : undefined]);
    },
  );

  test("a command's wait for a busy server is not taken from the time for an answer", async () => {
    const server = await serve((_, response) => {
      if (server.requests.length === 1) response.writeHead(429, { 'retry-after': '4' });
      response.end('{}');
    });
    expect(await clientOf(server, { patient: true }).get('/x', { attemptMs: 3900 })).toEqual({});
  });

  test.each([
    ['before its headers', () => undefined],
    ['after them', (response) => response.write('{')],
    ['in a refusal', (response) => response.writeHead(500).write('{')],
  ])('an answer that stalls %s names the server, the request and the wait', async (_, begin) => {
    const waiting = new AbortController();
    const server = await serve((_, response) => {
      begin(response);
      setTimeout(() => waiting.abort(new Error('no answer within 100 ms')), 100);
    });
    const error = await clientOf(server)
      .get('/x', { signal: waiting.signal })
      .catch((failure) => failure);
    for (const part of [server.url, 'GET /x', 'within 100 ms']) expect(error.message).toContain(part);
  });

  test('keeps a name within its path', () => {
    expect(pathTo('Pod', 'a', '../../secrets?x')).toBe('/api/v1/namespaces/a/pods/..%2F..%2Fsecrets%3Fx');
    expect(() => pathTo('Pod', 'a', '..')).toThrow('no object is named');
  });
});

test.each([0, 300_000, -300_000])("the clock follows a server's that is %i ms ahead", (skew) => {
  const clock = new ServerClock();
  for (let sent = 1e12; sent < 1e12 + 3000; sent += 37)
    clock.observe(new Date(sent + 2 + skew).toUTCString(), sent, sent + 5);
  const before = Date.now();
  const seen = clock.now() - skew;
  expect(seen).toBeGreaterThan(before - 50);
  expect(seen).toBeLessThan(Date.now() + 50);
});
