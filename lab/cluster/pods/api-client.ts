// Two ways of calling an API server: once on a new connection, and as client-go does.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { type ClientHttp2Session, connect, type IncomingHttpHeaders } from 'node:http2';
import { request as requestOverTls } from 'node:https';
import { text } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';
import { sleep } from '../../wait.ts';
import type { ApiStream } from './protocol.ts';

export interface ApiCall {
  method: 'GET' | 'POST';
  path: string;
  body?: string;
}

interface Reply {
  status: number;
  retryAfter?: string;
  body: string;
}

export type Caller = (call: ApiCall, sequence: number) => Promise<Reply>;

const CONNECTIONS = 6;
const CLIENT_GO_RETRIES = 10;
const BROKEN_CONNECTION = ['ECONNRESET', 'EPIPE', 'ERR_HTTP2_STREAM_CANCEL', 'ERR_HTTP2_SESSION_ERROR', 'EOF'];

export function onNewConnections({ address, port, tls }: ApiStream, timeoutMs: number): Caller {
  const connection = { host: address, port, agent: false, secureContext: createSecureContext(tls) };
  return async ({ method, path, body }) => {
    const request = requestOverTls({ ...connection, method, path, signal: AbortSignal.timeout(timeoutMs) });
    request.end(body);
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    // From here on, the response reports a broken connection too.
    request.on('error', () => undefined);
    return { status: response.statusCode ?? 0, body: await text(response) };
  };
}

/**
 * client-go keeps an HTTP/2 connection until the server sends GOAWAY. It sends a request again if the server refused
 * its stream, if the answer has a Retry-After, or if it is a read whose connection broke.
 */
export function likeClientGo({ address, port, tls }: ApiStream, timeoutMs: number): Caller {
  const secureContext = createSecureContext(tls);
  const sessions: (ClientHttp2Session | undefined)[] = [];
  const sessionAt = (index: number): ClientHttp2Session => {
    const kept = sessions[index];
    if (kept && !kept.closed && !kept.destroyed) return kept;
    const session = connect(`https://${address}:${port}`, { secureContext }).on('error', () => undefined);
    sessions[index] = session;
    return session;
  };
  return async (call, sequence) => {
    for (let retries = 0; ; retries++) {
      const isLast = retries === CLIENT_GO_RETRIES;
      try {
        const reply = await overHttp2(sessionAt(sequence % CONNECTIONS), call, timeoutMs);
        if (isLast || !reply.retryAfter || (reply.status !== 429 && reply.status < 500)) return reply;
        await sleep(Number(reply.retryAfter) * 1000);
      } catch (error) {
        const { code = '', message } = error as NodeJS.ErrnoException;
        const isRefused = message.includes('NGHTTP2_REFUSED_STREAM');
        const isBrokenRead = call.method === 'GET' && BROKEN_CONNECTION.includes(code);
        if (isLast || !(isRefused || isBrokenRead)) throw error;
        if (isBrokenRead) await sleep(1000);
      }
    }
  };
}

function overHttp2(session: ClientHttp2Session, { method, path, body }: ApiCall, timeoutMs: number): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const signal = AbortSignal.timeout(timeoutMs);
    const stream = session.request({ ':method': method, ':path': path }, { signal, endStream: false });
    let headers: IncomingHttpHeaders | undefined;
    let answer = '';
    stream.on('response', (received) => (headers = received));
    stream.on('data', (chunk: Buffer) => (answer += chunk.toString()));
    stream.on('error', reject);
    stream.on('close', () => {
      if (!headers) return reject(Object.assign(new Error('the connection closed'), { code: 'EOF' }));
      resolve({ status: Number(headers[':status']), retryAfter: headers['retry-after'], body: answer });
    });
    stream.end(body);
  });
}
