// A new kubelet may give every static pod a new UID. It starts the new pods at once, but ends the old ones only when it
// has reached an API server. So a host can run two helpers. The earlier one stays in charge, and knows of the later.
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';

export interface Charge {
  hasSuccessor(): boolean;
  /** Also removes its socket. */
  resign(): void;
}

/** Resolves once no earlier helper runs. If the socket cannot be made, this one goes on as the only one. */
export async function takeCharge(root: string, stopping: AbortSignal): Promise<Charge> {
  const path = join(root, 'kube-interlock-retired.sock');
  const toEarlier = connect({ path, signal: stopping }).resume();
  await once(toEarlier, 'close').catch(() => undefined);

  const successors = new Set<Socket>();
  const server = createServer((socket) => {
    successors.add(socket);
    socket.on('error', () => undefined).on('close', () => successors.delete(socket));
    socket.resume();
  });
  if (!stopping.aborted) {
    await rm(path, { force: true });
    await once(server.listen(path), 'listening').catch(() => undefined);
  }
  return {
    hasSuccessor: () => successors.size > 0,
    resign() {
      server.close();
      for (const socket of successors) socket.destroy();
    },
  };
}
