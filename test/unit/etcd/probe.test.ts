import { once } from 'node:events';
import { createServer } from 'node:http2';
import { connect, createServer as createProxy } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { EtcdConnection } from '../../../src/etcd/connection.ts';
import { ConnectionPool } from '../../../src/etcd/pool.ts';
import { EtcdProbe } from '../../../src/etcd/probe.ts';

const PATIENT = { patienceMs: 3_600_000 };
const IMPATIENT = { patienceMs: 1 };

/** A member behind a proxy that passes on only the connections that a test lets through. */
async function memberBehindProxy() {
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

  const endpoint = `http://127.0.0.1:${proxy.address().port}`;
  const opened = [];
  const open = async () => {
    opened.push(new EtcdConnection(endpoint, {}));
    return opened.at(-1);
  };
  const failuresOf = async ({ patienceMs }, signal = new AbortController().signal) => {
    const probe = new EtcdProbe({ endpoints: [endpoint], direct: false, open }, pool, '', patienceMs);
    await probe.askAll(signal);
    probe.close();
    return probe.failures.map(({ error }) => error.message);
  };
  /** A probe whose time runs out as it opens a connection. Resolves with the proxy's side of that. */
  const probeTooSlow = async (patience) => {
    const deadline = new AbortController();
    const failures = failuresOf(patience, deadline.signal);
    const [socket] = await once(proxy, 'connection');
    deadline.abort();
    expect(await failures).toEqual(['no answer in time']);
    return socket;
  };
  return { proxy, letThrough, pool, endpoint, opened, failuresOf, probeTooSlow };
}

test('a connection that outlasts one probe serves the next, and a broken one is replaced', async () => {
  const { proxy, letThrough, pool, endpoint, opened, failuresOf, probeTooSlow } = await memberBehindProxy();
  letThrough(await probeTooSlow(PATIENT));
  expect([await failuresOf(PATIENT), opened.length]).toEqual([[], 1]);

  proxy.on('connection', letThrough);
  pool.take(` ${endpoint}`).close();
  pool.put(` ${endpoint}`, { endpoint, reusable: true, status: () => Promise.reject(new Error('reset')), close() {} });
  expect([await failuresOf(PATIENT), opened.length]).toEqual([[], 2]);
});

test('a member answers the first probe after its kept connection went silent, and that one is dropped', async () => {
  const { proxy, letThrough, pool, endpoint, opened, failuresOf } = await memberBehindProxy();
  proxy.on('connection', letThrough);
  const [[socket]] = await Promise.all([once(proxy, 'connection'), failuresOf(PATIENT)]);

  socket.unpipe().resume();
  const ended = once(socket, 'end');
  expect(await failuresOf(IMPATIENT)).toEqual([]);
  await ended;
  expect(opened.indexOf(pool.take(` ${endpoint}`))).toBe(1);
  opened[1].close();
});

test('over a slow link, a new connection does not displace the one that is further on', async () => {
  const { letThrough, opened, failuresOf, probeTooSlow } = await memberBehindProxy();
  const older = await probeTooSlow(IMPATIENT);
  await probeTooSlow(IMPATIENT);

  letThrough(older);
  expect([await failuresOf(PATIENT), opened.length]).toEqual([[], 2]);
});
