import type { KubernetesObject } from '@kubernetes/client-node';
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { objectPath, referenceTo, resourcePath } from './resources.ts';
import type { Credentials } from './site.ts';
import { sleep } from './wait.ts';

export interface Answer<T = unknown> {
  status: number;
  ok: boolean;
  /** Parsed, if it is JSON. */
  body: T;
  /** The message of a refusal. */
  message: string;
  warnings: string[];
  headers: IncomingHttpHeaders;
}

export interface RequestOptions {
  body?: unknown;
  /** A body to send as it is, in place of `body`. */
  text?: string;
  contentType?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface ListOptions {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

export interface DeleteOptions {
  dryRun?: boolean;
  gracePeriodSeconds?: number;
  propagationPolicy?: 'Orphan' | 'Background' | 'Foreground';
  preconditions?: { uid?: string };
}

export interface PatchOptions {
  /** Default: a JSON patch for an array, else a merge patch. */
  type?: 'merge' | 'strategic-merge' | 'json';
  subresource?: string;
}

/** An object to send. Only what names it is checked. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name?: string; namespace?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export class ApiError extends Error {
  constructor(
    what: string,
    readonly answer: Answer,
  ) {
    super(`${what}: ${answer.status} ${answer.message}`);
  }
}

const CONNECTION_ATTEMPTS = 10;

/**
 * A small client of the Kubernetes API, independent of the one that the product uses.
 * Objects are named by a kind and "NAMESPACE/NAME" or "NAME".
 */
export class Api {
  constructor(
    readonly server: string,
    private readonly agent: Agent,
    private readonly headers: OutgoingHttpHeaders = {},
  ) {}

  static connect(server: string, ca: string, credentials: Credentials): Api {
    if ('token' in credentials) {
      return new Api(server, new Agent({ keepAlive: true, ca }), { authorization: `Bearer ${credentials.token}` });
    }
    return new Api(server, new Agent({ keepAlive: true, ca, cert: credentials.cert, key: credentials.key }));
  }

  /** The same client, impersonating a user. RBAC applies to that user. */
  as(user: string, groups: string[] = []): Api {
    const impersonation = { 'impersonate-user': user, ...(groups.length > 0 && { 'impersonate-group': groups }) };
    return new Api(this.server, this.agent, { ...this.headers, ...impersonation });
  }

  /** The same credentials, at another server. */
  at(server: string): Api {
    return new Api(server, this.agent, this.headers);
  }

  /** One request, never repeated. Rejects only if no answer came. */
  async request<T = unknown>(method: string, path: string, options: RequestOptions = {}): Promise<Answer<T>> {
    const response = await this.open(method, path, options);
    const content = await text(response);
    const { statusCode: status = 0, headers } = response;
    const body: unknown = headers['content-type']?.includes('json') && content ? JSON.parse(content) : content;
    const ok = status >= 200 && status < 300;
    const message = ok ? '' : ((body as { message?: string }).message ?? content);
    const warnings = (response.headersDistinct.warning ?? []).map((warning) =>
      warning.replace(/^299 - "(.*)"$/, '$1').replace(/\\(.)/g, '$1'),
    );
    return { status, ok, body: body as T, message, warnings, headers };
  }

  /** A response whose body is still to be read, such as a watch. */
  open(method: string, path: string, options: RequestOptions = {}): Promise<IncomingMessage> {
    const { body, contentType = 'application/json', timeoutMs = 30_000, signal } = options;
    const payload = options.text ?? (body === undefined ? undefined : JSON.stringify(body));
    const headers = {
      ...this.headers,
      'user-agent': 'lab',
      ...(payload && { 'content-type': contentType, 'content-length': Buffer.byteLength(payload) }),
    };
    return new Promise((resolve, reject) => {
      const call = request(this.server + path, { method, headers, agent: this.agent, signal, timeout: timeoutMs });
      call.on('timeout', () => call.destroy(new Error(`no answer in ${timeoutMs / 1000} s`)));
      call.on('response', resolve).on('error', reject).end(payload);
    });
  }

  /** Undefined if there is no such object. */
  async get<T = KubernetesObject>(kind: string, reference: string): Promise<T | undefined> {
    const answer = await this.persist<T>('GET', objectPath(kind, reference));
    return answer.status === 404 ? undefined : bodyOf(`get ${kind} ${reference}`, answer);
  }

  async list<T = KubernetesObject>(kind: string, { namespace, ...selectors }: ListOptions = {}): Promise<T[]> {
    const path = `${resourcePath(kind, namespace)}?${new URLSearchParams(selectors).toString()}`;
    return bodyOf(`list ${kind}`, await this.persist<{ items: T[] }>('GET', path)).items;
  }

  async create<T = KubernetesObject>(object: Manifest): Promise<T> {
    const path = resourcePath(`${object.apiVersion}/${object.kind}`, object.metadata.namespace);
    const answer = await this.persist<T>('POST', path, { body: object });
    return bodyOf(`create ${object.kind} ${referenceTo(object)}`, answer);
  }

  /** Server-side apply, in order. A namespaced object must name its namespace. */
  async apply(...objects: Manifest[]): Promise<void> {
    for (const body of objects) {
      const path = `${objectPath(`${body.apiVersion}/${body.kind}`, referenceTo(body))}?fieldManager=lab&force=true`;
      const answer = await this.persist('PATCH', path, { body, contentType: 'application/apply-patch+yaml' });
      bodyOf(`apply ${body.kind} ${referenceTo(body)}`, answer);
    }
  }

  async patch<T = KubernetesObject>(kind: string, reference: string, body: object, options?: PatchOptions): Promise<T> {
    return bodyOf(`patch ${kind} ${reference}`, await this.tryPatch<T>(kind, reference, body, options));
  }

  /** Like patch, but a refusal is an answer, not an error. */
  tryPatch<T>(kind: string, reference: string, body: object, options: PatchOptions = {}): Promise<Answer<T>> {
    const { type = Array.isArray(body) ? 'json' : 'merge', subresource } = options;
    const path = objectPath(kind, reference) + (subresource ? `/${subresource}` : '');
    return this.persist<T>('PATCH', path, { body, contentType: `application/${type}-patch+json` });
  }

  /** A refusal is an answer, not an error. */
  delete(kind: string, reference: string, options: DeleteOptions = {}): Promise<Answer> {
    // Sent again after a reset, it could find the object gone. So it takes a new connection, which cannot be stale.
    const api = new Api(this.server, new Agent({ ...this.agent.options, keepAlive: false }), this.headers);
    return api.request('DELETE', objectPath(kind, reference), { body: deleteOptions(options) });
  }

  /** A refusal is an answer, not an error. */
  evict(pod: string, options: DeleteOptions = {}): Promise<Answer> {
    const [namespace, name] = pod.split('/');
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } };
    const body = { ...eviction, deleteOptions: deleteOptions(options) };
    return this.persist('POST', `${objectPath('Pod', pod)}/eviction`, { body });
  }

