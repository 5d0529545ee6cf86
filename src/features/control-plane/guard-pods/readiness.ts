// What a guard pod runs. The kubelet could ask the API server itself, but Pod Security forbids a probe of another host.
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { get } from 'node:https';
import { untilAborted } from '../../../base/waiting.ts';

export const READINESS_PORT = 8080;
const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const ASK_MS = 2500;

/**
 * Is ready while `apiServer` is, which it can be only while its own member works. The member itself would log each
 * connection that has no client certificate.
 */
export async function relayReadiness(apiServer: string, stopping: AbortSignal): Promise<void> {
  const server = createServer((_, response) => {
    statusOf(apiServer).then(
      (status) => response.writeHead(status).end(),
      () => response.writeHead(503).end(),
    );
  });
  server.listen(READINESS_PORT);
  await untilAborted(stopping);
  server.close();
}

async function statusOf(apiServer: string): Promise<number> {
  const [ca, token] = await Promise.all([readFile(`${ACCOUNT}/ca.crt`), readFile(`${ACCOUNT}/token`, 'utf8')]);
  const headers = { authorization: `Bearer ${token}` };
  const options = { ca, headers, servername: 'kubernetes.default.svc', signal: AbortSignal.timeout(ASK_MS) };
  return new Promise((resolve, reject) => {
    get(`${apiServer}/readyz`, options, (response) => resolve(response.resume().statusCode ?? 503)).on('error', reject);
  });
}
