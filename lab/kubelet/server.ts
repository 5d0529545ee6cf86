import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { type WebSocket, WebSocketServer } from 'ws';
import type { KeyPair } from '../pki.ts';
import type { Site } from '../site.ts';
import type { Container } from './runtime.ts';

/** Pods are named "NAMESPACE/NAME". */
interface Kubelet {
  address: string;
  poweredOn: boolean;
  connected: boolean;
  addressOf(pod: string): string | undefined;
  container(pod: string): Container | undefined;
}

const PROTOCOL = 'v4.channel.k8s.io';
const DATA_CHANNEL = 0;
const ERROR_CHANNEL = 1;

/**
 * The kubelet's port: pod logs, and port-forward over WebSocket channels, which the API server passes through as they are.
 * SPDY, which kubectl port-forward speaks, is not served.
 */
export async function serveKubeletApi(site: Site, kubelet: Kubelet, identity: KeyPair): Promise<void> {
  const server = createServer({ ...identity, ca: site.ca.cert, requestCert: true }, (request, response) => {
    const { route, pod } = parse(request);
    const output = route === 'containerLogs' && kubelet.connected ? kubelet.container(pod)?.output?.() : undefined;
    response.writeHead(output === undefined ? 404 : 200).end(output);
  });
  const sockets = new WebSocketServer({ noServer: true, handleProtocols: (all) => all.has(PROTOCOL) && PROTOCOL });

  server.on('connection', (socket) => kubelet.poweredOn || socket.destroy());
  server.on('upgrade', (request, socket, head) => {
    const refuse = (status: string): void => void socket.end(`HTTP/1.1 ${status}\r\nContent-Length: 0\r\n\r\n`);
    const { route, pod, port } = parse(request);
    const address = kubelet.addressOf(pod);
    socket.on('error', () => undefined);
    // A kubelet asks the API server to authorize each caller. This is the worst case: nothing is cached.
    if (!kubelet.connected) return refuse('500 Authorization error');
    if (route !== 'portForward' || !address || !port) return refuse('404 Not Found');
    sockets.handleUpgrade(request, socket, head, (client) => forward(client, address, port));
  });

  await once(server.listen(10250, kubelet.address), 'listening');
  site.onStop(() => {
    for (const client of sockets.clients) client.terminate();
    server.close().closeAllConnections();
  });
}

function parse(request: IncomingMessage): { route: string | undefined; pod: string; port: number } {
  const url = new URL(request.url ?? '/', 'https://kubelet');
  const [, route, namespace, name] = url.pathname.split('/');
  return { route, pod: `${namespace}/${name}`, port: Number(url.searchParams.get('port')) };
}

/** Each message starts with its channel's number, and each channel starts with the port. */
function forward(client: WebSocket, host: string, port: number): void {
  const send = (channel: number, data: Buffer): void => client.send(Buffer.concat([Buffer.of(channel), data]));
  const header = Buffer.alloc(2);
  header.writeUInt16LE(port);
  send(DATA_CHANNEL, header);
  send(ERROR_CHANNEL, header);

  const target = connect({ host, port, noDelay: true });
  target.on('data', (data) => send(DATA_CHANNEL, data));
  target.on('error', (error) => send(ERROR_CHANNEL, Buffer.from(`error forwarding port ${port}: ${error.message}`)));
  target.on('close', () => client.close());
  client.on('message', (message: Buffer) => message[0] === DATA_CHANNEL && target.write(message.subarray(1)));
  client.on('error', () => target.destroy()).on('close', () => target.destroy());
}
