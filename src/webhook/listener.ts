import type { ServerResponse } from 'node:http';
import type { Server } from 'node:https';
import { Server as TcpServer } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import type { KeyPair } from '../base/certificates.ts';
import { FailureLog } from '../base/failure-log.ts';
import { listen, type Socket } from '../base/sockets.ts';
import { sleep } from '../base/waiting.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { Callers, readClientAuthorities } from './callers.ts';
import { createWebhookServer, type ServerOptions } from './server.ts';

export interface ListenerOptions extends Pick<
  ServerOptions,
  'webhooks' | 'metrics' | 'log' | 'config' | 'acceptsPath'
> {
  /** Unset for a saved cluster. */
  client?: KubeClient;
  socket: Socket;
}

/** A connection that is in use gets a request, and with it a clean close, well within this. */
const IDLE_AFTER_MS = 1000;
/** The API server's own timeout. */
const ANSWERED_WITHIN_MS = 5000;

/** The webhooks' HTTPS server: changes certificates in place, and closes without failing a review. */
export class Listener {
  readonly #server: Server;
  readonly #badAuthorities: FailureLog;
  #tls: (KeyPair & { ca: string[] }) | undefined;

  constructor(private readonly options: ListenerOptions) {
    const { client, config, log } = options;
    this.#badAuthorities = new FailureLog(log, 'client CA refused; keeping the previous one');
    this.#server = createWebhookServer({
      ...options,
      // Asked for always and checked per request, so that a reload can turn the check on.
      tls: { requestCert: true, rejectUnauthorized: false },
      authenticate: new Callers(client, config, log).authenticate,
    });
  }

  get listening(): boolean {
    return this.#server.listening;
  }

  /** Also reads the callers' CA again. */
  async present({ cert, key }: KeyPair): Promise<void> {
    const ca = await readClientAuthorities(this.options.config().callers).catch((error: unknown) => {
      this.#badAuthorities.report(error);
      return this.#tls?.ca ?? [];
    });
    const [before, after] = [this.#tls, { cert, key, ca }];
    if (isDeepStrictEqual(before, after)) return;
    this.#server.setSecureContext({ ...after, minVersion: 'TLSv1.2' });
    this.#tls = after;
    // A connection's client was verified once, against the authorities of that time.
    if (before && ca.length > 0 && !isDeepStrictEqual(before.ca, ca)) this.#server.closeAllConnections();
  }

  async open(): Promise<void> {
    const { log, socket } = this.options;
    if (this.listening) return;
    const address = await listen(this.#server, socket);
    log.info({ address }, 'serving webhooks');
  }

  idle(): Promise<void> {
    return this.options.webhooks.idle();
  }

  /** Cutting an idle connection races with the API server's next call, so each is first offered a last answer. */
  async close(): Promise<void> {
    const server = this.#server;
    if (!server.listening) return;
    server.prependListener('request', (_, response: ServerResponse) => response.setHeader('connection', 'close'));
    const closed = new AbortController();
    // An HTTP server's own `close` cuts idle connections at once.
    TcpServer.prototype.close.call(server, () => closed.abort());
    await sleep(IDLE_AFTER_MS, closed.signal);
    const sweep = setInterval(() => server.closeIdleConnections(), 50);
    await sleep(ANSWERED_WITHIN_MS, closed.signal);
    clearInterval(sweep);
    server.closeAllConnections();
  }
}
