import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { Writable } from 'node:stream';
import { PortForward } from '@kubernetes/client-node/dist/portforward.js';
import type WebSocket from 'ws';
import type { KubeClient } from '../kube/api/client.ts';
import { forWebSockets, handshakeError } from '../kube/api/websockets.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import type { Tunnel } from './connection.ts';

/**
 * A loopback port that a port-forward connects to a pod's, since gRPC dials only addresses. It adds no credential:
 * whoever connects still needs a client certificate for etcd.
 */
export async function openTunnel(client: KubeClient, { metadata }: KubeObject, podPort: number): Promise<Tunnel> {
  const closing = new AbortController();
  let failure: Error | undefined;
  const forwarder = new PortForward(forWebSockets(client, closing.signal));

  const forward = async (socket: Socket): Promise<void> => {
    const fail = (event: unknown): void => {
      failure = handshakeError(`the port-forward to ${metadata.name}`, event);
      socket.destroy();
    };
    const errors = new Writable({
      write(chunk: Buffer, _, done) {
        if (chunk.length > 0) fail({ message: chunk.toString() });
        done();
      },
    });
    socket.on('error', () => undefined);
    closing.signal.addEventListener('abort', () => socket.destroy());
    try {
      const [namespace, name] = [encodeURIComponent(metadata.namespace), encodeURIComponent(metadata.name)];
      const stream = (await forwarder.portForward(namespace, name, [podPort], socket, errors, socket)) as WebSocket;
      stream.once('close', () => socket.destroy());
      if (socket.destroyed) stream.terminate();
      else socket.once('close', () => stream.terminate());
    } catch (event) {
      fail(event);
    }
  };

  const server = createServer({ noDelay: true }, (socket) => {
    void forward(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    get failure() {
      return failure;
    },
    close() {
      closing.abort();
      server.close();
    },
  };
}
