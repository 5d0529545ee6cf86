import type { IncomingMessage } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { type Clock, sleep, within } from '../../base/waiting.ts';
import { hasStatus, refusal } from './errors.ts';
import { type Exchange, Transport, Unreachable } from './transport.ts';

export interface RequestSettings {
  signal?: AbortSignal;
  query?: Record<string, string | number | boolean | undefined>;
  /** 10 s unless given. */
  timeoutMs?: number;
  /** Ask this one API server, `https://ADDRESS:PORT`. It gets credentials only once its certificate has verified. */
  server?: string;
  /** Called with each `Warning` header, as it came. */
  onWarning?: (header: string) => void;
}

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
} as const;

const RETRY_HOME_AFTER_MS = 60_000;
const MOST_RETRIES = 10;

/**
 * JSON requests to one cluster. A refusal rejects with an ApiError. When the kubeconfig's address stops answering
 * (a dead balancer, a broken kube-proxy, a retired host), the client moves to the API servers' own addresses.
 */
export class KubeClient {
  readonly #transport: Transport;
  #fallbacks: readonly string[] = [];
  #hasLeftHome = false;
  #detour: { server: string; until: number } | undefined;

  constructor(readonly kubeConfig: KubeConfig) {
    this.#transport = new Transport(kubeConfig);
  }

  /** The time by the API server's clock. */
  readonly now: Clock = () => this.#transport.clock.now();

  /** The address in use. */
  get server(): string {
    if (this.#detour && performance.now() < this.#detour.until) return this.#detour.server;
    return (this.#hasLeftHome && this.#fallbacks[0]) || this.#transport.home;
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
  stream(path: string, query: RequestSettings['query'], signal: AbortSignal): Promise<IncomingMessage> {
    return this.#open({ method: 'GET', path: withQuery(path, query), headers: { accept: 'application/json' }, signal });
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
    const sent = body === undefined ? undefined : JSON.stringify(body);
    const content = sent && { 'content-type': type, 'content-length': String(Buffer.byteLength(sent)) };
    const answer = await this.#read(method, path, settings, { accept: 'application/json', ...content }, sent);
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
    return within(settings.timeoutMs ?? 10_000, settings.signal, async (signal) => {
      const exchange = { method, path: withQuery(path, settings.query), headers, body, signal };
      const isRepeatable = method === 'GET' && !settings.server;
      const response = await (isRepeatable ? this.#openPatiently(exchange) : this.#open(exchange, settings.server));
      if (settings.onWarning) response.headersDistinct.warning?.forEach((header) => settings.onWarning?.(header));
      return readText(response);
    });
  }

  /** Asks again when told to, as client-go does. A server that is busy says so, and so does one that is shutting down. */
  async #openPatiently(exchange: Exchange): Promise<IncomingMessage> {
    for (let retries = 0; ; retries++) {
      try {
        return await this.#open(exchange);
      } catch (error) {
        if (!hasStatus(error, 429, 503) || error.retryAfterMs === undefined || retries === MOST_RETRIES) throw error;
        await sleep(error.retryAfterMs, exchange.signal);
        if (exchange.signal.aborted) throw error;
      }
    }
  }

  async #open(exchange: Exchange, only?: string): Promise<IncomingMessage> {
    const response = await (only ? this.#sendTo([only], exchange) : this.#sendTo(this.#servers(), exchange, true));
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return response;
    if (status === 401) this.#transport.forgetCredentials();
    throw refusal(status, await readText(response), response.headers['retry-after']);
  }

  #servers(): string[] {
    const all = [...new Set([this.#hasLeftHome ? this.server : this.#transport.home, ...this.#fallbacks])];
    const first = Math.max(0, all.indexOf(this.server));
    return [...all.slice(first), ...all.slice(0, first)];
  }

  /**
   * Tries each server in turn, then the first again, whose failure may only have been an idle connection closing.
   * A write is sent again only if it provably never left.
   */
  async #sendTo(servers: string[], exchange: Exchange, remember = false): Promise<IncomingMessage> {
    const attempts = [...servers, ...servers.slice(0, 1)];
    let firstFailure: unknown;
    for (const [index, server] of attempts.entries()) {
      try {
        return await this.#transport.send(server, exchange, servers.length > 1);
      } catch (error) {
        if (!(error instanceof Unreachable)) throw error;
        firstFailure ??= error;
        const next = attempts[index + 1];
        // A caller that ran out of patience on an open connection says nothing about the server.
        const blamed = error.unsent || !exchange.signal.aborted;
        if (remember && next && blamed) this.#detour = { server: next, until: performance.now() + RETRY_HOME_AFTER_MS };
        if (exchange.signal.aborted || !(error.unsent || exchange.method === 'GET')) break;
      }
    }
    throw firstFailure;
  }
}

function withQuery(path: string, query: RequestSettings['query'] = {}): string {
  const given = Object.entries(query).flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}
