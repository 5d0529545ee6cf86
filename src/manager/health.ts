import { createServer, type Server } from 'node:http';
import express from 'express';
import type { Metrics } from '../audit/metrics.ts';

export interface Health {
  /** Why this replica should get no reviews, if it should not. */
  whyNotReady(): string | undefined;
  /** Brings the gauges up to date, just before a scrape. */
  measure(): void;
}

/** Liveness never depends on the API server: restarting the guard cannot mend the control plane. */
export function createOpsServer(metrics: Metrics, health: Health): Server {
  const app = express().disable('x-powered-by').disable('etag');
  app.get('/livez', (_, response) => response.type('text').send('ok\n'));
  app.get('/readyz', (_, response) => {
    const why = health.whyNotReady();
    response.status(why ? 503 : 200);
    response.type('text').send(`${why ?? 'ok'}\n`);
  });
  app.get('/metrics', async (_, response) => {
    health.measure();
    response.type(metrics.registry.contentType).send(await metrics.registry.metrics());
  });
  app.use((_, response) => response.status(404).type('text').send('not found\n'));
  return createServer({ headersTimeout: 10_000, requestTimeout: 10_000 }, app);
}
