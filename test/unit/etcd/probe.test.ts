import { once } from 'node:events';
import { createServer } from 'node:http2';
import { connect, createServer as createProxy } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { EtcdConnection } from '../../../src/etcd/connection.ts';
import { ConnectionPool } from '../../../src/etcd/pool.ts';
import { EtcdProbe } from '../../../src/etcd/probe.ts';

test('a connection that outlasts one probe serves the next, and a broken one is replaced', async () => {
  // Every call is answered with a status whose header has member id 1.
  const member = createServer().on('stream', (stream) => {
    stream.on('error', () => {}).resume();
    stream.respond({ ':status': 200, 'content-type': 'application/grpc' }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
    stream.end(Buffer.of(0, 0, 0, 0, 4, 0x0a, 2, 0x10, 1));
  });
  const proxy = createProxy((socket) => socket.on('error', () => {}));
  for (const server of [member, proxy]) await once(server.listen(0, '127.0.0.1'), 'listening');
  const letThrough = (socket) =>
    socket.pipe(connect(member.address().port, '127.0.0.1').on('error', () => {})).pipe(socket);
  const pool = new ConnectionPool();
  onTestFinished(() => [pool, proxy, member].forEach((one) => one.close()));

  let opened = 0;
  const open = async (endpoint) => ++opened && new EtcdConnection(endpoint, {});
  const route = { endpoints: [`http://127.0.0.1:${proxy.address().port}`], direct: false, open };
  const failuresOf = async (signal = new AbortController().signal) => {
    const probe = new EtcdProbe(route, pool, '');
    await probe.askAll(signal);
    probe.close();
    return probe.failures.map(({ error }) => error.message);
  };

  const deadline = new AbortController();
  const first = failuresOf(deadline.signal);
  const [socket] = await once(proxy, 'connection');
  deadline.abort();
  expect(await first).toEqual(['no answer in time']);
  letThrough(socket);
  expect([await failuresOf(), opened]).toEqual([[], 1]);

  proxy.on('connection', letThrough);
  pool.take(` ${route.endpoints[0]}`).close();
  pool.put(` ${route.endpoints[0]}`, { reusable: true, status: () => Promise.reject(new Error('reset')), close() {} });
  expect([await failuresOf(), opened]).toEqual([[], 2]);
});
