// The least that a webhook can do: parse the review, look at one label, answer.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

const { HOST, SSL_CERT_PATH, SSL_KEY_PATH } = process.env;
const tls = { cert: readFileSync(SSL_CERT_PATH), key: readFileSync(SSL_KEY_PATH), keepAliveTimeout: 100_000 };

// A new pod gets a sleep, so that the API server has the same patch to apply as for the guard.
const patch = [
  { op: 'add', path: '/spec/containers/0/lifecycle', value: { preStop: { sleep: { seconds: 5 } } } },
  { op: 'add', path: '/spec/terminationGracePeriodSeconds', value: 35 },
];
const sleep = { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };

createServer(tls, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    const { uid, object, oldObject } = JSON.parse(Buffer.concat(chunks)).request;
    const allowed = oldObject?.metadata.labels?.app !== 'protected';
    const status = allowed ? undefined : { code: 429, message: 'protected' };
    response.setHeader('content-type', 'application/json');
    response.end(
      JSON.stringify({
        apiVersion: 'admission.k8s.io/v1',
        kind: 'AdmissionReview',
        response: object?.kind === 'Pod' ? { uid, allowed, ...sleep } : { uid, allowed, status },
      }),
    );
  });
}).listen(8443, HOST);
