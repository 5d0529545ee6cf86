import type { IncomingMessage, ServerResponse } from 'node:http';
import https from 'node:https';
import express, { type Express, type NextFunction, type Request, type Response } from 'express';
import type { Logger } from 'pino';
import type { Metrics } from '../audit/metrics.ts';
import { InputError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { Config } from '../config/config.ts';
import { SELF_TEST, selfTestEcho } from '../kube/marks.ts';
import type { Match } from '../kube/match.ts';
import { type AdmissionResponse, wrap } from './answer.ts';
import { BodyReader, Rejection } from './body.ts';
import { parseJson } from './json.ts';
import { parseReview, type Review } from './review.ts';
import type { Webhooks } from './webhooks.ts';

export interface ServerOptions {
  tls: https.ServerOptions;
  webhooks: Webhooks;
  metrics: Metrics;
  log: Logger;
  config: () => Config;
  /** Whether this is the secret first segment of the path; `''` if the path has none. */
  acceptsPath(secret: string): boolean;
  /** Whether the caller is the API server. Asked before the body is read. */
  authenticate?(request: IncomingMessage): Promise<boolean> | boolean;
}

/** POST /SECRET/validate and /SECRET/mutate. */
export function createWebhookServer(options: ServerOptions): https.Server {
  const app = createApp(options);
  const server = https.createServer(
    {
      ...options.tls,
      handshakeTimeout: 10_000,
      headersTimeout: 10_000,
      requestTimeout: 10_000,
      connectionsCheckingInterval: 1000,
      // The API server keeps an idle connection for 90 s. Closing it sooner races with its next call.
      keepAliveTimeout: 100_000,
    },
    app,
  );
  server.maxConnections = 4096;
  return server;
}

function createApp(options: ServerOptions): Express {
  const { webhooks, metrics, log, config } = options;
  const bodies = new BodyReader();
  let inFlight = 0;

  const answer = async (phase: Match['phase'], review: Review): Promise<AdmissionResponse> => {
    if (inFlight >= config().limits.reviews) {
      metrics.shed.inc({ limit: 'reviews' });
      return webhooks.shed(phase, review);
    }
    inFlight++;
    try {
      return await webhooks[phase](review);
    } finally {
      inFlight--;
    }
  };

  const app = express().disable('x-powered-by');
  app.post('{/:secret}/:phase', async (request: Request<{ secret?: string; phase: string }>, response, next) => {
    const { secret = '', phase } = request.params;
    if ((phase !== 'validate' && phase !== 'mutate') || !options.acceptsPath(secret)) return next();
    if (options.authenticate && !(await options.authenticate(request))) {
      throw new Rejection(401, 'unauthenticated', 'the caller did not prove that it is the API server');
    }
    const started = performance.now();
    const review = parseReview(parseJson(await bodies.read(request)));
    if (isSelfTest(review)) return reply(response, { uid: review.uid, allowed: true, warnings: [selfTestEcho(phase)] });
    const answered = await answer(phase, review);
    reply(response, answered);
    metrics.reviews.inc({ phase, result: answered.allowed ? 'allowed' : 'refused' });
    metrics.reviewSeconds.observe({ phase }, (performance.now() - started) / 1000);
  });
  app.use(() => {
    throw new Rejection(404, 'path', 'not found');
  });
  app.use((error: unknown, request: Request, response: Response, _next: NextFunction) => {
    const { status, reason, message } = rejectionFor(error, log);
    metrics.rejected.inc({ reason });
    // Closing on unread data resets the connection, and the caller would lose the answer.
    request.resume();
    send(response, status, 'text/plain; charset=utf-8', `${printable(message)}\n`);
  });
  return app;
}

function isSelfTest({ dryRun, change }: Review): boolean {
  return dryRun && change?.type === 'write' && SELF_TEST in change.after.metadata.labels;
}

function reply(response: ServerResponse, answer: AdmissionResponse): void {
  send(response, 200, 'application/json', JSON.stringify(wrap(answer)));
}

function rejectionFor(error: unknown, log: Logger): Rejection {
  if (error instanceof Rejection) return error;
  if (error instanceof InputError) return new Rejection(400, 'malformed', error.message);
  // The router's, for a path that does not decode. It quotes the path.
  if (error instanceof URIError) return new Rejection(404, 'path', 'not found');
  log.error({ err: error }, 'a request failed');
  return new Rejection(500, 'internal', 'internal error');
}

function send(response: ServerResponse, status: number, type: string, body: string): void {
  response.writeHead(status, { 'content-type': type, 'content-length': Buffer.byteLength(body) }).end(body);
}
