import type { IncomingMessage } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { type Clock, sleep, within } from '../../base/waiting.ts';
import { ApiError, refusal } from './errors.ts';
import { type Exchange, Transport, unfinishedAnswer, Unreachable } from './transport.ts';

export interface RequestSettings {
  signal?: AbortSignal;
  query?: Record<string, string | number | boolean | undefined>;
  /** For the whole request, with any waits that the server asks for. */
  timeoutMs?: number;
  /** For one attempt, where there is no `timeoutMs`. 10 s unless given. */
  attemptMs?: number;
  /** The form of JSON to ask for. */
  accept?: string;
  /** Ask this one API server, `https://ADDRESS:PORT`. It gets credentials only once its certificate has verified. */
  server?: string;
  /** Called with each `Warning` header, as it came. */
  onWarning?: (header: string) => void;
}

export interface ClientOptions {
  /**
   * For commands: waits out a busy server as kubectl does, for writes too. The guard does not, because a review has a
   * deadline and a controller has its own backoff.
   */
  patient?: boolean;
}

/** A response whose headers are in. */
interface Opened {
  server: string;
  response: IncomingMessage;
}

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
} as const;

const RETRY_HOME_AFTER_MS = 60_000;
const MOST_RETRIES = 10;
/** The longest that a patient client spends on one request. API Priority and Fairness asks for up to 32 s at a time. */
const PATIENCE_MS = 120_000;

/**
 * JSON requests to one cluster. A refusal rejects with an ApiError. When the kubeconfig's address stops answering
 * (a dead balancer, a broken kube-proxy, a retired host), the client moves to the API servers' own addresses.
 */
export class KubeClient {
  readonly #transport: Transport;
  #fallbacks: readonly string[] = [];
  #hasLeftHome = false;
  #detour: { server: string; until: number } | undefined;

  constructor(
    readonly kubeConfig: KubeConfig,
    readonly options: ClientOptions = {},
  ) {
    this.#transport = new Transport(kubeConfig);
  }

  /** The time by the API server's clock. */
  readonly now: Clock = () => this.#transport.clock.now();

  /** The address in use. */
  get server(): string {
    if (this.#detour && performance.now() < this.#detour.until) return this.#detour.server;
    const [firstFallback] = this.#fallbacks;
    return this.#hasLeftHome && firstFallback ? firstFallback : this.#transport.home;
  }

  get isDetoured(): boolean {
    return this.server !== this.#transport.home;
  }

  /** The API servers' own addresses come from the cluster's data, so only the cluster's CA can vouch for them. */
  get verifiesServers(): boolean {
    const cluster = this.kubeConfig.getCurrentCluster();
    return Boolean(cluster && !cluster.skipTLSVerify && (cluster.caData ?? cluster.caFile));
  }

  fallBackTo(servers: readonly string[]): void {
    if (this.verifiesServers) this.#fallbacks = servers;
  }

  /** Uses only these from now on, and never the kubeconfig's address. */
  leaveHomeFor(servers: readonly string[]): void {
    this.fallBackTo(servers);
    this.#hasLeftHome = true;
  }

  /** Moves to one of the fallbacks for a while, when the caller knows better than a failed connection would. */
  detourTo(server: string): void {
    if (this.#fallbacks.includes(server)) this.#detour = { server, until: performance.now() + RETRY_HOME_AFTER_MS };
  }

  get<T = unknown>(path: string, settings?: RequestSettings): Promise<T> {
    return this.#json('GET', path, settings);
  }

  create<T = unknown>(path: string, body: unknown, settings?: RequestSettings): Promise<T> {
    return this.#json('POST', path, settings, body);
  }

  replace<T = unknown>(path: string, body: unknown, settings?: RequestSettings): Promise<T> {
    return this.#json('PUT', path, settings, body);
  }

  patch<T = unknown>(
    path: string,
    type: keyof typeof PATCH_TYPES,
    body: unknown,
    settings?: RequestSettings,
  ): Promise<T> {
    return this.#json('PATCH', path, settings, body, PATCH_TYPES[type]);
  }

  /** `options` are DeleteOptions, such as `{ preconditions: { uid } }`. */
  delete<T = unknown>(path: string, options?: object, settings?: RequestSettings): Promise<T> {
    return this.#json('DELETE', path, settings, options);
  }

  /** A plain-text endpoint, such as `/readyz`. */
  text(path: string, settings: RequestSettings = {}): Promise<string> {
    return this.#read('GET', path, settings, { accept: '*/*' });
  }

  /** A response that stays open, such as a watch, until `signal` aborts. */
  async stream(path: string, query: RequestSettings['query'], signal: AbortSignal): Promise<IncomingMessage> {
    const headers = { accept: 'application/json' };
    const { response } = await this.#open({ method: 'GET', path: withQuery(path, query), headers, signal });
    return response;
  }

  close(): void {
    this.#transport.close();
  }

  async #json<T>(
    method: string,
    path: string,
    settings: RequestSettings = {},
    body?: unknown,
    type = 'application/json',
  ): Promise<T> {
    const { accept = 'application/json' } = settings;
    const sent = body === undefined ? undefined : JSON.stringify(body);
    const content = sent && { 'content-type': type, 'content-length': String(Buffer.byteLength(sent)) };
    const answer = await this.#read(method, path, settings, { accept, ...content }, sent);
    try {
      return JSON.parse(answer) as T;
    } catch {
      throw new Error(`${this.server} did not answer with JSON: is it a Kubernetes API server?`);
    }
  }

  #read(
    method: string,
    path: string,
    settings: RequestSettings,
    headers: Exchange['headers'],
    body?: string,
  ): Promise<string> {
    const attemptMs = settings.timeoutMs ?? settings.attemptMs ?? 10_000;
    const wholeMs = settings.timeoutMs ?? (this.options.patient ? PATIENCE_MS : attemptMs);
    const attempt = async (signal: AbortSignal): Promise<string> => {
      const exchange = { method, path: withQuery(path, settings.query), headers, body, signal };
      const opened = await this.#open(exchange, settings.server);
      for (const header of opened.response.headersDistinct.warning ?? []) settings.onWarning?.(header);
      return bodyOf(opened, exchange);
    };
    return within(wholeMs, settings.signal, async (signal) => {
      for (let retries = 0; ; retries++) {
        try {
          return await within(attemptMs, signal, attempt);
        } catch (error) {
          const pauseMs = this.#pauseAskedFor(method, error);
          // A request to one server is a probe of that server.
          if (pauseMs === undefined || settings.server || retries === MOST_RETRIES) throw error;
          await sleep(pauseMs, signal);
          if (signal.aborted) throw error;
        }
      }
    });
  }

