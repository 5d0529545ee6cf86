import { randomBytes } from 'node:crypto';
import { truncate } from '../base/text.ts';
import type { Decision } from '../engine/decision.ts';
import { nameOf } from '../kube/objects/fields.ts';
import { type Entry, FOLD_GAP_MS, foldKey } from './entry.ts';

/** A decision and its repeats so far. */
export interface Fold {
  entry: Entry;
  object: Decision['object'];
  dryRun: boolean;
}

/** No more of a decision than its entry needs, cut to size: the object may be a whole one, and the rest as long. */
interface Gist extends Omit<Fold, 'entry'> {
  words: Parameters<typeof foldKey>[0];
  evidence: Entry['evidence'];
}

interface OpenFold {
  id: string;
  /** Of the latest repeat. */
  gist: Gist;
  firstAt: number;
  lastAt: number;
  count: number;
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
export class Folds {
  /** The least recently repeated first. */
  readonly #open = new Map<string, OpenFold>();

  constructor(
    private readonly replica: string,
    private readonly report: (fold: Fold) => void,
  ) {}

  add(decision: Decision, now: number): void {
    const gist = gistOf(decision);
    const key = keyOf(gist);
    const found = this.#open.get(key);
    if (found && isOver(found, now)) this.#close(key, found, now);

    const fold = this.#open.get(key) ?? {
      id: randomBytes(8).toString('hex'),
      gist,
      firstAt: now,
      lastAt: now,
      count: 0,
      reportedCount: 0,
      reportedAt: now,
      quietMs: 0,
    };
    fold.gist = gist;
    fold.lastAt = now;
    fold.count++;
    this.#open.delete(key);
    this.#open.set(key, fold);
    if (now - fold.reportedAt >= fold.quietMs) this.#reportNews(fold, now);

    for (const [oldestKey, oldest] of this.#open) {
      if (this.#open.size <= MOST_OPEN) break;
      this.#close(oldestKey, oldest, now);
    }
  }

  /** Reports the counts that are due, and forgets the folds that are over. */
  sweep(now: number): void {
    for (const [key, fold] of this.#open) {
      if (isOver(fold, now)) this.#close(key, fold, now);
      else if (now - fold.reportedAt >= fold.quietMs) this.#reportNews(fold, now);
    }
  }

  closeAll(now: number): void {
    for (const [key, fold] of this.#open) this.#close(key, fold, now);
  }

  #close(key: string, fold: OpenFold, now: number): void {
    this.#open.delete(key);
    this.#reportNews(fold, now);
  }

  #reportNews(fold: OpenFold, now: number): void {
    if (fold.reportedCount === fold.count) return;
    fold.reportedCount = fold.count;
    fold.reportedAt = now;
    fold.quietMs = Math.min(LONGEST_QUIET_MS, Math.max(FIRST_QUIET_MS, 3 * fold.quietMs));
    const { id, count } = fold;
    const { words, evidence, object, dryRun } = fold.gist;
    const entry = {
      id,
      firstAt: new Date(fold.firstAt).toISOString(),
      lastAt: new Date(fold.lastAt).toISOString(),
      count,
      ...words,
      evidence,
      replica: this.replica,
    };
    this.report({ entry, object, dryRun });
  }
}

function gistOf(decision: Decision): Gist {
  const { rule, verdict, outcome, mode, action, user, object, message, evidence, dryRun = false } = decision;
  const { namespace, name, uid } = object.metadata;
  return {
    words: {
      rule,
      verdict,
      outcome,
      mode,
      action,
      user: truncate(user, LONGEST_NAME),
      object: truncate(nameOf(object), LONGEST_NAME),
      message: truncate(message, LONGEST_MESSAGE),
    },
    evidence: JSON.stringify(evidence ?? {}).length > LONGEST_MESSAGE ? { truncated: true } : evidence,
    object: { apiVersion: object.apiVersion, kind: object.kind, metadata: { namespace, name, uid } },
    dryRun,
  };
}

function keyOf({ words, object, dryRun }: Gist): string {
  return `${dryRun} ${object.metadata.uid ?? ''} ${foldKey(words)}`;
}

function isOver({ lastAt }: OpenFold, now: number): boolean {
  return now - lastAt > FOLD_GAP_MS;
}
