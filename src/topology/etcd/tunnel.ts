import { once } from 'node:events';
import type { RequestOptions } from 'node:https';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { Writable } from 'node:stream';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { PortForward } from '@kubernetes/client-node/dist/portforward.js';
import type WebSocket from 'ws';
import { ApiError } from '../../kube/api/errors.ts';
import type { KubeObject } from '../../kube/objects/fields.ts';
import type { Tunnel } from './connection.ts';

/**
 * A loopback port that a port-forward connects to a pod's, since gRPC dials only addresses. It adds no credential:
 * whoever connects still needs a client certificate for etcd.
 */
export async function openTunnel(kubeConfig: KubeConfig, { metadata }: KubeObject, podPort: number): Promise<Tunnel> {
  const closing = new AbortController();
  let failure: Error | undefined;
  const forwarder = new PortForward(abortable(kubeConfig, closing.signal));

  const forward = async (socket: Socket): Promise<void> => {
    const fail = (message: string): void => {
      const status = Number(/^Unexpected server response: (\d+)/.exec(message)?.[1]);
      const cause = `the port-forward to ${metadata.name} failed: ${message}`;
      failure = status ? new ApiError(status, cause) : new Error(cause);
      socket.destroy();
    };
    const errors = new Writable({
      write(chunk: Buffer, _, done) {
        if (chunk.length > 0) fail(chunk.toString());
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
      // The library rejects with the WebSocket's error event.
      fail((event as { message?: string }).message ?? 'no cause given');
    }
  };

  const server = createServer({ noDelay: true }, (socket) => void forward(socket));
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

/** The library has no other way to give up on a handshake that hangs. */
function abortable(kubeConfig: KubeConfig, signal: AbortSignal): KubeConfig {
  const applyToHTTPSOptions = async (options: RequestOptions): Promise<void> => {
    await kubeConfig.applyToHTTPSOptions(options);
    options.signal = signal;
  };
  return Object.assign(Object.create(kubeConfig) as KubeConfig, { applyToHTTPSOptions });
}