  /** A token of the ServiceAccount "NAMESPACE/NAME". */
  async token(serviceAccount: string, spec: object = {}): Promise<string> {
    const path = `${objectPath('ServiceAccount', serviceAccount)}/token`;
    const body = { spec: { expirationSeconds: 86_400, ...spec } };
    const answer = await this.persist<{ status: { token: string } }>('POST', path, { body });
    return bodyOf(`token for ${serviceAccount}`, answer).status.token;
  }

  close(): void {
    this.agent.destroy();
  }

  /** Rides out a connection that broke because its API server went away. */
  private async persist<T>(method: string, path: string, options?: RequestOptions): Promise<Answer<T>> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.request<T>(method, path, options);
      } catch (error) {
        const broken = ['ECONNRESET', 'EPIPE'].includes((error as NodeJS.ErrnoException).code ?? '');
        if (!broken || attempt === CONNECTION_ATTEMPTS) throw error;
        await sleep(100);
      }
    }
  }
}

function bodyOf<T>(what: string, answer: Answer<T>): T {
  if (!answer.ok) throw new ApiError(what, answer);
  return answer.body;
}

function deleteOptions({ dryRun, ...rest }: DeleteOptions): object {
  return { apiVersion: 'v1', kind: 'DeleteOptions', ...rest, ...(dryRun && { dryRun: ['All'] }) };
}
