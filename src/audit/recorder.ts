import type { Logger } from 'pino';
import { causeOf } from '../base/errors.ts';
import { type Clock, sleep, within } from '../base/waiting.ts';
import type { Recorder } from '../engine/decision.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { hasStatus } from '../kube/api/errors.ts';
import { Controller } from '../kube/controller.ts';
import { controllerUser } from '../kube/system-users.ts';
import { Aggregator, type Series } from './aggregator.ts';
import { writeEvent } from './events.ts';
import type { Metrics } from './metrics.ts';
import { Ring } from './ring.ts';

export interface RecorderOptions {
  log: Logger;
  metrics: Metrics;
  now: Clock;
  /** Where Events and the history go. Without it, decisions are only logged and counted. */
  store?: { client: KubeClient; namespace: string; identity: string };
}

/** What waits for an API server that is down. Beyond this the oldest are left to the log alone. */
const MOST_UNWRITTEN = 2000;
const EVENTS_PER_ROUND = 20;
const ROUND_MS = 500;
const SWEEP_MS = 5000;
const LAST_FLUSH_MS = 3000;

export interface AuditTrail {
  record: Recorder;
  /** Writes Events and the history. */
  controller: Controller;
  /** The last write, once the controller has stopped. */
  close(): Promise<void>;
}

export function createAuditTrail({ log, metrics, now, store }: RecorderOptions): AuditTrail {
  const ring = store && new Ring(store.client, store.namespace);
  const forRing = new Map<string, Series>();
  const forEvents = new Map<string, Series>();
  const controller = new Controller({
    name: 'audit',
    async reconcile(_, signal) {
      aggregator.sweep(now());
      await flush(signal);
      // A burst of decisions shares one write.
      await sleep(ROUND_MS, signal);
      return { requeueAfter: forRing.size + forEvents.size > 0 ? 0 : SWEEP_MS };
    },
  });

  const aggregator = new Aggregator(store?.identity ?? '', (series) => {
    const { id, message, firstAt, lastAt, replica, ...facts } = series.entry;
    const repeats = facts.count > 1 && { firstAt, lastAt };
    log.info({ audit: true, ...facts, ...repeats, ...(series.dryRun && { dryRun: true }) }, '%s', message);
    if (!store || series.dryRun) return;
    // A ReplicaSet puts the refusal in an Event of its own, and may delete hundreds of pods at once.
    const told = facts.outcome === 'delayed' && facts.user === controllerUser('replicaset-controller');
    for (const queue of told ? [forRing] : [forRing, forEvents]) {
      queue.set(id, series);
      if (queue.size > MOST_UNWRITTEN) queue.delete(queue.keys().next().value ?? '');
    }
    controller.enqueue();
  });

  /** A series that was reported again during its write stays queued. */
  const settle = (queue: Map<string, Series>, series: Series): void => {
    if (queue.get(series.entry.id) === series) queue.delete(series.entry.id);
  };

  async function flushRing(signal: AbortSignal): Promise<void> {
    const batch = [...forRing.values()];
    if (batch.length === 0) return;
    await ring?.append(
      batch.map(({ entry }) => entry),
      signal,
    );
    for (const series of batch) settle(forRing, series);
  }

  async function flushEvents(signal: AbortSignal): Promise<void> {
    if (!store) return;
    for (const series of [...forEvents.values()].slice(0, EVENTS_PER_ROUND)) {
      await writeEvent(store.client, series.object, series.entry, signal).catch((error: unknown) => {
        // Refused for good, as in a namespace that is being deleted: it must not hold up the others.
        if (!hasStatus(error, 400, 403, 422)) throw error;
        log.warn({ object: series.entry.object, cause: causeOf(error) }, 'an Event was refused');
      });
      settle(forEvents, series);
    }
  }

  /** Neither kind of write waits for the other. */
  async function flush(signal: AbortSignal): Promise<void> {
    const results = await Promise.allSettled([flushRing(signal), flushEvents(signal)]);
    const failed = results.find((result) => result.status === 'rejected');
    if (failed) throw failed.reason;
  }

  return {
    record(decision) {
      try {
        const { rule, verdict, outcome } = decision;
        metrics.decisions.inc({ rule, verdict, outcome });
        aggregator.add(decision, now());
      } catch (error) {
        log.error({ cause: causeOf(error) }, 'a decision could not be recorded');
      }
    },

    controller,
    async close() {
      aggregator.closeAll(now());
      await within(LAST_FLUSH_MS, undefined, flush).catch((error: unknown) =>
        log.warn({ cause: causeOf(error), entries: forRing.size }, 'the last decisions are only in this log'),
      );
    },
  };
}
