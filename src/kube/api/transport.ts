import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { checkServerIdentity, createSecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { causeOf } from '../../base/errors.ts';
import { GUARD_NAME } from '../marks.ts';
import { ServerClock } from './clock.ts';

export interface Exchange {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
}

type Sent = Pick<Exchange, 'method' | 'path' | 'signal'>;

/** A request that got no answer. */
export class Unreachable extends Error {
  constructor(
    server: string,
    cause: unknown,
    /** The server cannot have acted on it. */
    readonly unsent: boolean,
    /** Named where the server took the request, since it may answer others. */
    request?: Sent,
  ) {
    const during = request ? ` (${requestLine(request)})` : '';
    super(`cannot reach the API server at ${server}: ${causeOf(cause)}${during}`, { cause });
  }
}

/** For a response that stalled or broke off after its headers, of which Node says only "aborted". */
export function unfinishedAnswer(server: string, request: Sent, error: unknown): Error {
  const why = request.signal.aborted ? causeOf(request.signal.reason) : 'the connection closed';
  return new Error(`the API server at ${server} stopped partway through ${requestLine(request)}: ${why}`, {
    cause: error,
  });
}

function requestLine({ method, path }: Sent): string {
  return `${method} ${path.replace(/\?.*/, '')}`;
}

const CREDENTIALS_LAST_MS = 30_000;
const CONNECT_TIMEOUT_MS = 2000;
/** Every API server's certificate covers this name. */
export const SERVICE_NAME = 'kubernetes.default.svc';

/** HTTP to an API server with a kubeconfig's credentials. The library's own client opens a connection per request. */
export class Transport {
  readonly home: string;
  readonly clock = new ServerClock();
  readonly #agent = new https.Agent({ keepAlive: true, maxFreeSockets: 8, timeout: 20_000 });
  #credentials: { until: number; options: Promise<RequestOptions> } | undefined;

  constructor(private readonly kubeConfig: KubeConfig) {
    const server = kubeConfig.getCurrentCluster()?.server ?? '';
    this.home = server.includes('://') ? server : `https://${server}`;
  }

  /** Resolves once the response's headers are in. `impatient` gives up early on connecting: there is another server. */
  async send(server: string, exchange: Exchange, impatient: boolean): Promise<IncomingMessage> {
    const url = new URL(server);
    const credentials = await this.#authenticate();
    const secure = url.protocol === 'https:';
    const options: RequestOptions = {
      ...credentials,
      ...urlToHttpOptions(url),
      ...(server === this.home ? {} : { checkServerIdentity: (_, cert) => checkServerIdentity(SERVICE_NAME, cert) }),
      agent: secure && !this.kubeConfig.getCurrentCluster()?.proxyUrl ? this.#agent : credentials.agent,
      method: exchange.method,
      path: url.pathname.replace(/\/$/, '') + exchange.path,
      headers: { ...(credentials.headers as object), 'user-agent': GUARD_NAME, ...exchange.headers },
      signal: exchange.signal,
    };
    return new Promise((resolve, reject) => {
      const sentAt = Date.now();
      const request = (secure ? https : http).request(options, (response) => {
        // Hosts' clocks may differ, and asking each in turn must not make the time jump.
        if (server === this.home) this.clock.observe(response.headers.date, sentAt, Date.now());
        resolve(response);
      });
      let connected = false;
      request.once('socket', (socket) => {
        connected = !socket.connecting;
        if (connected) return;
        const giveUp = (): unknown => request.destroy(new Error('the connection timed out'));
        const timer = impatient ? setTimeout(giveUp, CONNECT_TIMEOUT_MS) : undefined;
        request.once('close', () => clearTimeout(timer));
        socket.once(secure ? 'secureConnect' : 'connect', () => {
          connected = true;
          clearTimeout(timer);
        });
      });
      request.on('error', (error) => {
        const cause: unknown = exchange.signal.aborted ? exchange.signal.reason : error;
        // A reset looks the same whether the server closed an idle connection or died after it had acted.
        reject(new Unreachable(server, cause, !connected, connected ? exchange : undefined));
      });
      request.end(exchange.body);
    });
  }

  /** After a 401: the token may have been rotated. */
  forgetCredentials(): void {
    this.#credentials = undefined;
  }

  close(): void {
    this.#agent.destroy();
  }

  #authenticate(): Promise<RequestOptions> {
    if (!this.#credentials || performance.now() > this.#credentials.until) {
      this.#credentials = { until: performance.now() + CREDENTIALS_LAST_MS, options: this.#readCredentials() };
    }
    return this.#credentials.options;
  }

  async #readCredentials(): Promise<RequestOptions> {
    const options: RequestOptions = {};
    try {
      await this.kubeConfig.applyToHTTPSOptions(options);
      // Otherwise every connection parses the keys again, and keeps a copy.
      const { ca, cert, key, ...rest } = options;
      return Object.assign(rest, { secureContext: createSecureContext({ ca, cert, key }) });
    } catch (error) {
      this.#credentials = undefined;
      throw new Error(`cannot use the kubeconfig's credentials: ${causeOf(error)}`, { cause: error });
    }
  }
}
