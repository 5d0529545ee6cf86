// The requests that `watch` sends. A failure that a retry would hide is what it is there to see, so there is only one
// retry: that of every HTTP client, when the server has closed a kept connection.
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { causeOf, codeOf, InputError } from '../../../base/errors.ts';
import { Flights } from '../../../base/flights.ts';
import { within } from '../../../base/waiting.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { refusal } from '../../../kube/api/errors.ts';
import { Transport, Unreachable } from '../../../kube/api/transport.ts';
import { snapshot } from '../../../kube/read.ts';
import { apiServerUrls } from '../../../kube/routing.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { type Connection, TIMEOUT_MS } from './receipt.ts';
import type { Sample } from './tally.ts';

type Outcome = Pick<Sample, 'failure' | 'retried'>;
type Send = (connection: Connection, signal: AbortSignal) => Promise<IncomingMessage>;

export interface Probe {
  target: string;
  /** An API server may turn out to have left rotation, and then its failure does not count. */
  send(connection: Connection): Promise<Outcome | 'out-of-rotation'>;
}

const MOST_ERROR_BYTES = 8192;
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

export function apiServerTarget(server: string): string {
  return `apiserver/${new URL(server).host}`;
}

export class Probes {
  readonly #transports: Record<Connection, Transport>;
  readonly #agents = { 'http:': new http.Agent({ keepAlive: true }), 'https:': new https.Agent({ keepAlive: true }) };
  /** By origin, the connections that the agents keep, in the order in which they hand them out again. */
  readonly #kept = new Map<string, Socket[]>();
  readonly #rereads = new Flights<string[]>();

  constructor(
    private readonly client: KubeClient,
    private readonly urls: readonly URL[],
  ) {
    this.#transports = { new: new Transport(client.kubeConfig), reused: new Transport(client.kubeConfig) };
  }

  /** The target that is the cluster's address. */
  get address(): string {
    return apiServerTarget(this.#transports.new.home);
  }

  /** The cluster's address, each API server in rotation, each aggregated API, and the URLs. */
  all(view: ClusterView): Probe[] {
    const { home } = this.#transports.new;
    const servers = apiServerUrls(view).filter((server) => server !== home);
    const aggregated = view.list('APIService').filter(({ spec }) => spec.service);
    return [
      { target: this.address, send: (connection) => this.#ask(connection, home, READ) },
      ...servers.map((server): Probe => ({
        target: apiServerTarget(server),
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
  #ask(connection: Connection, server: string, path: string): Promise<Outcome> {
    const send: Send = (on, signal) => {
      const headers = { accept: 'application/json', ...(on === 'new' && { connection: 'close' }) };
      return this.#transports[on].send(server, { method: 'GET', path, headers, signal }, false);
    };
    return this.#outcomeOf(`apiserver ${server}`, connection, send, (status) => status >= 500 || status === 429);
  }

  #get(connection: Connection, url: URL): Promise<Outcome> {
    const secure = url.protocol === 'https:';
    const send: Send = async (on, signal) => {
      const agent = on === 'reused' && this.#agents[secure ? 'https:' : 'http:'];
      const request = (secure ? https : http).get(url, { agent, signal });
      // After the headers, the response reports a broken connection too.
      const [response] = (await once(
        request.on('error', () => undefined),
        'response',
      )) as [IncomingMessage];
      return response;
    };
    return this.#outcomeOf(url.origin, connection, send, (status) => status >= 400);
  }

  #outcomeOf(origin: string, connection: Connection, send: Send, fails: (status: number) => boolean): Promise<Outcome> {
    const wasKept = connection === 'reused' && this.#keptFor(origin).pop() !== undefined;
    return within(TIMEOUT_MS, undefined, async (signal) => {
      let retried = false;
      try {
        const sendAgain = (): Promise<IncomingMessage> => {
          retried = true;
          return send('new', signal);
        };
        let response = await send(connection, signal).catch((error: unknown) => {
          if (!wasKept || !isCleanClose(error)) throw error;
          return sendAgain();
        });
        if (wasKept && !retried && isGoodbye(response)) {
          response.destroy();
          response = await sendAgain();
        }
        const { socket, statusCode = 0 } = response;
        const body = await beginningOf(response);
        if (connection === 'reused' && !retried) this.#keptFor(origin).push(socket);
        return fails(statusCode) ? { failure: errorIn(response, body) } : { retried };
      } catch (error) {
        return { failure: causeOf(signal.aborted ? signal.reason : error) };
      }
    });
  }

  #keptFor(origin: string): Socket[] {
    const open = (this.#kept.get(origin) ?? []).filter(({ writable }) => writable);
    this.#kept.set(origin, open);
    return open;
  }

  /** The watch of the endpoints may be behind, above all if it was served by the very server that has left. */
  async #unlessLeft(server: string, outcome: Outcome): Promise<Outcome | 'out-of-rotation'> {
    if (outcome.failure === undefined) return outcome;
    const read = async (): Promise<string[]> =>
      apiServerUrls(
        await snapshot({ client: this.client, now: this.client.now }, () => ROTATION, AbortSignal.timeout(TIMEOUT_MS)),
      );
    const servers = await this.#rereads.next('', read).catch((): string[] => []);
    return servers.length > 0 && !servers.includes(server) ? 'out-of-rotation' : outcome;
  }
}

/** Node reports an end before any answer as ECONNRESET too, but only a real reset comes from a system call. */
function isCleanClose(error: unknown): boolean {
  const cause = error instanceof Unreachable ? error.cause : error;
  return codeOf(cause) === 'EPIPE' || (codeOf(cause) === 'ECONNRESET' && !Object.hasOwn(cause as Error, 'syscall'));
}

/** How an API server that is shutting down closes a kept connection: it asks the client to come again on another. */
function isGoodbye({ statusCode = 0, headers }: IncomingMessage): boolean {
  return [429, 503].includes(statusCode) && headers['retry-after'] !== undefined;
}

/** Reads it to its end. */
async function beginningOf(response: IncomingMessage): Promise<string> {
  let text = '';
  for await (const chunk of response.setEncoding('utf8')) if (text.length < MOST_ERROR_BYTES) text += chunk as string;
  return text;
}

function errorIn({ statusCode = 0, headers }: IncomingMessage, body: string): string {
  const said = headers['content-type']?.includes('html') ? '' : body;
  const text = causeOf(refusal(statusCode, said)).replace(`HTTP ${statusCode}`, '').trim();
  return text ? `answered ${statusCode}: ${text}` : `answered ${statusCode}`;
}

/** A password is never shown. */
function shown(url: URL): string {
  return url.origin + url.pathname + url.search;
}
