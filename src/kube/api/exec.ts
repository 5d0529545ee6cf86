import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { V1Status } from '@kubernetes/client-node';
import { Exec } from '@kubernetes/client-node/dist/exec.js';
import type { KubeObject } from '../objects/fields.ts';
import type { KubeClient } from './client.ts';
import { forWebSockets, handshakeError } from './websockets.ts';

export interface ExecResult {
  stdout: string;
  stderr: string;
  /** Why it did not exit 0. */
  failure?: string;
}

/** Runs a program in a container, with no shell. Rejects if it cannot be started, or once `signal` aborts. */
export async function exec(
  client: KubeClient,
  { metadata }: KubeObject,
  container: string,
  command: string[],
  signal: AbortSignal,
): Promise<ExecResult> {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const [namespace, name] = [encodeURIComponent(metadata.namespace), encodeURIComponent(metadata.name)];
  let status: V1Status = { message: 'the connection closed before it ended' };
  const socket = await new Exec(forWebSockets(client, signal))
    .exec(namespace, name, container, command, stdout, stderr, null, false, (ended) => (status = ended))
    .catch((event: unknown) => {
      throw handshakeError(`exec in ${metadata.name}`, event);
    });
  try {
    await once(socket, 'close', { signal });
  } finally {
    socket.terminate();
  }
  return {
    stdout: await text(stdout.end()),
    stderr: await text(stderr.end()),
    failure: status.status === 'Success' ? undefined : status.message,
  };
}
