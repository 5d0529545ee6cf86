import { randomBytes } from 'node:crypto';
import { truncate } from '../base/text.ts';
import type { Decision } from '../engine/decision.ts';
import { nameOf } from '../kube/objects/fields.ts';
import { type Entry, SERIES_GAP_MS, seriesKey } from './entry.ts';

/** A decision and its repeats so far. */
export interface Series {
  entry: Entry;
  object: Decision['object'];
  dryRun: boolean;
}

interface OpenSeries {
  latest: Series;
  reportedCount: number;
  reportedAt: number;
  quietMs: number;
}

const MOST_OPEN = 2000;
const FIRST_QUIET_MS = 30_000;
const LONGEST_QUIET_MS = 15 * 60_000;
const LONGEST_MESSAGE = 2000;
const LONGEST_NAME = 600;

/** Reports a decision at once, and its repeats as a count, at ever longer intervals. */
export class Aggregator {
  /** The least recently repeated first. */
  readonly #open = new Map<string, OpenSeries>();

  constructor(
    private readonly replica: string,
    private readonly report: (series: Series) => void,
  ) {}

  add(decision: Decision, now: number): void {
    const latest = seriesOf(decision, this.replica, now);
    const key = `${latest.dryRun} ${latest.object.metadata.uid ?? ''} ${seriesKey(latest.entry)}`;
    const found = this.#open.get(key);
    if (found && isOver(found, now)) this.#close(key, found, now);

    let series = this.#open.get(key);
    if (series) {
      const { id, firstAt, count } = series.latest.entry;
      series.latest = { ...latest, entry: { ...latest.entry, id, firstAt, count: count + 1 } };
    } else {
      latest.entry.id = randomBytes(8).toString('hex');
      series = { latest, reportedCount: 0, reportedAt: now, quietMs: 0 };
    }
    // A Map keeps the order of insertion, so this moves the series to the end.
    this.#open.delete(key);
    this.#open.set(key, series);
    if (now - series.reportedAt >= series.quietMs) this.#reportNews(series, now);

    for (const [oldestKey, oldest] of this.#open) {
      if (this.#open.size <= MOST_OPEN) break;
      this.#close(oldestKey, oldest, now);
    }
  }

  /** Reports the counts that are due, and forgets the series that are over. */
  sweep(now: number): void {
    for (const [key, series] of this.#open) {
      if (isOver(series, now)) this.#close(key, series, now);
      else if (now - series.reportedAt >= series.quietMs) this.#reportNews(series, now);
    }
  }

  closeAll(now: number): void {
    for (const [key, series] of this.#open) this.#close(key, series, now);
  }

  #close(key: string, series: OpenSeries, now: number): void {
    this.#open.delete(key);
    this.#reportNews(series, now);
  }

  #reportNews(series: OpenSeries, now: number): void {
    const { count } = series.latest.entry;
    if (series.reportedCount === count) return;
    series.reportedCount = count;
    series.reportedAt = now;
    series.quietMs = Math.min(LONGEST_QUIET_MS, Math.max(FIRST_QUIET_MS, 3 * series.quietMs));
    this.report(series.latest);
  }
}

/** A series of one. It keeps only the object's name, and cuts long text, since a review can be megabytes. */
function seriesOf({ object, dryRun = false, ...decision }: Decision, replica: string, now: number): Series {
  const { user, message, evidence } = decision;
  const { namespace, name, uid } = object.metadata;
  const at = new Date(now).toISOString();
  const entry = {
    ...{ id: '', firstAt: at, lastAt: at, count: 1, ...decision, replica },
    user: truncate(user, LONGEST_NAME),
    object: truncate(nameOf(object), LONGEST_NAME),
    message: truncate(message, LONGEST_MESSAGE),
    evidence: JSON.stringify(evidence ?? {}).length > LONGEST_MESSAGE ? { truncated: true } : evidence,
  };
  return {
    entry,
    dryRun,
    object: { apiVersion: object.apiVersion, kind: object.kind, metadata: { namespace, name, uid } },
  };
}

function isOver({ latest }: OpenSeries, now: number): boolean {
  return now - Date.parse(latest.entry.lastAt) > SERIES_GAP_MS;
}
