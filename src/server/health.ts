import { createServer, type Server } from 'node:http';
import express, { type Response } from 'express';
import type { Metrics } from '../audit/metrics.ts';

export interface Health {
  /** Why this replica should be restarted, if it should. Never the API server: a restart cannot mend that. */
  whyNotLive(): string | undefined;
  /** Why this replica should get no reviews, if it should not. */
  whyNotReady(): string | undefined;
  /** Brings the gauges up to date, just before a scrape. */
  measure(): void;
}

export function createOpsServer(metrics: Metrics, health: Health): Server {
  const app = express().disable('x-powered-by').disable('etag');
  const answer = (response: Response, why: string | undefined): Response =>
    response
      .status(why ? 503 : 200)
      .type('text')
      .send(`${why ?? 'ok'}\n`);
  app.get('/livez', (_, response) => answer(response, health.whyNotLive()));
  app.get('/readyz', (_, response) => answer(response, health.whyNotReady()));
  app.get('/metrics', async (_, response) => {
    health.measure();
    response.type(metrics.registry.contentType).send(await metrics.registry.metrics());
  });
  app.use((_, response) => response.status(404).type('text').send('not found\n'));
  return createServer({ headersTimeout: 10_000, requestTimeout: 10_000 }, app);
}
