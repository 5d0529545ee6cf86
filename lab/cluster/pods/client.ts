// What a client pod runs. PUT /NAME starts the stream in its body, DELETE /NAME ends it and answers with the result, and
// POST / sends one request of a stream. It needs no API server, so it keeps counting while they are away.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { Agent, createServer, get, type IncomingMessage } from 'node:http';
import { BlockList } from 'node:net';
import { json, text } from 'node:stream/consumers';
import { Load } from '../../load.ts';
import { messageOf } from '../../wait.ts';
import { type ApiCall, likeClientGo, onNewConnections } from './api-client.ts';
import { type ApiStream, PORTS, SLOW_ANSWER_MS, type Stream, type StreamResult, WRITTEN } from './protocol.ts';

const TIMEOUT_MS = 3000;
const API_TIMEOUT_MS = 5000;
const POOL_SIZE = 10;
const WRITE_EVERY = 5;

const cluster = new BlockList();
cluster.addSubnet('198.18.0.0', 15);

/** Returns a function that sends one request and resolves to the name of the pod that answered. */
function sender(stream: Stream | ApiStream, acknowledged: string[] = []): (sequence: number) => Promise<string> {
  if (!cluster.check(stream.address)) throw new Error(`${stream.address} is not an address of the cluster.`);
  if (stream.kind === 'api') return apiSender(stream, acknowledged);
  if (stream.kind === 'udp') return () => overUdp(stream);
  if (stream.kind === 'new' || stream.kind === 'slow') return () => overHttp(stream, false);
  // One agent would use its latest connection for nearly everything, and so reach one pod only.
  const pool = Array.from({ length: POOL_SIZE }, () => new Agent({ keepAlive: true }));
  return (sequence) => overHttp(stream, pool[sequence % POOL_SIZE]);
}

async function overHttp({ kind, address, port }: Stream, agent: Agent | false | undefined): Promise<string> {
  const [path, answerMs] = kind === 'slow' ? ['/slow', SLOW_ANSWER_MS] : ['/', 0];
  const request = get({ host: address, port, path, agent, signal: AbortSignal.timeout(answerMs + TIMEOUT_MS) });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  // From here on, the response reports a broken connection too.
  request.on('error', () => undefined);
  return text(response);
}

function apiSender(stream: ApiStream, acknowledged: string[]): (sequence: number) => Promise<string> {
  const call = (stream.likeClientGo ? likeClientGo : onNewConnections)(stream, API_TIMEOUT_MS);
  const collection = '/api/v1/namespaces/default/configmaps';
  return async (sequence) => {
    const name = sequence % WRITE_EVERY === 0 ? crypto.randomUUID() : undefined;
    const request: ApiCall = name
      ? { method: 'POST', path: collection, body: JSON.stringify({ metadata: { name, labels: { [WRITTEN]: '' } } }) }
      : { method: 'GET', path: `${collection}/kube-root-ca.crt` };
    const { status, body } = await call(request, sequence).catch((error: unknown) => {
      throw new Error(`${request.method}: ${messageOf(error)}`);
    });
    if (status >= 300) throw new Error(`${request.method}: ${status} ${body.slice(0, 200)}`);
    if (name) acknowledged.push(name);
    return body;
  };
}

async function overUdp({ address, port }: Stream): Promise<string> {
  const socket = createSocket('udp4');
  try {
    socket.connect(port, address, () => socket.send('?'));
    return String(
      await once(socket, 'message', { signal: AbortSignal.timeout(TIMEOUT_MS) }).then(([data]) => data as Buffer),
    );
  } finally {
    socket.close();
  }
}

const loads = new Map<string | undefined, { load: Load; acknowledged: string[] }>();

async function obey(request: IncomingMessage): Promise<StreamResult | string> {
  if (request.method === 'GET') return 'ready';
  if (request.method === 'DELETE') {
    const { load, acknowledged } = loads.get(request.url) ?? {};
    if (!load) throw new Error('This pod has no such stream. Has it been restarted?');
    loads.delete(request.url);
    return { ...(await load.stop()), startedAt: load.startedAt, acknowledged };
  }
  const stream = (await json(request)) as Stream | ApiStream;
  if (request.method === 'POST') return sender(stream)(0);
  const acknowledged: string[] = [];
  const load = new Load(sender(stream, acknowledged), { rate: stream.rate, maxInFlight: Infinity });
  loads.set(request.url, { load, acknowledged });
  return 'started';
}

createServer((request, response) => {
  obey(request).then(
    (result) => response.end(JSON.stringify(result)),
    (error: unknown) => response.writeHead(502).end(messageOf(error)),
  );
}).listen(PORTS.client);

process.on('SIGTERM', () => process.exit(0));