  /** How long to wait before sending a request again, if at all. A server that is busy or shutting down says so. */
  #pauseAskedFor(method: string, error: unknown): number | undefined {
    if (!(error instanceof ApiError)) return undefined;
    const { status, retryAfterMs } = error;
    if (retryAfterMs === undefined || retryAfterMs >= PATIENCE_MS) return undefined;
    const wasTurnedAway = status === 429 || status === 503;
    if (!this.options.patient) return method === 'GET' && wasTurnedAway ? retryAfterMs : undefined;
    // After any other error of the server's, a write may have been applied.
    const isRepeatable = wasTurnedAway || (method === 'GET' && status >= 500);
    return isRepeatable ? retryAfterMs : undefined;
  }

  async #open(exchange: Exchange, only?: string): Promise<Opened> {
    const opened = only
      ? await this.#sendTo([only], exchange, { detour: false })
      : await this.#sendTo(this.#servers(), exchange, { detour: true });
    const { statusCode: status = 0, headers } = opened.response;
    if (status >= 200 && status < 300) return opened;
    if (status === 401) this.#transport.forgetCredentials();
    throw refusal(status, await bodyOf(opened, exchange), headers['retry-after']);
  }

  /** All that may be used, beginning with the one in use. */
  #servers(): string[] {
    const all = [...new Set([this.#hasLeftHome ? this.server : this.#transport.home, ...this.#fallbacks])];
    const first = Math.max(0, all.indexOf(this.server));
    return [...all.slice(first), ...all.slice(0, first)];
  }

  /**
   * Tries each server in turn, then the first again, whose failure may only have been an idle connection closing.
   * A write is sent again only if it provably never left. With `detour`, later requests avoid a server that failed.
   */
  async #sendTo(servers: string[], exchange: Exchange, { detour }: { detour: boolean }): Promise<Opened> {
    const attempts = [...servers, ...servers.slice(0, 1)];
    let firstFailure: unknown;
    for (const [index, server] of attempts.entries()) {
      try {
        return { server, response: await this.#transport.send(server, exchange, servers.length > 1) };
      } catch (error) {
        if (!(error instanceof Unreachable)) throw error;
        firstFailure ??= error;
        const next = attempts[index + 1];
        // A caller that ran out of patience on an open connection says nothing about the server.
        const blamed = error.unsent || !exchange.signal.aborted;
        if (detour && next && blamed) this.#detour = { server: next, until: performance.now() + RETRY_HOME_AFTER_MS };
        const isRepeatable = error.unsent || exchange.method === 'GET';
        if (exchange.signal.aborted || !isRepeatable) break;
      }
    }
    throw firstFailure;
  }
}

async function bodyOf({ server, response }: Opened, exchange: Exchange): Promise<string> {
  try {
    return await readText(response);
  } catch (error) {
    throw unfinishedAnswer(server, exchange, error);
  }
}

function withQuery(path: string, query: RequestSettings['query'] = {}): string {
  const parameters = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) {
    if (value !== undefined) parameters.set(key, String(value));
  }
  return parameters.size > 0 ? `${path}?${parameters.toString()}` : path;
}
