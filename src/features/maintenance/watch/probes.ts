// The requests that `watch` sends. None is ever sent again: a failure that a retry would hide is what it is there to see.
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { finished } from 'node:stream/promises';
import { causeOf, InputError } from '../../../base/errors.ts';
import { Flights } from '../../../base/flights.ts';
import { within } from '../../../base/waiting.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { Transport } from '../../../kube/api/transport.ts';
import { snapshot } from '../../../kube/read.ts';
import { apiServerUrls } from '../../../kube/routing.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { Connection } from './receipt.ts';

export interface Probe {
  target: string;
  /** Resolves with why it failed, if it did, and with null if the request turns out not to count. */
  send(connection: Connection): Promise<string | undefined | null>;
}

export const TIMEOUT_MS = 3000;
/** A read that needs etcd. `/readyz` fails during a shutdown delay, while every client is still served. */
const READ = '/api/v1/namespaces?limit=1';
const ROTATION = (['Endpoints', 'EndpointSlice'] as const).map((kind) => ({
  kind,
  namespace: 'default',
  name: 'kubernetes',
}));

export function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw new InputError('--url takes an http or https URL, such as https://shop.example.test/healthz');
}

export class Probes {
  readonly #transports: Record<Connection, Transport>;
  readonly #agents = { 'http:': new http.Agent({ keepAlive: true }), 'https:': new https.Agent({ keepAlive: true }) };
  readonly #rereads = new Flights<string[]>();

  constructor(
    private readonly client: KubeClient,
    private readonly urls: readonly URL[],
  ) {
    this.#transports = { new: new Transport(client.kubeConfig), reused: new Transport(client.kubeConfig) };
  }

  /** The cluster's address, each API server in rotation, each aggregated API, and the URLs. */
  all(view: ClusterView): Probe[] {
    const { home } = this.#transports.new;
    const servers = apiServerUrls(view).filter((server) => server !== home);
    const aggregated = view.list('APIService').filter(({ spec }) => spec.service);
    return [
      { target: `apiserver/${new URL(home).host}`, send: (connection) => this.#ask(connection, home, READ) },
      ...servers.map((server): Probe => ({
        target: `apiserver/${new URL(server).host}`,
        send: async (connection) => this.#unlessLeft(server, await this.#ask(connection, server, READ)),
      })),
      ...aggregated.map(({ metadata, spec: { group = '', version = '' } }): Probe => ({
        target: `apiservice/${metadata.name}`,
        send: (connection) =>
          this.#ask(connection, home, `/apis/${[group, version].map(encodeURIComponent).join('/')}`),
      })),
      ...this.urls.map((url): Probe => ({ target: shown(url), send: (connection) => this.#get(connection, url) })),
    ];
  }

  close(): void {
    for (const transport of Object.values(this.#transports)) transport.close();
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  /** Any answer but an error of the server's shows that it serves. */
  #ask(connection: Connection, server: string, path: string): Promise<string | undefined> {
    const headers = { accept: 'application/json', ...(connection === 'new' && { connection: 'close' }) };
    return failureOf(
      (signal) => this.#transports[connection].send(server, { method: 'GET', path, headers, signal }, false),
      (status) => status >= 500 || status === 429,
    );
  }

  #get(connection: Connection, url: URL): Promise<string | undefined> {
    const secure = url.protocol === 'https:';
    const agent = connection === 'reused' && this.#agents[secure ? 'https:' : 'http:'];
    const send = async (signal: AbortSignal): Promise<IncomingMessage> => {
      const request = (secure ? https : http).get(url, { agent, signal });
      // After the headers, the response reports a broken connection too.
      const [response] = (await once(
        request.on('error', () => undefined),
        'response',
      )) as [IncomingMessage];
      return response;
    };
    return failureOf(send, (status) => status >= 400);
  }

  /** The watch of the endpoints may be behind, above all if it was served by the very server that has left. */
  async #unlessLeft(server: string, failure: string | undefined): Promise<string | undefined | null> {
    if (failure === undefined) return undefined;
    const read = async (): Promise<string[]> =>
      apiServerUrls(
        await snapshot({ client: this.client, now: this.client.now }, () => ROTATION, AbortSignal.timeout(TIMEOUT_MS)),
      );
    const servers = await this.#rereads.next('', read).catch((): string[] => []);
    return servers.length > 0 && !servers.includes(server) ? null : failure;
  }
}

function failureOf(
  send: (signal: AbortSignal) => Promise<IncomingMessage>,
  fails: (status: number) => boolean,
): Promise<string | undefined> {
  return within(TIMEOUT_MS, undefined, async (signal) => {
    try {
      const response = await send(signal);
      await finished(response.resume());
      return fails(response.statusCode ?? 0) ? `answered ${response.statusCode}` : undefined;
    } catch (error) {
      return causeOf(signal.aborted ? signal.reason : error);
    }
  });
}

/** A password is never shown. */
function shown(url: URL): string {
  return url.origin + url.pathname + url.search;
}
