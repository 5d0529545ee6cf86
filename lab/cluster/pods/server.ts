// What an application's pods run: HTTP, a UDP echo, and an aggregated API if it has a certificate.
// On SIGTERM it exits at once, as a server with no handler does, or after serving for LINGER_SECONDS more.
import { createSocket } from 'node:dgram';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { hostname } from 'node:os';
import { ANSWER_MS, PORTS, SLOW_ANSWER_MS } from './protocol.ts';

const { LINGER_SECONDS = '0', TLS_CERT: cert, TLS_KEY: key } = process.env;
const DELAYS_MS: Record<string, number> = { '/ready': 0, '/slow': SLOW_ANSWER_MS };
let terminating = false;

createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
  if (terminating) response.setHeader('connection', 'close');
  setTimeout(() => response.end(hostname()), DELAYS_MS[request.url ?? ''] ?? ANSWER_MS);
}).listen(PORTS.http);

const udp = createSocket('udp4').bind(PORTS.udp);
udp.on('message', (_, { port, address }) => setTimeout(() => udp.send(hostname(), port, address), ANSWER_MS));

if (cert && key) {
  createTlsServer({ cert, key }, (request, response) => {
    const [, root, group, version, resource] = (request.url ?? '').split(/[/?]/);
    const groupVersion = `${group}/${version}`;
    const resources = [{ name: 'samples', singularName: 'sample', kind: 'Sample', namespaced: false, verbs: ['list'] }];
    const body =
      resource === 'samples'
        ? { apiVersion: groupVersion, kind: 'SampleList', metadata: {}, items: [] }
        : { apiVersion: 'v1', kind: 'APIResourceList', groupVersion, resources };
    // An API server would keep the connection, and so stay on one pod whatever the endpoints say.
    response.writeHead(root === 'apis' && version ? 200 : 404, {
      'content-type': 'application/json',
      connection: 'close',
    });
    response.end(JSON.stringify(body));
  }).listen(PORTS.https);
}

process.on('SIGTERM', () => {
  terminating = true;
  console.log(`SIGTERM at ${Date.now()}`);
  setTimeout(() => process.exit(0), Number(LINGER_SECONDS) * 1000);
});
