import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Authority } from '../../../../lab/pki.ts';
import { probe } from '../../../../src/features/api-address/probe.ts';
import { Prober } from '../../../../src/features/api-address/prober.ts';

const PATIENT = 30_000;
const servers = [];
let ca,
  url,
  received = 0,
  connections = 0;

async function listening(server) {
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `https://127.0.0.1:${server.address().port}`;
}

beforeAll(async () => {
  ca = await Authority.create('kubernetes');
  const pair = await ca.issue({ commonName: 'common.test', names: ['127.0.0.1', 'api.test', '*.wild.test'] });
  const server = tls.createServer(pair, (socket) =>
    socket.on('data', (data) => (received += data.length)).on('error', () => {}),
  );
  url = await listening(server.on('connection', () => connections++));
});
afterAll(() => servers.forEach((server) => server.close()));

test.each([
  [undefined, 'good'],
  ['api.test', 'good'],
  ['one.wild.test', 'good'],
  ['two.one.wild.test', 'wrong-name'],
  ['common.test', 'wrong-name'],
])('under the server name %s it is %s, and is sent nothing', async (serverName, result) => {
  const names = result === 'good' ? undefined : expect.arrayContaining(['127.0.0.1', 'api.test', '*.wild.test']);
  expect(await probe({ url, serverName }, ca.cert, PATIENT)).toEqual({
    url,
    serverName,
    result,
    names,
    resolved: ['127.0.0.1'],
  });
  expect(received).toBe(0);
});

test("another cluster's API server has the wrong CA, whatever its names", async () => {
  const other = await Authority.create('kubernetes');
  expect(await probe({ url }, other.cert, PATIENT)).toMatchObject({ result: 'wrong-ca' });
});

test('a balancer with no backends refuses, and a silent one times out', async () => {
  const closing = await listening(net.createServer((socket) => socket.destroy()));
  expect(await probe({ url: closing }, ca.cert, PATIENT)).toMatchObject({ result: 'refused' });
  const silent = await listening(net.createServer((socket) => socket.resume().on('error', () => {})));
  expect(await probe({ url: silent }, ca.cert, 200)).toMatchObject({ result: 'timeout' });
});

test('many callers share one probe, until it is too old', async () => {
  let now = 0;
  const prober = new Prober(() => now, 1000);
  const ask = () => prober.probe({ url }, ca.cert, new AbortController().signal);
  const before = connections;
  await Promise.all([ask(), ask(), ask()]);
  await ask();
  expect(connections).toBe(before + 1);
  now = 1000;
  await ask();
  expect(connections).toBe(before + 2);
});
