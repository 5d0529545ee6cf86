// What exec and port-forward have in common. Both are the library's, which opens WebSockets of its own.
import type { RequestOptions } from 'node:https';
import type { Cluster, KubeConfig } from '@kubernetes/client-node';
import type { KubeClient } from './client.ts';
import { ApiError } from './errors.ts';
import { SERVICE_NAME } from './transport.ts';

/** The client's kubeconfig, at the address that it now uses. `signal` ends a handshake that hangs. */
export function forWebSockets({ kubeConfig, server, isDetoured }: KubeClient, signal: AbortSignal): KubeConfig {
  const getCurrentCluster = (): Cluster | null => {
    const cluster = kubeConfig.getCurrentCluster();
    return cluster && { ...cluster, server: server.replace(/\/$/, '') };
  };
  const applyToHTTPSOptions = async (options: RequestOptions): Promise<void> => {
    await kubeConfig.applyToHTTPSOptions(options);
    options.signal = signal;
    if (isDetoured) options.servername = SERVICE_NAME;
  };
  return Object.assign(Object.create(kubeConfig) as KubeConfig, { getCurrentCluster, applyToHTTPSOptions });
}

/** The library rejects with the WebSocket's error event, whose message alone has the HTTP status. */
export function handshakeError(what: string, event: unknown): Error {
  const { message = 'no cause given' } = event as { message?: string };
  const status = Number(/^Unexpected server response: (\d+)/.exec(message)?.[1]);
  const cause = `${what} failed: ${status === 403 ? 'permission denied' : message}`;
  return status ? new ApiError(status, cause) : new Error(cause);
}
