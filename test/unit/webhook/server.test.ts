import { once } from 'node:events';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { pino } from 'pino';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Authority } from '../../../lab/pki.ts';
import { createWebhookServer } from '../../../src/webhook/server.ts';
import { createWebhooks } from '../../../src/webhook/webhooks.ts';
import { Metrics } from '../../../src/audit/metrics.ts';
import { configSchema, RULES } from '../../support/features.ts';
import { apiService, deployment, evictionReview, pod, routing, service } from '../../support/pods.ts';
import { NOW, viewOf } from '../../support/view.ts';

const REVIEW = JSON.stringify(evictionReview());
let server, peer, gather;

beforeAll(async () => {
  const authority = await Authority.create('test');
  const tls = await authority.issue({ commonName: 'guard', names: ['127.0.0.1'] });
  const settings = configSchema.parse({ limits: { reviews: 2 } });
  const shared = { metrics: new Metrics(), log: pino({ level: 'silent' }), config: () => settings };
  const view = viewOf([apiService, service(), deployment(), pod('a'), pod('b'), routing(['a', 'b'])]);
  const webhooks = createWebhooks({
    ...shared,
    view,
    gatherer: { gather: () => gather?.() },
    rules: RULES,
    handlers: [],
    now: () => NOW,
    record: () => {},
  });
  server = createWebhookServer({ ...shared, tls, webhooks, acceptsPath: (secret) => secret === 'secret' });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  peer = { host: '127.0.0.1', port: server.address().port, ca: authority.cert };
});
afterAll(() => {
  server.closeAllConnections();
  server.close();
});

async function post(body, { path = '/secret/validate?timeout=5s', chunked = false } = {}) {
  const call = request({
    ...peer,
    path,
    method: 'POST',
    headers: chunked ? {} : { 'content-length': Buffer.byteLength(body) },
  });
  call.write(body);
  const [response] = await once(call.end(), 'response');
  return { status: response.statusCode, body: await text(response) };
}

const padded = (bytes) => JSON.stringify(evictionReview({ object: { padding: 'x'.repeat(bytes) } }));
const MiB = 1024 * 1024;

test.each([
  ['not JSON', 'password: hunter2', {}, 400, 'not JSON'],
  ['empty', '', {}, 400, 'ends early'],
  ['truncated', REVIEW.slice(0, 120), {}, 400, 'ends early'],
  ['of another version', REVIEW.replace('k8s.io/v1', 'k8s.io/v1beta1'), {}, 400, 'apiVersion'],
  ['without a request', '{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}', {}, 400, 'request'],
  ['oversized', padded(7 * MiB), {}, 413, '7 MiB'],
  ['oversized, with no length', padded(8 * MiB), { chunked: true }, 413, '7 MiB'],
  ['deeply nested', '['.repeat(3 * MiB), {}, 400, 'nested'],
  ['of countless values', `[${'{},'.repeat(2 * MiB)}{}]`, {}, 400, 'values'],
  ['on the wrong path', REVIEW, { path: '/guess/validate' }, 404, 'not found'],
  ['with no secret', REVIEW, { path: '/validate' }, 404, 'not found'],
  ['on a path that does not decode', REVIEW, { path: '/%zz/validate' }, 404, 'not found'],
])('a review that is %s is rejected, and the server carries on', async (_, body, options, status, cause) => {
  const answer = await post(body, options);
  expect(answer).toEqual({ status, body: expect.stringContaining(cause) });
  expect(answer.body).not.toContain('hunter2');
  expect(JSON.parse((await post(REVIEW)).body).response).toMatchObject({ uid: 'uid-review', status: { code: 429 } });
});

test('a review just under 7 MiB is answered', async () => {
  expect((await post(padded(7 * MiB - 1000))).status).toBe(200);
});

test('past the limit, a review is answered without waiting for those in flight', async () => {
  const waiting = [];
  gather = () => new Promise((resolve) => waiting.push(resolve));
  const needsEvidence = JSON.stringify(evictionReview({ name: 'unseen' }));
  const held = [post(needsEvidence), post(needsEvidence)];
  await expect.poll(() => waiting.length, { timeout: 10_000 }).toBe(2);
  expect(JSON.parse((await post(REVIEW)).body).response).toMatchObject({
    allowed: true,
    warnings: [expect.stringContaining('overloaded')],
  });
  gather = undefined;
  for (const resolve of waiting) resolve();
  for (const { body } of await Promise.all(held)) expect(JSON.parse(body).response.warnings).toBeUndefined();
});

test('a connection that stalls is closed, before, within or after its headers', async () => {
  const head = 'POST /secret/validate HTTP/1.1\r\nHost: guard\r\n';
  const stall = async (sent) => {
    const socket = connect(peer);
    await once(socket, 'secureConnect');
    socket.write(sent);
    return text(socket);
  };
  const answers = await Promise.all(['', head, `${head}Content-Length: 100\r\n\r\n{`].map(stall));
  for (const answer of answers) expect(answer).toContain('408');
});
